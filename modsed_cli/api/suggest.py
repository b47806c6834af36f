"""The `suggest` stage: a run and a folder in, stretches out."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from modsed_cli.analysis.suggested_tracks import TrackFormat, write_tracks
from modsed_cli.analysis.suggestions import Suggestion, pick, shortlist, shortlist_recording
from modsed_cli.analysis.unlabelled_time import UnlabelledTime
from modsed_cli.audio.finding import AudioFile, find_recordings
from modsed_cli.config.project import FILE_NAME, Project, ProjectLike
from modsed_cli.core import logs, spans
from modsed_cli.core.caller import option, require_choice
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.logs import Advance, Hook, log, reports_progress
from modsed_cli.inference.run import Run, RunLike
from modsed_cli.inference.workers import in_order

CHOICE = 12  # for each class, so many times the wanted stretches are kept to choose from


@dataclass
class Suggestions:
    classes: tuple[str, ...]
    stretches: list[Suggestion] = field(default_factory=list)  # the most useful first
    tracks: dict[AudioFile, Path] = field(default_factory=dict)
    held_out: int = 0  # recordings that were passed over for the sake of validation or test
    failed: int = 0  # recordings that could not be read; the log names each

    @property
    def seconds(self) -> float:
        return spans.length(each.span for each in self.stretches)


@reports_progress
def suggest(
    folder: str | Path,
    run: RunLike = None,
    *,
    out: str | Path | None = None,
    minutes: float = 5,
    length: float | None = None,
    format: TrackFormat = "audacity",
    project: ProjectLike = ".",
    workers: int = 1,
    device: str | None = None,
    progress: Hook | None = None,
) -> Suggestions:
    """At most `minutes` of the folder's recordings, in stretches of `length` seconds; by default the run's context.

    It passes over time that has labels or earlier suggestions in `folder`, `out` or the project, and the project's
    held-out recordings. With `out`, the stretches are written there as tracks to correct.
    """
    require_choice("format", format, TrackFormat)
    folder, tracks, seconds = Path(folder), Path(out) if out else None, 60 * minutes
    if tracks and tracks.exists() and not tracks.is_dir():
        raise UsageError(f"{option('out')} takes a folder, and {tracks} is a file.")
    home = project.folder if isinstance(project, Project) else Path(project)
    run = Run.given(run, home, device=device)
    opened = Project.given(project) if (home / FILE_NAME).exists() or home != Path() else None
    if not opened:
        log.warning(
            f"There is no project here, so held-out recordings may be suggested. {option('project', 'DIR')} names one."
        )
    if not folder.is_dir():
        raise ModsedError(f"There is no folder {folder}.")
    asked = run.grid.sizes.clip_seconds if length is None else length
    shortest = max(2 / run.grid.rate, 0.01)
    if not all(shortest <= each < math.inf for each in (seconds, asked)):
        raise UsageError(f"The time to suggest and a stretch's length must be finite, and at least {shortest:.3g} s.")
    each_seconds = min(asked, seconds)
    room = CHOICE * math.ceil(seconds / each_seconds)
    time = UnlabelledTime(folder, find_recordings([folder]), opened, tracks)
    result, detected = Suggestions(run.classes, held_out=time.held_out), Counter[str]()

    def candidates(advance: Advance) -> Iterator[Suggestion]:
        work, jobs = partial(shortlist_recording, seconds=each_seconds, room=room), ((each, None) for each in time.open)
        for _, heard in in_order(work, run, jobs, len(time.open), workers):
            if heard.failure:
                log.error(heard.failure)
                result.failed += 1
            detected.update(heard.events)
            yield from heard.stretches
            advance()

    with logs.progress("suggest", len(time.open)) as advance:
        kept, examples = shortlist(candidates(advance), room), time.examples or detected
    result.stretches = pick(kept, [examples[label] for label in run.classes], seconds)
    if tracks:
        result.tracks = write_tracks(run, result.stretches, tracks, format, time.label_names)
    return result
