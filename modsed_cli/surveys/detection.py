"""Detection in many recordings: files and folders in, label files out."""

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.annotations.score_files import score_text
from modsed_cli.annotations.writers import ONE_RECORDING_A_FILE, AnnotatedRecording
from modsed_cli.audio.finding import AudioFile, find_recordings, is_audio
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError
from modsed_cli.core.hashes import digest, hash_file
from modsed_cli.core.logs import log, progress
from modsed_cli.data.spool import Spool
from modsed_cli.inference.run import Run
from modsed_cli.inference.workers import in_order
from modsed_cli.storage import outputs
from modsed_cli.storage.journal import Journal, journal_for
from modsed_cli.surveys.clips import ClipWriter
from modsed_cli.surveys.output_files import Destination, Marked, boxed, deliver
from modsed_cli.surveys.request import Request

Hearing = dict[str, Any]  # what the journal keeps of a recording; or, under "failure", why there is nothing


@dataclass
class Detections:
    heard: int = 0
    recalled: int = 0  # recordings that an earlier command had heard
    undated: int = 0
    events: int = 0
    clips: int = 0
    failed: int = 0  # recordings that could not be read, and files that were kept; the log names each
    text: str = ""  # the table, if it had nowhere else to go
    recordings: list[AnnotatedRecording] = field(default_factory=list)  # likewise; a survey would not fit in memory
    plots: Path | None = None


def detect_all(
    run: Run,
    inputs: Sequence[Path],
    request: Request | None = None,
    *,
    output: TextIO | None = None,
    workers: int = 1,
) -> Detections:
    """The results go to `request.out`, or else to `output`.

    With several `workers`, a script must keep its work under `if __name__ == "__main__"`.
    """
    request, recordings, outcome = request or Request(), find_recordings(inputs), Detections()
    outcome.plots = request.plots
    _check_usage(request, inputs, len(recordings))
    thresholds, table = request.selection.thresholds(run), None if request.out_is_folder else request.out
    force, text = request.force or _is_blank(table), io.StringIO()
    if table and not force and not outputs.is_untouched(table):
        outputs.check(table, detection=True)
    with journal_for(request.out, request.out_is_folder) as journal, progress("detect", len(recordings)) as advance:
        if table and table.is_file() and not force:
            outputs.check(table, source=[journal.marks(each.path) for each in recordings], detection=True)
        cutter = ClipWriter(request.clips, journal, request.force) if request.clips else None

        def results() -> Generator[Marked, None, None]:
            hearings = _hearings(run, recordings, request, thresholds, journal, workers, outcome)
            for destination, hearing in hearings:
                if "failure" in hearing:
                    log.error(hearing["failure"])
                    outcome.failed += 1
                else:
                    found = _selected(run, request, destination.recording, hearing)
                    destination.write_labels(found)
                    if cutter:
                        cutter.offer(destination.recording, destination.marks, found.events)
                    outcome.failed += destination.kept or hearing["kept"]
                    outcome.undated += not found.start
                    outcome.events += len(found.events)
                    if not (request.out or output):
                        outcome.recordings.append(found)
                    yield found, destination.marks
                advance()

        with closing(results()) as found:
            if not request.out_is_folder:
                named = len(recordings) > 1 or any(given.is_dir() for given in inputs)
                deliver(table or output or text, found, request, force, named)
            for _ in found:
                pass
        if cutter:
            cutter.finish()
            outcome.clips, outcome.failed = cutter.cut, outcome.failed + cutter.failed
    outcome.text = text.getvalue()
    return outcome


def _is_blank(table: Path | None) -> bool:
    """An empty table was made to be filled, as by mktemp. But an empty label track says that there is no event."""
    return bool(table and table.is_file() and not table.stat().st_size and table.suffix.lower() != ".txt")


def _check_usage(request: Request, inputs: Sequence[Path], recordings: int) -> None:
    out = request.out
    if request.format in ONE_RECORDING_A_FILE and recordings > 1 and not request.out_is_folder:
        raise UsageError(f"The {request.format} format holds one recording a file. Pass {option('out', 'FOLDER')}.")
    if out and not request.out_is_folder and is_audio(out):
        raise UsageError(f"{out} names an audio file. Name a table or a folder for the results.")
    if request.scores and request.format == "tsv" and out and out.resolve() == request.scores.resolve():
        raise UsageError("Scores and events need different folders, since their files have the same names.")
    if request.clips and any(given.resolve().is_relative_to(request.clips.folder.resolve()) for given in inputs):
        raise UsageError(f"{request.clips.folder} holds the recordings. Give the clips a folder of their own.")


