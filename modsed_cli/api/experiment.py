"""The `experiment` stage, and its preview."""

import math
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import torch

from modsed_cli.analysis.scoring import HeldOutSplit
from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.config.schema import Tables
from modsed_cli.core.caller import option, require_choice, require_within
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import Hook, log, reports_progress
from modsed_cli.data.corpus import Corpus
from modsed_cli.experiments import cost, results
from modsed_cli.experiments.grid import read_grid
from modsed_cli.experiments.plan import plan
from modsed_cli.experiments.workers import run_all, worker_slots
from modsed_cli.reporting.tables import TextTable
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.training.job import restoring_globals


class Tabulated(NamedTuple):
    title: str
    rows: list[results.RowResult]
    table: TextTable
    folder: Path  # with the tables and by-class.png


@reports_progress
def experiment(
    file: str | Path,
    *,
    seeds: list[int] | None = None,
    embeddings: str | None = None,
    split: HeldOutSplit = "test",
    drop_empty: bool = False,
    jobs: int | None = None,
    settings: Tables | None = None,
    project: ProjectLike = ".",
    device: str | None = None,
    progress: Hook | None = None,
) -> Tabulated:
    """Trains and scores what is missing of a grid, which is a TOML file or the name of a built-in one."""
    require_choice("split", split, HeldOutSplit)
    require_within(1, math.inf, jobs=jobs)
    project, grid = Project.given(project, settings), read_grid(str(file)).varied(seeds, embeddings)
    folder = project.work / "experiments" / (Path(file).stem + ("-validation" if split == "validation" else ""))
    runtime = Runtime.best(device=device)
    if split == "test" and not project.has_test:
        raise ModsedError(
            f"The project has no test split. Add one to modsed.toml, or pass {option('split', 'validation')}."
        )
    corpus, _ = Corpus.compute(project)
    planned, slots = plan(project, grid, corpus), worker_slots(jobs, device or runtime.device.type)
    run_all("encoders", planned.encoders, slots, folder / "logs")
    run_all("runs", planned.runs, slots, folder / "logs")
    found = results.collect(project, grid, planned, split, drop_empty, runtime)
    results.write(folder, found, grid.metrics)
    if note := results.footnote(found):
        log.warning(note)
    return Tabulated(grid.title, found, results.summary_rows(found), folder)


@reports_progress
@restoring_globals()
def preview_experiment(
    file: str | Path,
    *,
    seeds: list[int] | None = None,
    embeddings: str | None = None,
    jobs: int | None = None,
    settings: Tables | None = None,
    project: ProjectLike = ".",
    device: str | None = None,
    progress: Hook | None = None,
) -> tuple[TextTable, str]:
    """What is left to train and, if the features are there to time a few steps on, how long that takes."""
    require_within(1, math.inf, jobs=jobs)
    project, grid = Project.given(project, settings), read_grid(str(file)).varied(seeds, embeddings)
    runtime = Runtime.best(device=device)
    try:
        corpus: Corpus | None = Corpus.open(project)
    except ModsedError as error:
        log.warning(f"The cost is not known yet. {error}")
        corpus = None
    planned, slots = plan(project, grid, corpus), worker_slots(jobs, device or runtime.device.type)
    groups = {f"pretrain {each.folder.name}": [each] for each in planned.encoders}
    groups |= {row.name: runs for row, runs in zip(grid.rows, planned.runs_by_row, strict=True)}
    rows, seconds = [["", "trainings", "to do", "steps each", "time each"]], 0.0
    counted: set[Path] = set()
    threads = torch.get_num_threads()
    torch.set_num_threads(slots[0].threads)
    for name, trainings in groups.items():
        to_do = [each for each in trainings if not each.finished and each.folder not in counted]
        counted.update(each.folder for each in to_do)
        each = cost.measure(corpus, to_do[0], runtime) if corpus and to_do else None
        seconds += each.seconds * len(to_do) if each else 0
        price = [str(each.steps), str(timedelta(seconds=round(each.seconds)))] if each else ["", ""]
        rows.append([name, str(len(trainings)), str(len(to_do)), *price])
    torch.set_num_threads(threads)
    total = f"{len(counted)} training(s) to do, {len(slots)} at a time"
    time = timedelta(seconds=round(seconds / max(min(len(slots), len(counted)), 1)))
    return rows, total + (f": about {time}, without validation and scoring." if seconds else ".")
