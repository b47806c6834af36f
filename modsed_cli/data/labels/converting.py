"""A folder's or a file's labels as training reads them, ready to be written in any format."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modsed_cli.core import machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log, progress
from modsed_cli.data.audio import BadAudio, Sound, find_audio, is_audio
from modsed_cli.data.labels.columns import Columns
from modsed_cli.data.labels.events import Listing, count_overruns, distinct_labels
from modsed_cli.data.labels.pairing import pair
from modsed_cli.data.labels.settling import POINT_REACH
from modsed_cli.data.labels.writers import Labelled
from modsed_cli.storage import outputs

TOP_HZ_WITHOUT_AUDIO = 24_000


@dataclass
class Found:
    recordings: list[Labelled] = field(default_factory=list)
    model_labelled: set[str] = field(default_factory=set)  # a copy in another format must stay known as such
    unreadable: int = 0
    kept: int = 0  # files that were to be written, but stay as they were


def _audio(source: Path) -> dict[str, Path]:
    """A single file may lie anywhere, so only its own folder is searched."""
    if source.is_dir():
        return {path.relative_to(source).as_posix(): path for path in find_audio(source)}
    if not source.is_file() or is_audio(source):
        raise ModsedError(f"There is no label file or folder {source}.")
    return {path.name: path for path in sorted(source.parent.iterdir()) if is_audio(path) and path.is_file()}


def _measured(path: Path | None) -> Sound | BadAudio | None:
    try:
        return Sound(path).measure() if path and is_audio(path) and os.path.isfile(path) else None  # noqa: PTH113
    except BadAudio as error:
        return error


def _labelled(name: str, listing: Listing, sound: Sound | None) -> Labelled:
    """Without the audio, a recording ends with the last thing that is said about it."""
    ends = [event.offset for event in listing.events] + [mark.offset + POINT_REACH for mark in listing.unclear]
    ends += [stop for _, stop in listing.labelled + listing.ignored]
    seconds = sound.seconds if sound else max((end for end in ends if end < float("inf")), default=0.0)
    return Labelled(
        name,
        seconds,
        sound.rate / 2 if sound else TOP_HZ_WITHOUT_AUDIO,
        listing.marks(seconds),
        path=os.path.abspath(sound.name) if sound else "",  # noqa: PTH100
        tags=None if listing.timed else list(listing.tags or ()),
    )


def find_labels(
    source: Path,
    columns: Columns,
    soft: bool = False,
    model_labels: bool = False,
) -> Found:
    """Where there is no audio, or `source` is one file, labels are kept under the names that their files give."""
    paths, home = _audio(source), source if source.is_dir() else source.parent

    def seconds(name: str) -> float:
        return Sound(paths[name]).measure().seconds

    keep = not (paths and source.is_dir())
    pairing = pair([source], list(paths), columns, soft, model_labels=model_labels, seconds=seconds, keep_missing=keep)
    if pairing.missing:
        log.warning(f"{len(pairing.missing)} labelled recording(s) are missing and left out: {some(pairing.missing)}.")
    if any(not listing.timed and listing.tags is None for listing in pairing.listings.values()):
        raise ModsedError(f"{source} lists recordings, but no labels. Name their column with {option('label_column')}.")
    if not pairing.listings and source.is_dir():
        raise ModsedError(f"{source} holds no labels" + (f" for its {len(paths)} recording(s)." if paths else "."))
    if not pairing.listings:
        log.warning(f"{source} has a header but no labels.")
    distinct_labels(pairing.listings.values())
    names, found, overruns = sorted(pairing.listings), Found(), 0
    untouched = set(filter(outputs.is_untouched_detection, pairing.files))
    with ThreadPoolExecutor(machine.cores()) as pool, progress("recordings", len(names)) as advance:
        sounds = pool.map(_measured, (home / name for name in names))
        for name, sound in zip(names, sounds, strict=True):
            advance()
            if isinstance(sound, BadAudio):
                log.error(str(sound))
                found.unreadable += 1
                continue
            listing, shown = pairing.listings[name], name
            with suppress(ValueError):
                shown = Path(name).relative_to(home.absolute()).as_posix()
            overruns += count_overruns(listing.events, name, sound.seconds) if sound else 0
            found.recordings.append(_labelled(shown, listing, sound))
            found.model_labelled.update([shown] if pairing.labelled_in[name] in untouched else [])
    if pairing.merges:
        log.info(f"Joined {pairing.merges} duplicate(s) or window(s) to their neighbours.")
    if overruns:
        log.info(f"{overruns} event(s) end after their recording, and are clipped for training.")
    if source.is_dir() and (unlabelled := sorted(paths.keys() - set(names))):
        log.info(f"{len(unlabelled)} recording(s) have no labels: {some(unlabelled)}.")
    return found
