"""`modsed suggest`: chooses what to label next, and accepts suggested tracks that need no correction."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from modsed_cli.api.options import HERE, Option, RunOptions, Runs, TimeExpansion, Workers, takes
from modsed_cli.audio.finding import AudioFile, find_recordings
from modsed_cli.config.project import FILE_NAME, Project
from modsed_cli.core import files, spans
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.logs import Advance, log, progress
from modsed_cli.storage import outputs

if TYPE_CHECKING:
    from modsed_cli.analysis.suggestions import Suggestion

CHOICE = 12  # each class's shortlist holds this many times the number of segments wanted


@dataclass
class SuggestOptions(RunOptions):
    folder: Annotated[Path, Option("The recordings.", is_argument=True)]
    run: Runs = None
    _: KW_ONLY
    out: Annotated[Path | None, Option("Needed, for the tracks; best a new folder inside FOLDER.", "DIR")] = None
    minutes: Annotated[float, Option("How much time to suggest.")] = 5
    length: Annotated[float | None, Option("Of a stretch; by default the run's context.", "SECONDS")] = None
    format: Annotated[Literal["audacity", "raven"], Option("Of the tracks.")] = "audacity"
    time_expansion: TimeExpansion = None
    workers: Workers = None

    def check(self) -> None:
        if self.out and self.out.exists() and not self.out.is_dir():
            raise UsageError(f"{option('out')} takes a folder, and {self.out} is a file.")


@dataclass
class Suggestions:
    """The result of `suggest`."""

    classes: tuple[str, ...]
    stretches: list["Suggestion"] = field(default_factory=list)  # the most useful first
    tracks: dict[AudioFile, Path] = field(default_factory=dict)
    held_out: int = 0  # recordings that were skipped because they belong with the validation or test split
    failed: int = 0  # recordings that could not be read; the log names each

    @property
    def seconds(self) -> float:
        return spans.length(each.span for each in self.stretches)


@takes(SuggestOptions)
def suggest(options: SuggestOptions) -> Suggestions:
    """Chooses at most `minutes` of the folder's recordings to label next, in segments of `length` seconds.

    It skips time that has labels or earlier suggestions in `folder`, `out` or the project, and the project's
    held-out recordings. With `out`, the segments are written there as label tracks to correct.
    """
    from modsed_cli.analysis.suggested_tracks import undo_unfinished_round, write_tracks
    from modsed_cli.analysis.suggestions import pick, shortlist, shortlist_recording
    from modsed_cli.analysis.unlabelled_time import UnlabelledTime
    from modsed_cli.inference.workers import in_order

    run, folder, seconds = options.load(options.run), options.folder, 60 * options.minutes
    project = Project.open(options.project) if options.project != HERE or Path(FILE_NAME).exists() else None
    if not project:
        log.warning(
            f"There is no project here, so held-out recordings may be suggested. {option('project', 'DIR')} names one."
        )
    if not folder.is_dir():
        raise ModsedError(f"There is no folder {folder}.")
    length = run.grid.sizes.clip_seconds if options.length is None else options.length
    shortest = max(2 / run.grid.rate, 0.01)
    if not all(shortest <= each < math.inf for each in (seconds, length)):
        raise UsageError(f"The time to suggest and a stretch's length must be finite, and at least {shortest:.3g} s.")
    length = min(length, seconds)
    room = CHOICE * math.ceil(seconds / length)

    if options.out:
        undo_unfinished_round(options.out)
    unlabelled = UnlabelledTime(folder, find_recordings([folder]), project, options.out)
    result, detected = Suggestions(run.classes, held_out=unlabelled.held_out), Counter[str]()

    def candidates(advance: Advance) -> Iterator["Suggestion"]:
        work, jobs = partial(shortlist_recording, seconds=length, room=room), ((each, None) for each in unlabelled.open)
        for _, found in in_order(work, run, jobs, len(unlabelled.open), options.workers):
            if found.failure:
                log.error(found.failure)
                result.failed += 1
            detected.update(found.events)
            yield from found.stretches
            advance()

    with progress("suggest", len(unlabelled.open)) as advance:
        kept = shortlist(candidates(advance), room)
    examples = unlabelled.examples or detected
    result.stretches = pick(kept, [examples[label] for label in run.classes], seconds)
    if options.out:
        result.tracks = write_tracks(run, result.stretches, options.out, options.format, unlabelled.label_names)
    return result


def accept(*tracks: str | Path) -> list[Path]:
    """Turns model-labelled tracks that a person has checked into that person's labels. Returns the tracks it changed.

    Each gets an empty last line. That alters no label, and the file still counts as edited wherever it is copied.
    """
    paths = list(dict.fromkeys(map(Path, tracks)))
    for path in paths:
        if not path.is_file():
            raise ModsedError(f"There is no track {path}. Name each file that you have checked.")
    untouched = [path for path in paths if outputs.is_untouched_detection(path)]
    for path in untouched:
        files.write(path.resolve(), path.read_bytes() + b"\n")
    return untouched
