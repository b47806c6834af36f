from typing import Annotated, Literal

from typer import Argument, Option

import modsed_cli
from modsed_cli.cli.options import HERE, Assignments, Device, DropEmpty, ProjectFolder, Steps, numbers, open_project


def experiment(
    file: Annotated[
        str,
        Argument(help="A TOML grid, or table1, table2, table3, table4, figure4, cutoffs, strf-table1 or recipes."),
    ],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its cost, and train nothing.")] = False,
    seeds: Annotated[str | None, Option(metavar="SEED,...", help="In place of the grid's.")] = None,
    steps: Steps = None,
    embeddings: Annotated[str | None, Option(metavar="NAME_OR_FOLDER", help="For the rows that use any.")] = None,
    split: Annotated[Literal["test", "validation"], Option(help="Choose settings on validation.")] = "test",
    drop_empty: DropEmpty = False,
    jobs: Annotated[int | None, Option(min=1, help="Trainings at a time; by default one per GPU or core.")] = None,
    assignments: Assignments = None,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Run a grid of settings over seeds, and tabulate it beside the paper's figures."""
    opened = open_project(project, assignments, steps=steps)
    from modsed_cli.cli.tables import show

    chosen = numbers(seeds, "--seeds", int)
    if dry_run:
        rows, total = modsed_cli.preview_experiment(
            file, seeds=chosen, embeddings=embeddings, jobs=jobs, project=opened, device=device
        )
        show(rows)
        print(total)
        return
    done = modsed_cli.experiment(
        file,
        seeds=chosen,
        embeddings=embeddings,
        split=split,
        drop_empty=drop_empty,
        jobs=jobs,
        project=opened,
        device=device,
    )
    print(done.title)
    show(done.table)
    print(f"The tables and by-class.png are in {done.folder}")
