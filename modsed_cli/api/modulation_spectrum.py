"""The `ripple-probe` and `modulation-spectrum` stages: the rates that networks answer to, and that classes have."""

from pathlib import Path
from typing import NamedTuple

from modsed_cli.analysis.modulation import Profile, profiles
from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.data.corpus import Corpus
from modsed_cli.reporting import selectivity_figures as figures
from modsed_cli.reporting.canvas import save


class ModulationSpectrum(NamedTuple):
    profiles: list[Profile]
    figure: Path


@reports_progress
def modulation_spectrum(project: ProjectLike = ".", *, progress: Hook | None = None) -> ModulationSpectrum:
    """Each class's modulation by rate and scale, in the labelled training recordings."""
    project = Project.given(project)
    found = profiles(Corpus.open(project))
    return ModulationSpectrum(found, save(figures.modulation_figure(found), project.work / "modulation-spectrum.png"))
