"""The `features` stage."""

from pathlib import Path
from typing import NamedTuple

from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.data.corpus import Corpus


class Computed(NamedTuple):
    folder: Path
    seconds: dict[str, list[float]]  # by split, the length of each recording that could be read
    computed: int
    up_to_date: int
    failed: dict[Path, str]  # with the reasons


@reports_progress
def features(
    project: ProjectLike = ".",
    *,
    settings: Tables | None = None,
    memory: float | None = None,
    progress: Hook | None = None,
) -> Computed:
    """Computes the log-mels that the project lacks, within `memory` GB."""
    project = Project.given(project, settings)
    corpus, done = Corpus.compute(project, memory)
    seconds = {
        name: [each.entry.seconds for each in corpus.recordings if each.split == name] for name in project.file.splits
    }
    failed = {path: entry.failure for path, entry in done.entries.items() if entry.failure}
    return Computed(done.store.folder, seconds, done.computed, len(done.entries) - done.computed, failed)
