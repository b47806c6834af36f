from typing import Annotated

from typer import Option

import modsed_cli
from modsed_cli.cli.options import (
    HERE,
    Assignments,
    Device,
    Memory,
    Plain,
    ProjectFolder,
    Retrain,
    Seed,
    Steps,
    numbers,
    open_project,
)
from modsed_cli.config.settings import Init, LatentBand, RecipeName


def finetune(
    lags: Annotated[str | None, Option(metavar="FRAMES,...", help="A TCL lag for each encoder, or none.")] = None,
    fc: Annotated[str | None, Option(metavar="HZ,...", help="The encoders; by default those pretrained.")] = None,
    init: Annotated[Init | None, Option(help="What the encoders start from; by default the recipe's.")] = None,
    band: Annotated[LatentBand | None, Option(help="Which half of each latent is used.")] = None,
    model: Annotated[str | None, Option(help="By default the recipe's; baseline is DCASE's CRNN.")] = None,
    recipe: Annotated[
        RecipeName | None, Option(help="auto follows your data; best is the paper's with additions.")
    ] = None,
    head: Annotated[str | None, Option(help="events counts repeats; frames is the papers'.")] = None,
    strf: Annotated[bool | None, Option(help="Add the STRF branch as one more encoder.")] = None,
    dynamic_conv: Annotated[bool | None, Option(help="Use frequency dynamic convolution.")] = None,
    pcen: Annotated[bool | None, Option(help="Add multi-rate PCEN input channels.")] = None,
    embeddings: Annotated[str | None, Option(metavar="NAME_OR_FOLDER", help="A pretrained model as a branch.")] = None,
    embeddings_only: Annotated[bool | None, Option("--embeddings-only", help="Leave out the other branches.")] = None,
    tune_layers: Annotated[int | None, Option(min=0, help="Also train this many of its top layers.")] = None,
    name: Annotated[str | None, Option(help="The run's name; by default one made from its settings.")] = None,
    steps: Steps = None,
    seed: Seed = None,
    assignments: Assignments = None,
    project: ProjectFolder = HERE,
    memory: Memory = None,
    plain: Plain = False,
    force: Retrain = False,
    device: Device = None,
) -> None:
    """Train a detector; with cross-validation, one on each fold."""
    opened = open_project(
        project,
        assignments,
        lags=numbers(lags, "--lags", int),
        fc=numbers(fc, "--fc", float),
        init=init,
        band=band,
        model=model,
        recipe=recipe,
        head=head,
        strf=strf,
        dynamic_conv=dynamic_conv,
        pcen=pcen,
        embeddings=embeddings,
        embeddings_only=embeddings_only,
        tune_layers=tune_layers,
        steps=steps,
        seed=seed,
    )
    from modsed_cli.runtime.distributed import is_main_process

    folder = modsed_cli.finetune(opened, name=name, memory=memory, plain=plain, force=force, device=device)
    if is_main_process():
        print(folder)
