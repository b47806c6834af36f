"""`modsed report`: writes an HTML page about a run."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from modsed_cli.api.options import Option, Postprocess, Replace, RunOptions, Runs, SplitChoice, takes
from modsed_cli.config.project import Project
from modsed_cli.storage import outputs


@dataclass
class ReportOptions(RunOptions):
    run: Runs = None
    _: KW_ONLY
    split: SplitChoice = None
    postprocess: Postprocess = None
    dcase: Annotated[bool, Option("Also show DCASE's metrics, as for the papers' recipes.")] = False
    out: Annotated[Path | None, Option("By default report.html with the run.", "FILE")] = None
    force: Replace = False


class Report(NamedTuple):
    path: Path
    failed: int  # recordings that could not be read


@takes(ReportOptions)
def report(options: ReportOptions) -> Report:
    """Writes one HTML page about a run, with the metrics that `score` gives."""
    project = Project.open(options.project)
    from modsed_cli.analysis.held_out import default_split
    from modsed_cli.analysis.scoring import results_folder
    from modsed_cli.reporting.page import build_page

    run, split = options.load(options.run), options.split or default_split(project)
    path = options.out or results_folder(project, run, split).with_name("report.html")
    outputs.check(path, options.force)
    page, failed = build_page(project, run, split, options.postprocess, options.dcase)
    outputs.write(path, page, options.force)
    return Report(path, failed)
