"""`modsed experiment`: trains and scores a grid of settings, or previews the cost of doing so."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from modsed_cli.api.options import (
    HERE,
    Device,
    DropEmpty,
    Option,
    Plain,
    ProjectFolder,
    SettingsOptions,
    Steps,
    numbers,
    takes,
)
from modsed_cli.config.project import HeldOutSplit, Project
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import log, progress

if TYPE_CHECKING:
    from modsed_cli.experiments.grid import ExperimentGrid
    from modsed_cli.experiments.results import RowResult
    from modsed_cli.reporting.tables import TextTable

FILE_HELP = "A TOML grid, or table1, table2, table3, table4, figure4, cutoffs, strf-table1 or recipes."


@dataclass
class ExperimentOptions(SettingsOptions):
    file: Annotated[str | Path, Option(FILE_HELP, is_argument=True)]
    _: KW_ONLY
    seeds: Annotated[
        list[int] | None, Option("In place of the grid's.", "SEED,...", parse=numbers("--seeds", int, "0,1,2"))
    ] = None
    steps: Steps = None
    embeddings: Annotated[str | None, Option("For the rows that use any.", "NAME_OR_FOLDER")] = None
    split: Annotated[HeldOutSplit, Option("Choose settings on validation.")] = "test"
    drop_empty: DropEmpty = False
    jobs: Annotated[int | None, Option("Trainings at a time; by default one per GPU or core.", least=1)] = None
    force: Annotated[bool, Option("Replace tables and figures that were edited. Runs are not trained again.")] = False
    plain: Plain = False
    project: ProjectFolder = HERE
    device: Device = None

    def project_and_grid(self) -> tuple[Project, "ExperimentGrid"]:
        project = self.open(self.project)
        from modsed_cli.experiments.grid import read_grid

        if self.steps is not None:
            project = project.overridden({"finetune": {"steps": self.steps}})
        return project, read_grid(str(self.file)).varied(self.seeds, self.embeddings)


class Tabulated(NamedTuple):
    """The result of `experiment`."""

    title: str
    rows: list["RowResult"]
    table: "TextTable"
    folder: Path  # holds the tables and by-class.png


@takes(ExperimentOptions)
def experiment(options: ExperimentOptions) -> Tabulated:
    """Trains a grid's missing runs and scores all of them. The grid is a TOML file or the name of a built-in one."""
    project, grid = options.project_and_grid()
    from modsed_cli.data.corpus import Corpus
    from modsed_cli.experiments import results, workers
    from modsed_cli.experiments.plan import plan
    from modsed_cli.runtime.runtime import Runtime

    name, slots = Path(options.file).stem, workers.worker_slots(options.jobs, options.device)
    folder = project.work / "experiments" / (f"{name}-validation" if options.split == "validation" else name)
    if options.split == "test" and not project.has_test:
        raise ModsedError(
            f"The project has no test split. Add one to modsed.toml, or pass {option('split', 'validation')}."
        )
    planned = plan(project, grid, Corpus.compute(project)[0])
    workers.run_all("encoders", planned.encoders, slots, folder / "logs", options.plain)
    workers.run_all("runs", planned.runs, slots, folder / "logs", options.plain)
    runtime = Runtime.best(options.plain, slots[0].device)  # only now, since a GPU may allow one process at a time
    found = results.collect(project, grid, planned, options.split, options.drop_empty, runtime)
    results.write(folder, found, grid.metrics, options.force)
    if note := results.footnote(found):
        log.warning(note)
    return Tabulated(grid.title, found, results.summary_rows(found), folder)


@takes(ExperimentOptions)
def preview_experiment(options: ExperimentOptions) -> tuple["TextTable", str]:
    """Returns a table of what is left to train, and a sentence with the total.

    If the features have been computed, both include time estimates, from timing a few steps.
    """
    project, grid = options.project_and_grid()
    import torch

    from modsed_cli.data.corpus import Corpus
    from modsed_cli.experiments import cost, workers
    from modsed_cli.experiments.plan import plan
    from modsed_cli.runtime.runtime import Runtime
    from modsed_cli.training.job import restoring_globals

    slots = workers.worker_slots(options.jobs, options.device)
    runtime = Runtime.best(options.plain, slots[0].device)
    try:
        corpus: Corpus | None = Corpus.open(project)
    except ModsedError as error:
        log.warning(f"The cost is not known yet. {error}")
        corpus = None
    planned = plan(project, grid, corpus)
    groups = {f"pretrain {each.folder.name}": [each] for each in planned.encoders}
    groups |= {row.name: runs for row, runs in zip(grid.rows, planned.runs_by_row, strict=True)}

    rows, seconds = [["", "trainings", "to do", "steps each", "time each"]], 0.0
    counted: set[Path] = set()
    threads = torch.get_num_threads()
    costs = cost.GridCosts(corpus, runtime) if corpus else None
    with restoring_globals(), progress("timing", len(groups)) as advance:
        torch.set_num_threads(slots[0].threads)
        for name, trainings in groups.items():
            to_do = [each for each in trainings if not each.finished and each.folder not in counted]
            counted.update(each.folder for each in to_do)
            cost_cells = ["", ""]
            if costs and to_do:
                one = costs.of(to_do[0])
                seconds += one.seconds * len(to_do)
                cost_cells = [
                    str(one.steps),
                    ("" if one.is_timed else "roughly ") + str(timedelta(seconds=round(one.seconds))),
                ]
            rows.append([name, str(len(trainings)), str(len(to_do)), *cost_cells])
            advance()
        torch.set_num_threads(threads)
    total = f"{len(counted)} training(s) to do, {len(slots)} at a time"
    time = timedelta(seconds=round(seconds / max(min(len(slots), len(counted)), 1)))
    return rows, total + (f": about {time}, without validation and scoring." if seconds else ".")
