"""The `suggest` stage: a run and a folder in, stretches out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from modsed_cli.config.project import Project
from modsed_cli.console import log
from modsed_cli.data.spans import length
from modsed_cli.errors import ModsedError, UsageError
from modsed_cli.inference.run import Run
from modsed_cli.inference.workers import in_order
from modsed_cli.suggesting.hearing import hear
from modsed_cli.suggesting.open_time import OpenTime
from modsed_cli.suggesting.picking import Stretch, pick, shortlist
from modsed_cli.surveys.recordings import find_recordings

CHOICE = 8  # for each class, so many times the wanted stretches are kept to choose from


@dataclass
class Suggestions:
    stretches: list[Stretch] = field(default_factory=list)  # the most useful first
    label_names: set[str] = field(default_factory=set)  # of the files that a copied track must not replace
    held_out: int = 0  # recordings that were passed over for the sake of validation or test
    failed: int = 0  # recordings that could not be read; the log names each

    @property
    def seconds(self) -> float:
        return length(each.span for each in self.stretches)


def suggest(
    run: Run,
    folder: Path,
    seconds: float = 300,
    stretch_seconds: float | None = None,
    *,
    project: Project | None = None,
    tracks: Path | None = None,
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Suggestions:
    """At most `seconds` of the folder's recordings, in stretches that by default last as long as the run's context.

    It passes over time that has labels or earlier suggestions in `folder`, `tracks` or the project, and the project's
    held-out recordings. `progress` is told how many recordings of all are done. Nothing is written.
    """
    if not folder.is_dir():
        raise ModsedError(f"There is no folder {folder}.")
    asked = run.grid.sizes.clip_seconds if stretch_seconds is None else stretch_seconds
    shortest = max(2 / run.grid.rate, 0.01)
    if not all(shortest <= each < math.inf for each in (seconds, asked)):
        raise UsageError(f"The time to suggest and a stretch's length must be finite, and at least {shortest:.3g} s.")
    each_seconds = min(asked, seconds)
    room = CHOICE * math.ceil(seconds / each_seconds)
    time = OpenTime(folder, find_recordings([folder]), project, tracks)
    result, detected = Suggestions(label_names=time.label_names, held_out=time.held_out), Counter[str]()

    def candidates() -> Iterator[Stretch]:
        work, jobs = partial(hear, seconds=each_seconds, room=room), ((each, None) for each in time.open)
        for done, (_, heard) in enumerate(in_order(work, run, jobs, len(time.open), workers), 1):
            if heard.failure:
                log.error(heard.failure)
                result.failed += 1
            detected.update(heard.events)
            yield from heard.stretches
            if progress:
                progress(done, len(time.open))

    kept, examples = shortlist(candidates(), room), time.examples or detected
    result.stretches = pick(kept, [examples[label] for label in run.classes], seconds)
    return result
