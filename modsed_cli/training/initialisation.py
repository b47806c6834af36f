"""Which encoders a detector has, and the pretrained weights that they start from."""

from collections.abc import Mapping
from pathlib import Path

from modsed_cli.config.architecture import MODELS
from modsed_cli.config.project import Project
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.models.checkpoints import EncoderCheckpoint
from modsed_cli.models.detector import Detector
from modsed_cli.storage import workspace
from modsed_cli.training.pretrain import ENCODER_SIZES, require_under_nyquist


def listed(values: tuple[float, ...] | list[float]) -> str:
    return ",".join(f"{value:g}" for value in values)


def pretrain_command(init: str, cutoffs: tuple[float, ...] | list[float], **more: object) -> str:
    return command("pretrain", fc=list(cutoffs), **({"prior": "standard"} if init == "vae" else {}), **more)


def with_cutoffs(project: Project, follow_pretrained: bool = True) -> Project:
    """Settles `finetune.fc`, and checks that the settings fit the model.

    Without it the encoders are the project's default ones or, if `pretrain` made up to three others, those.
    An experiment pretrains what it needs, and so does not `follow_pretrained`.
    """
    settings = project.settings.finetune
    if settings.embeddings_only:
        if settings.lags:
            raise UsageError(
                f"{option('lags')} needs learned encoders, which {option('embeddings_only', True)} leaves out."
            )
        return project.overridden({"finetune": {"fc": None, "init": "random", "strf": False}})
    if not MODELS[settings.model].takes_encoders:
        for keyword, given in {
            "lags": settings.lags,
            "band": settings.band != "both",
            "strf": settings.strf,
        }.items():
            if given:
                raise UsageError(
                    f"{option(keyword)} needs the encoders of {option('model', 'multi-crnn')} or pyramid; "
                    f"{settings.model} has none."
                )
        return project.overridden({"finetune": {"fc": None, "init": "random"}})
    if MODELS[settings.model].branches and settings.init == "random" and not (settings.fc or settings.lags):
        return project  # a model with branches of its own takes encoders only if they are asked for
    cutoffs = settings.fc or project.settings.pretrain.fc
    found = workspace.pretrained_cutoffs(project, settings.init)
    if follow_pretrained and not settings.fc and 1 <= len(found) <= 3 and not set(cutoffs) <= set(found):
        cutoffs = found
    if settings.lags and len(settings.lags) != len(cutoffs):
        more = [fc for fc in project.settings.pretrain.fc if fc not in cutoffs]
        hint = f", or run {pretrain_command(settings.init, more)}" if cutoffs is found and more else ""
        raise UsageError(
            f"{option('lags')} gives {len(settings.lags)} lag(s) for {len(cutoffs)} encoder(s) (fc {listed(cutoffs)}). "
            f"Give one lag for each encoder, choose the encoders with {option('fc')}{hint}."
        )
    if max(settings.lags, default=0) >= project.grid.clip_frames:
        raise UsageError(f"A lag must be under a clip's {project.grid.clip_frames} frames.")
    if settings.init == "modvae":
        require_under_nyquist(cutoffs, project.grid)
    return project.overridden({"finetune": {"fc": cutoffs}})


def load_encoders(
    project: Project, fold: int | None, folders: Mapping[float, Path] | None = None
) -> list[EncoderCheckpoint]:
    """From the project's own folders, or from `folders`."""
    settings = project.settings.finetune
    if settings.init == "random" or not settings.fc:
        return []
    folders = folders or {fc: workspace.encoder_folder(project, settings.init, fc) for fc in settings.fc}
    paths = {fc: workspace.in_fold(folder, fold) / workspace.MODEL for fc, folder in folders.items()}
    if missing := [fc for fc, path in paths.items() if not path.exists()]:
        raise ModsedError(
            f"There is no pretrained {settings.init} encoder for fc {listed(missing)}. "
            f"Run {pretrain_command(settings.init, missing)}, or pass {option('init', 'random')}."
        )
    encoders = [EncoderCheckpoint.load(paths[fc]) for fc in settings.fc]
    wanted = project.settings.features.model_dump() | project.settings.model.model_dump(include=ENCODER_SIZES)
    for fc, encoder in zip(settings.fc, encoders, strict=True):
        made = encoder.header.features.model_dump() | encoder.header.sizes.model_dump()
        if changes := [f"{key} {made[key]}, now {value}" for key, value in wanted.items() if made[key] != value]:
            raise ModsedError(
                f"The encoder {settings.init}-{fc:g} was made with another front end or size ({'; '.join(changes)}). "
                f"Restore those settings, or run {pretrain_command(settings.init, settings.fc, force=True)}."
            )
    return encoders


def adopt(detector: Detector, encoders: list[EncoderCheckpoint]) -> None:
    """Pretrained encoders also bring the log-mel statistics that they are used to."""
    for encoder, pretrained in zip(detector.encoders, encoders, strict=False):
        encoder.adopt(pretrained.network.encoder)
    for branch in detector.each_branch():
        branch.load_pretrained()
    if encoders:
        detector.front.mean[:1] = encoders[0].network.front.mean
        detector.front.deviation[:1] = encoders[0].network.front.deviation
