from typer import Exit

from modsed_cli.cli.options import HERE, Assignments, Memory, ProjectFolder, open_project
from modsed_cli.console import log


def features(project: ProjectFolder = HERE, memory: Memory = None, assignments: Assignments = None) -> None:
    """Compute the log-mels that the project lacks."""
    opened = open_project(project, assignments)
    from modsed_cli.data.corpus import Corpus
    from modsed_cli.reporting.tables import show

    corpus, done = Corpus.compute(opened, memory)
    rows = [["split", "role", "recordings", "hours"]]
    for name, split in opened.file.splits.items():
        seconds = [each.entry.seconds for each in corpus.recordings if each.split == name]
        rows.append([name, split.role, str(len(seconds)), f"{sum(seconds) / 3600:.2f}"])
    show(rows)
    print(f"{done.computed} computed, {len(done.entries) - done.computed} up to date, in {done.store.folder}")
    failed = {path: entry.failure for path, entry in done.entries.items() if entry.failure}
    for path, reason in failed.items():
        log.error(f"{path}: {reason}.")
    if failed:
        raise Exit(1)
