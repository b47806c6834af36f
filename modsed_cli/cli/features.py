from typer import Exit

import modsed_cli
from modsed_cli.cli.options import HERE, Assignments, Memory, ProjectFolder, open_project
from modsed_cli.core.logs import log


def features(project: ProjectFolder = HERE, memory: Memory = None, assignments: Assignments = None) -> None:
    """Compute the log-mels that the project lacks."""
    opened = open_project(project, assignments)
    from modsed_cli.cli.tables import show

    done = modsed_cli.features(opened, memory=memory)
    rows = [["split", "role", "recordings", "hours"]]
    for name, seconds in done.seconds.items():
        rows.append([name, opened.file.splits[name].role, str(len(seconds)), f"{sum(seconds) / 3600:.2f}"])
    show(rows)
    print(f"{done.computed} computed, {done.up_to_date} up to date, in {done.folder}")
    for path, reason in done.failed.items():
        log.error(f"{path}: {reason}.")
    if done.failed:
        raise Exit(1)
