"""Reads BirdNET's results in any layout. Each row is a window of a few seconds in which a species was found."""

from modsed_cli.annotations.events import Annotation, merged
from modsed_cli.annotations.formats import LABEL_FORMATS, LabelFormat, event_table, kaleidoscope, raven, track
from modsed_cli.annotations.label_file import KnownOtherFile, LabelFile

NO_CALL = "nocall"  # the label of the single row for a recording with no detections


def _is_settings(file: LabelFile) -> bool:
    first = file.table.header or (file.table.rows[0].cells if file.table.rows else [])
    return "File splitting duration" in first or all(word in file.path.stem.lower() for word in ("birdnet", "param"))


def recognises(file: LabelFile) -> bool:
    if _is_settings(file):
        return True
    results = "birdnet" in file.path.name.lower() or {"commonname", "confidence"} <= set(file.table.keys)
    return results and (event_table.recognises(file) or track.recognises(file))


def read(file: LabelFile) -> list[Annotation]:
    if _is_settings(file):
        raise KnownOtherFile(f"{file.path} holds BirdNET's settings, not labels.")
    if raven.recognises(file):
        annotations = raven.read(file, crossing=False)
    else:
        annotations = next(each.read(file) for each in (kaleidoscope, event_table, track) if each.recognises(file))
    for annotation in annotations:
        annotation.events = [event for event in annotation.events if event.label.casefold() != NO_CALL]
        # Windows have at most two lengths, because only the last may be shorter.
        if not annotation.soft and len({round(event.offset - event.onset, 3) for event in annotation.events}) <= 2:
            windows, annotation.events = annotation.events, merged(annotation.events)
            annotation.merges = len(windows) - len(annotation.events)
    return annotations


LABEL_FORMATS.add("birdnet", LabelFormat(recognises, read, order=50))
