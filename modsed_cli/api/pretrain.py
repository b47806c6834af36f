"""`modsed pretrain`: trains encoders without labels."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from modsed_cli.api.options import HERE, Option, ProjectFolder, TrainingOptions, numbers, takes
from modsed_cli.config.settings import Objective, Prior
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError


@dataclass
class PretrainOptions(TrainingOptions):
    TABLE = "pretrain"
    project: ProjectFolder = HERE
    _: KW_ONLY
    fc: Annotated[
        list[float] | None,
        Option("A cutoff for each encoder; by default the project's.", "HZ,...", parse=numbers("--fc", float, "0.8,4")),
    ] = None
    prior: Annotated[Prior | None, Option("standard trains plain VAEs, one for each cutoff.")] = None
    objective: Annotated[Objective | None, Option("filtered also filters the means before the decoder.")] = None


@takes(PretrainOptions)
def pretrain(options: PretrainOptions) -> list[Path]:
    """Trains an encoder for each cutoff and fold, and returns their folders.

    Any key of the [pretrain] settings can be passed as a keyword, such as `batch=12`.
    """
    project = options.open(options.project)
    if options.objective and project.settings.pretrain.prior == "standard":
        raise UsageError(f"{option('objective')} would have no effect: a plain VAE has no filters. Leave it out.")
    from modsed_cli.training.job import JobOptions, restoring_globals
    from modsed_cli.training.pretrain import pretrain_encoders

    with restoring_globals():
        return pretrain_encoders(project, JobOptions.here(options.plain, options.force, options.memory, options.device))
