"""The `detect` stage: files and folders in, label files out."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from modsed_cli import files, outputs
from modsed_cli.config.schema import digest
from modsed_cli.console import log, progress
from modsed_cli.data.audio import BadAudio, Sound, find_audio, is_audio
from modsed_cli.data.labels.events import Event
from modsed_cli.data.labels.writers import ONE_RECORDING_A_FILE, Labelled
from modsed_cli.data.score_files import score_text, stems
from modsed_cli.data.spool import Spool
from modsed_cli.errors import ModsedError, UsageError
from modsed_cli.inference.destination import Destination, Recording, Request, deliver
from modsed_cli.inference.journal import Journal, folder_journal, table_journal
from modsed_cli.inference.run import Run


def name_inputs(inputs: Sequence[Path]) -> dict[str, Path]:
    """A file goes by its name, and one in a folder by its path below that. Names that clash get more folders."""
    found: dict[Path, str] = {}
    for given in inputs:
        inside = find_audio(given) if given.is_dir() else None
        if inside == []:
            raise ModsedError(f"There is no audio in {given}.")
        for path in inside or [given]:
            found.setdefault(Path(os.path.abspath(path)), path.relative_to(given).as_posix() if inside else path.name)  # noqa: PTH100
    if max(Counter(found.values()).values()) > 1:
        common = os.path.commonpath(list(found))
        return {path.relative_to(common).as_posix(): path for path in found}
    return {name: path for path, name in found.items()}


def detect_all(run: Run, inputs: Sequence[Path], request: Request) -> int:
    """Returns how many recordings failed, or had a file that was kept; each has been named."""
    paths, out = name_inputs(inputs), request.out
    _check_usage(request, len(paths))
    recordings = list(map(Recording, paths, stems(list(paths)), paths.values()))
    folder, table = (out, None) if request.out_is_folder else (None, out)
    force = request.force or _is_blank(table)
    if table and table.exists() and not force:
        marks = [Journal(None).marks(path) for path in paths.values()] if outputs.is_untouched(table) else []
        outputs.check(table, source=marks, detection=True)
    choices = [[files.fingerprint(file) for file in run.files], request.channel, request.threshold, request.smoothing]
    done, sources, failed = [], [], 0
    with (
        folder_journal(folder) if folder else table_journal(table, len(paths)) as journal,
        progress("detect", len(paths)) as advance,
    ):
        for recording in recordings:
            try:
                source = journal.marks(recording.path) if out or request.scores or request.plots else []
                destination = Destination(request, recording, source)
                found = _recalled_or_detected(run, request, destination, journal, choices)
                destination.write_labels(found)
                if not folder:
                    done.append(found)
                    sources.append(source)
                failed += bool(destination.kept)
            except (BadAudio, outputs.OtherSource) as error:
                log.error(str(error))
                failed += 1
            advance()
        if done:
            deliver(table, done, request, sources, force)
    return failed


def _is_blank(table: Path | None) -> bool:
    """An empty table was made to be filled, as by mktemp. But an empty label track says that there is no event."""
    return bool(table and table.is_file() and not table.stat().st_size and table.suffix.lower() != ".txt")


def _check_usage(request: Request, recordings: int) -> None:
    out = request.out
    if request.format in ONE_RECORDING_A_FILE and recordings > 1 and not request.out_is_folder:
        raise UsageError(f"The {request.format} format holds one recording a file. Pass --out FOLDER.")
    if out and not request.out_is_folder and is_audio(out):
        raise UsageError(f"--out {out} names an audio file. Name a table or a folder.")
    if request.scores and request.format == "tsv" and out and out.resolve() == request.scores.resolve():
        raise UsageError("--scores and --out need different folders, since their files have the same names.")


def _recalled_or_detected(
    run: Run, request: Request, destination: Destination, journal: Journal, choices: Sequence[object]
) -> Labelled:
    name, _, path = destination.recording
    destination.check_labels()
    key = digest([choices, name, destination.marks[:1]])
    earlier = journal.get(key) if destination.marks else None
    if earlier and earlier["extras"] == destination.extras():
        found = Labelled(**earlier["found"])
        return found._replace(events=[Event(*event) for event in found.events], path=str(path))
    found = _detect_one(run, Sound(path, channel=request.channel), request, destination)
    if destination.marks and not destination.kept:
        journal.put(key, {"found": found._asdict(), "extras": destination.extras()})
    return found


def _detect_one(run: Run, sound: Sound, request: Request, destination: Destination) -> Labelled:
    with Spool() as spool:

        def kept_if_wanted(planes: np.ndarray) -> np.ndarray:
            if request.scores or request.plots:
                spool.append(planes[:, : len(run.classes)])
            return planes

        blocks = map(kept_if_wanted, run.score_blocks(sound))
        events = run.events(blocks, lambda: sound.seconds, request.smoothing, request.threshold)
        top_hz = min(sound.rate / 2, run.grid.features.top_hz)
        name, _, path = destination.recording
        found = Labelled(name, sound.seconds, top_hz, events, sound.heard_channel or 1, str(path))
        if request.scores:
            edges = run.grid.edges(spool.frames, sound.seconds)
            destination.write_scores(score_text(run.classes, edges, spool.blocks()))
        if request.plots:
            from modsed_cli.report.detection_figure import plot_detection

            destination.write_plot(plot_detection(run, sound, spool, found))
    return found
