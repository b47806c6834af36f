"""Reads a folder's or a file's labels as training does, and writes them in another format."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modsed_cli.annotations.events import LABELLED, Annotation, Event, count_overruns, distinct_labels
from modsed_cli.annotations.label_file import Columns
from modsed_cli.annotations.names import split_name
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.repairs import POINT_REACH
from modsed_cli.annotations.writers import (
    WRITERS,
    AnnotatedRecording,
    OutputFormat,
    render,
)
from modsed_cli.audio.finding import find_audio, is_audio
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.audio.timeline import Timeline
from modsed_cli.core import machine
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, some
from modsed_cli.core.files import local_name
from modsed_cli.core.logs import log, progress
from modsed_cli.storage import outputs
from modsed_cli.storage.model_mark import marked

TOP_HZ_WITHOUT_AUDIO = 24_000


@dataclass
class FoundLabels:
    recordings: list[AnnotatedRecording] = field(default_factory=list)
    model_labelled: set[str] = field(default_factory=set)  # recordings whose converted labels must stay model-labelled
    unreadable: int = 0
    kept: int = 0  # how many existing files were not overwritten

    @property
    def are_model_labelled(self) -> bool:
        return 0 < len(self.model_labelled) == len(self.recordings)


def _audio(source: Path) -> dict[str, Path]:
    """Returns the recordings that `source` may label, by name.

    A single label file may lie anywhere, so only its own folder is searched, without subfolders.
    """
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


def _annotated_recording(name: str, annotation: Annotation, sound: Sound | None) -> AnnotatedRecording:
    """Returns an annotation in the form that writers take. Without audio, the recording ends with its last label."""
    ends = [event.offset for event in annotation.events] + [event.offset + POINT_REACH for event in annotation.unclear]
    ends += [stop for _, stop in annotation.labelled + annotation.ignored]
    seconds = sound.seconds if sound else max((end for end in ends if end < float("inf")), default=0.0)
    return AnnotatedRecording(
        name,
        seconds,
        sound.rate / 2 if sound else TOP_HZ_WITHOUT_AUDIO,
        annotation.events_and_spans(seconds),
        path=os.path.abspath(sound.name) if sound else "",  # noqa: PTH100
        timeline=sound.timeline if sound else Timeline(),
        tags=None if annotation.timed else list(annotation.tags or ()),
    )


def find_labels(
    source: Path,
    columns: Columns,
    soft: bool = False,
    model_labels: bool = False,
) -> FoundLabels:
    """Reads the labels in a file or folder, and pairs them with the recordings there.

    If there is no audio, or `source` is one file, labels without a recording keep the names that their files give.
    """
    paths, home = _audio(source), source if source.is_dir() else source.parent
    keep = not (paths and source.is_dir())
    pairing = pair([source], paths, columns, soft, model_labels=model_labels, keep_missing=keep)
    if pairing.missing:
        log.warning(f"{len(pairing.missing)} labelled recording(s) are missing and left out: {some(pairing.missing)}.")
    if any(not annotation.timed and annotation.tags is None for annotation in pairing.annotations.values()):
        raise ModsedError(f"{source} lists recordings, but no labels. Name their column with {option('label_column')}.")
    if not pairing.annotations and source.is_dir():
        raise ModsedError(f"{source} holds no labels" + (f" for its {len(paths)} recording(s)." if paths else "."))
    if not pairing.annotations:
        log.warning(f"{source} has a header but no labels.")
    distinct_labels(pairing.annotations.values())
    names, found, timed = sorted(pairing.annotations), FoundLabels(), []
    untouched = set(filter(outputs.is_untouched_detection, pairing.files))
    with machine.thread_pool(machine.cores()) as pool, progress("recordings", len(names)) as advance:
        sounds = pool.map(_measured, (home / name for name in names))
        for name, sound in zip(names, sounds, strict=True):
            advance()
            if isinstance(sound, BadAudio):
                log.error(str(sound))
                found.unreadable += 1
                continue
            annotation, shown = pairing.annotations[name], name
            with suppress(ValueError):
                shown = Path(name).relative_to(home.absolute()).as_posix()
            if sound:
                timed.append((annotation.events, name, sound.seconds))
            found.recordings.append(_annotated_recording(shown, annotation, sound))
            if pairing.labelled_in[name] in untouched:
                found.model_labelled.add(shown)
    if pairing.merges:
        log.info(f"Joined {pairing.merges} duplicate(s) or window(s) to their neighbours.")
    if overruns := count_overruns(timed):
        log.info(f"{overruns} event(s) end after their recording, and are clipped for training.")
    if source.is_dir() and (unlabelled := sorted(paths.keys() - set(names))):
        log.info(f"{len(unlabelled)} recording(s) have no labels: {some(unlabelled)}.")
    return found


def _require_fit(found: FoundLabels, kind: OutputFormat, soft: bool) -> None:
    weak = [each.name for each in found.recordings if each.tags is not None]
    if weak and kind in ("audacity", "raven"):
        raise ModsedError(f"The {kind} format cannot hold the tags without times of {some(weak)}. Use tsv or csv.")
    if kind in ("audacity", "tsv") and any(event.channel > 1 for each in found.recordings for event in each.events):
        log.info(f"The {kind} format does not keep the events' channels; raven, csv and json do.")
    if soft and kind == "audacity":
        raise UsageError("The audacity format has no place for the values of soft labels.")


def one_table(found: FoundLabels, kind: OutputFormat, soft: bool) -> str:
    _require_fit(found, kind, soft)
    recordings = found.recordings
    if WRITERS[kind].ONE_RECORDING and len(recordings) > 1:
        raise UsageError(f"The {kind} format holds one recording a file. Pass {option('out', 'FOLDER')}.")
    named = kind == "raven" and (len(recordings) > 1 or any(each.path for each in recordings))
    if named:
        # A Raven table names a recording only in a selection, so one with no events would become unlabelled.
        recordings = [each if each.events else _with_labelled_span(each) for each in recordings]
    if named and not all(each.path for each in recordings):
        log.warning("Without the audio, Begin Time cannot be Raven's own. Only File Offset (s) is exact.")
    text = render(kind, recordings, soft, exact=True, named=named)
    return marked(text, WRITERS[kind].ONSET) if found.are_model_labelled else text


def _with_labelled_span(recording: AnnotatedRecording) -> AnnotatedRecording:
    if not recording.seconds:
        raise ModsedError(
            f"One Raven table needs the audio of {recording.name}, which has no events. Use {option('out', 'FOLDER')}."
        )
    return recording._replace(events=[Event(0, recording.seconds, LABELLED)])


def file_for_each(found: FoundLabels, kind: OutputFormat, soft: bool, folder: Path, force: bool, source: str) -> int:
    """Writes a label file for each recording. Returns how many existing files were kept; each of those is logged."""
    _require_fit(found, kind, soft)
    # A recording's name in a table may be any text, and must not give a path outside the folder.
    names = [split_name(re.sub(r"^[A-Za-z]:(?=[/\\])", "", each.name)) for each in found.recordings]
    stems = [
        "/".join(local_name(part) for part in parts if part not in ("", ".", "..")).lstrip("/") or "_"
        for parts, _ in names
    ]
    taken = Counter(stem.casefold() for stem in stems)
    stems = [
        stem + ending if taken[stem.casefold()] > 1 else stem for stem, (_, ending) in zip(stems, names, strict=True)
    ]
    if len(set(stems)) < len(stems):
        raise ModsedError("Two recordings have names that would give one label file. Write one table instead.")
    kept = 0
    for each, stem in zip(found.recordings, stems, strict=True):
        text, detection = render(kind, [each], soft, exact=True), each.name in found.model_labelled
        text = marked(text, WRITERS[kind].ONSET) if detection else text
        try:
            outputs.write(folder / (stem + WRITERS[kind].ENDING), text, force, source=source, detection=detection)
        except outputs.Kept as error:
            log.error(str(error))
            kept += 1
    return kept
