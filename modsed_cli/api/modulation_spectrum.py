"""`modsed modulation-spectrum`: measures and draws each class's modulation spectrum."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modsed_cli.api.options import HERE, Options, ProjectFolder, takes
from modsed_cli.config.project import Project

if TYPE_CHECKING:
    from modsed_cli.analysis.modulation import Profile


@dataclass
class ModulationSpectrumOptions(Options):
    project: ProjectFolder = HERE


class ModulationSpectrum(NamedTuple):
    profiles: list["Profile"]
    figure: Path


@takes(ModulationSpectrumOptions)
def modulation_spectrum(options: ModulationSpectrumOptions) -> ModulationSpectrum:
    """Measures each class's modulation by rate and scale, in the labelled training recordings."""
    project = Project.open(options.project)
    from modsed_cli.analysis.modulation import profiles
    from modsed_cli.data.corpus import Corpus
    from modsed_cli.reporting.canvas import save
    from modsed_cli.reporting.selectivity_figures import modulation_figure

    found = profiles(Corpus.open(project))
    return ModulationSpectrum(found, save(modulation_figure(found), project.work / "modulation-spectrum.png"))
