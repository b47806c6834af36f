import modsed_cli
from modsed_cli.cli.options import HERE, AsJson, ProjectFolder, print_json
from modsed_cli.config.project import Project
from modsed_cli.core.logs import log


def modulation_spectrum(as_json: AsJson = False, project: ProjectFolder = HERE) -> None:
    """Draw each class's rate-scale profile, to choose cutoffs by."""
    opened = Project.open(project)
    from modsed_cli.cli import tables

    found, figure = modsed_cli.modulation_spectrum(opened)
    if as_json:
        print_json(
            {"classes": {p.label: {"windows": p.windows, "rate_quartiles_hz": p.rate_quantiles()} for p in found}}
        )
    else:
        rows = [[each.label, str(each.windows), *(f"{hz:.2f}" for hz in each.rate_quantiles())] for each in found]
        tables.show([["class", "windows", "a quarter under (Hz)", "half under", "three quarters under"], *rows])
    log.info(f"The figure is {figure}. Cutoffs must be under {opened.grid.rate / 2:g} Hz.")
