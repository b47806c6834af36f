from typing import Annotated

from typer import Option

import modsed_cli
from modsed_cli.cli.options import HERE, AsJson, Device, ProjectFolder, print_json
from modsed_cli.config.project import Project
from modsed_cli.core.logs import log


def ripple_probe(
    run: Annotated[
        str | None, Option(metavar="NAME_OR_PATH", help="Also probe this run's encoders and STRF kernels.")
    ] = None,
    as_json: AsJson = False,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Show which modulation rates the pretrained encoders, and a run's STRF kernels, answer to."""
    opened = Project.open(project)
    from modsed_cli.cli.tables import show

    found = modsed_cli.ripple_probe(run, project=opened, device=device)
    if as_json:
        print_json(found.as_json())
    if found.responses and not as_json:
        rows = [
            [each.name, *(f"{hz:.2f}" if hz else "" for hz in (each.fc, *each.peaks_hz, each.crossover_hz))]
            for each in found.responses
        ]
        show([["encoder", "cutoff (Hz)", "low half's peak", "high half's peak", "crossover"], *rows])
    if found.strf and not as_json:
        pairs = zip(*(values.tolist() for layer in found.strf for values in (layer.rates, layer.scales)), strict=True)
        rows = [[str(number), *(f"{value:.3f}" for value in pair)] for number, pair in enumerate(pairs, 1)]
        show([["STRF pair", "rate before (Hz)", "scale before", "rate after", "scale after"], *rows])
    log.info(f"The figures and probe.json are in {found.folder}.")
