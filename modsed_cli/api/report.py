"""One self-contained HTML page about a run. The words and the layout are in templates/page.html."""

from pathlib import Path
from typing import NamedTuple

from modsed_cli.analysis.held_out import default_split
from modsed_cli.analysis.scoring import results_folder
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.core.caller import require_choice
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.inference.run import Run, RunLike
from modsed_cli.reporting.page import build_page
from modsed_cli.storage import outputs


class Report(NamedTuple):
    path: Path
    failed: int  # recordings that could not be read


@reports_progress
def report(
    run: RunLike = None,
    *,
    split: HeldOutSplit | None = None,
    out: str | Path | None = None,
    force: bool = False,
    project: str | Path = ".",
    device: str | None = None,
    progress: Hook | None = None,
) -> Report:
    """Writes one HTML page about a run, by default as report.html with the run."""
    require_choice("split", split, HeldOutSplit)
    opened, run = Project.open(Path(project)), Run.given(run, project, device=device)
    split = split or default_split(opened)
    path = Path(out or results_folder(opened, run, split).with_name("report.html"))
    outputs.check(path, force)
    page, failed = build_page(opened, run, split)
    outputs.write(path, page, force)
    return Report(path, failed)
