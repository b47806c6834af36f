"""BirdNET's results, in any of its layouts. Each row is a window of a few seconds in which a species was found."""

from modsed_cli.data.labels.events import Listing, merged
from modsed_cli.data.labels.formats import event_table, kaleidoscope, raven, track
from modsed_cli.data.labels.label_file import KnownOtherFile, LabelFile

NO_CALL = "nocall"  # the one row that stands for a recording with no detections


def _is_settings(file: LabelFile) -> bool:
    first = file.table.header or (file.table.rows[0].cells if file.table.rows else [])
    return "File splitting duration" in first or all(word in file.path.stem.lower() for word in ("birdnet", "param"))


def recognises(file: LabelFile) -> bool:
    if _is_settings(file):
        return True
    results = "birdnet" in file.path.name.lower() or {"commonname", "confidence"} <= set(file.table.keys)
    return results and (event_table.recognises(file) or track.recognises(file))


def read(file: LabelFile) -> list[Listing]:
    if _is_settings(file):
        raise KnownOtherFile(f"{file.path} holds BirdNET's settings, not labels.")
    if raven.recognises(file):
        listings = raven.read(file, crossing=False)
    else:
        listings = next(each.read(file) for each in (kaleidoscope, event_table, track) if each.recognises(file))
    for listing in listings:
        listing.events = [event for event in listing.events if event.label.casefold() != NO_CALL]
        if not listing.soft and len({round(event.offset - event.onset, 3) for event in listing.events}) <= 2:
            windows, listing.events = listing.events, merged(listing.events)  # the last may be shorter
            listing.merges = len(windows) - len(listing.events)
    return listings
