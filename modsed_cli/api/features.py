"""`modsed features`: computes and stores a project's log-mels."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import NamedTuple

from modsed_cli.api.options import HERE, Memory, ProjectFolder, SettingsOptions, takes
from modsed_cli.config.project import Role


@dataclass
class FeaturesOptions(SettingsOptions):
    project: ProjectFolder = HERE
    _: KW_ONLY
    memory: Memory = None


class Computed(NamedTuple):
    """The result of `features`."""

    folder: Path
    roles: dict[str, Role]  # by split
    seconds: dict[str, list[float]]  # by split, the length of each recording that could be read
    computed: int
    up_to_date: int
    failed: dict[Path, str]  # the reason for each recording that failed


@takes(FeaturesOptions)
def features(options: FeaturesOptions) -> Computed:
    """Computes the log-mels that the project lacks, using at most `memory` GB."""
    project = options.open(options.project)
    from modsed_cli.data.corpus import Corpus

    corpus, done = Corpus.compute(project, options.memory)
    roles = {name: split.role for name, split in project.file.splits.items()}
    seconds = {name: [each.entry.seconds for each in corpus.recordings if each.split == name] for name in roles}
    failed = {path: entry.failure for path, entry in done.entries.items() if entry.failure}
    return Computed(done.store.folder, roles, seconds, done.computed, len(done.entries) - done.computed, failed)
