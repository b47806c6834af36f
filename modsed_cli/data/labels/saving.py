"""Writes what the `labels` stage found, as one table or as a file for each recording."""

import re
from collections import Counter
from pathlib import Path

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, some
from modsed_cli.core.files import local_name
from modsed_cli.core.logs import log
from modsed_cli.data.labels.converting import Found
from modsed_cli.data.labels.events import LABELLED, Event
from modsed_cli.data.labels.matching import split_name
from modsed_cli.data.labels.writers import ENDINGS, ONE_RECORDING_A_FILE, Format, Labelled, render
from modsed_cli.storage import outputs


def _require_fit(found: Found, kind: Format, soft: bool) -> None:
    weak = [each.name for each in found.recordings if each.tags is not None]
    if weak and kind in ("audacity", "raven"):
        raise ModsedError(f"The {kind} format cannot hold the tags without times of {some(weak)}. Use tsv or csv.")
    if soft and kind == "audacity":
        raise UsageError("The audacity format has no place for the values of soft labels.")


def one_table(found: Found, kind: Format, soft: bool) -> str:
    _require_fit(found, kind, soft)
    recordings = found.recordings
    if kind in ONE_RECORDING_A_FILE and len(recordings) > 1:
        raise UsageError(f"The {kind} format holds one recording a file. Pass {option('out', 'FOLDER')}.")
    named = kind == "raven" and (len(recordings) > 1 or any(each.path for each in recordings))
    if named:  # only a selection names a recording there, and one with no events must not become unlabelled
        recordings = [each if each.events else _vouched_for(each) for each in recordings]
    if named and not all(each.path for each in recordings):
        log.warning("Without the audio, Begin Time cannot be Raven's own. Only File Offset (s) is exact.")
    return render(kind, recordings, soft, exact=True, named=named)


def _vouched_for(recording: Labelled) -> Labelled:
    if not recording.seconds:
        raise ModsedError(
            f"One Raven table needs the audio of {recording.name}, which has no events. Use {option('out', 'FOLDER')}."
        )
    return recording._replace(events=[Event(0, recording.seconds, LABELLED)])


def file_for_each(found: Found, kind: Format, soft: bool, folder: Path, force: bool, source: str) -> int:
    """Returns how many files were kept as they were; each has been named."""
    _require_fit(found, kind, soft)
    # A table's names may be any text, and must not lead out of the folder.
    names = [split_name(re.sub(r"^[A-Za-z]:(?=[/\\])", "", each.name)) for each in found.recordings]
    stems = [
        "/".join(local_name(part) for part in parts if part not in ("", ".", "..")).lstrip("/") or "_"
        for parts, _ in names
    ]
    taken = Counter(stem.casefold() for stem in stems)
    stems = [stem + ending * (taken[stem.casefold()] > 1) for stem, (_, ending) in zip(stems, names, strict=True)]
    if len(set(stems)) < len(stems):
        raise ModsedError("Two recordings have names that would give one label file. Write one table instead.")
    kept = 0
    for each, stem in zip(found.recordings, stems, strict=True):
        text, detection = render(kind, [each], soft, exact=True), each.name in found.model_labelled
        try:
            outputs.write(folder / (stem + ENDINGS[kind]), text, force, source=source, detection=detection)
        except outputs.Kept as error:
            log.error(str(error))
            kept += 1
    return kept