def _hearings(
    run: Run,
    recordings: Sequence[AudioFile],
    request: Request,
    thresholds: list[float],
    journal: Journal,
    workers: int,
    outcome: Detections,
) -> Iterator[tuple[Destination, Hearing]]:
    """Merging, clock times and the format come later, so they can change without hearing anything again."""
    choices = digest([list(map(hash_file, run.files)), request.channel, thresholds, request.selection.method])
    writes = request.out or request.scores or request.plots or request.clips

    def key(destination: Destination) -> str:
        return digest([choices, destination.recording.name, destination.marks[:1]])

    def with_what_is_known(recording: AudioFile) -> tuple[Destination, Hearing | None]:
        destination = Destination(request, recording, journal.marks(recording.path) if writes else [])
        try:
            destination.check_labels()
        except outputs.OtherSource as error:
            return destination, {"failure": str(error)}
        earlier = journal.get(key(destination)) if destination.marks else None
        if earlier and destination.extras(earlier["channels"]) in ([], earlier["extras"]):
            return destination, earlier | {"recalled": True}
        return destination, None

    jobs = map(with_what_is_known, recordings)
    for destination, hearing in in_order(partial(_hear, thresholds=thresholds), run, jobs, len(recordings), workers):
        if "recalled" in hearing:
            outcome.recalled += 1
        elif "failure" not in hearing:
            outcome.heard += 1
            if request.out and not hearing["kept"]:
                journal.put(key(destination), hearing, durable=False)
        yield destination, hearing


def _selected(run: Run, request: Request, recording: AudioFile, hearing: Hearing) -> AnnotatedRecording:
    events = sorted(
        event._replace(channel=channel or 0)
        for channel, rows in zip(hearing["channels"], hearing["events"], strict=True)
        for event in request.selection.tidied(Event(*row) for row in rows)
    )
    seconds, top_hz, channel = hearing["sound"]
    if request.format == "raven":
        events = [boxed(event, run, top_hz) for event in events]
    start = request.clock.start(recording.name, recording.path)
    return AnnotatedRecording(recording.name, seconds, top_hz, events, channel, str(recording.path), start=start)


def _hear(run: Run, destination: Destination, thresholds: list[float]) -> Hearing:
    path, channel = destination.recording.path, destination.request.channel
    try:
        channels: list[int | None] = [*range(1, Sound(path).channels() + 1)] if channel == "each" else [channel]
        found = [_detect_one(run, Sound(path, channel=each), thresholds, destination) for each in channels]
    except BadAudio as error:
        return {"failure": str(error)}
    return {
        "sound": [found[0].seconds, found[0].top_hz, found[0].channel],
        "channels": channels,
        "events": [[event[:4] for event in each.events] for each in found],
        "extras": destination.extras(channels),
        "kept": destination.kept,
    }


def _detect_one(run: Run, sound: Sound, thresholds: list[float], destination: Destination) -> AnnotatedRecording:
    request = destination.request
    with Spool() as spool:

        def kept_if_wanted(outputs: np.ndarray) -> np.ndarray:
            if request.scores or request.plots:
                spool.append(outputs[:, : len(run.classes)])
            return outputs

        blocks = map(kept_if_wanted, run.score_blocks(sound))
        events = run.event_stream(request.selection.method, thresholds).decode(blocks, lambda: sound.seconds)
        top_hz = min(sound.rate / 2, run.grid.features.top_hz)
        found = AnnotatedRecording(destination.recording.name, sound.seconds, top_hz, events, sound.heard_channel or 1)
        if request.scores:
            edges = run.grid.edges(spool.frames, sound.seconds)
            destination.write_scores(score_text(run.classes, edges, spool.blocks()), sound.channel)
        if request.plots:
            from modsed_cli.reporting.survey_figures import plot_detection

            shown = found._replace(events=request.selection.tidied(events))
            destination.write_plot(plot_detection(run, sound, spool, shown), sound.channel)
    return found
