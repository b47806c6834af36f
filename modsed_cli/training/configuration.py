"""Fills in the settings that a detector's training leaves open, and refuses those that it would not use."""

import inspect
from collections.abc import Sequence
from typing import Any, cast, get_type_hints

from pydantic import create_model

from modsed_cli.config.architecture import MODELS, Architecture, Embedding, PluginPart
from modsed_cli.config.project import Project
from modsed_cli.config.recipes import RECIPES, Recipe, merge
from modsed_cli.config.schema import StrictModel, Tables, parse
from modsed_cli.config.settings import Finetune, Settings
from modsed_cli.core.caller import command, option
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.logs import log
from modsed_cli.core.registry import Registry
from modsed_cli.models.branches import BRANCHES
from modsed_cli.models.heads import HEADS
from modsed_cli.models.joins import JOINS
from modsed_cli.postprocess import post_processor
from modsed_cli.storage import workspace
from modsed_cli.training.augmentation import AUGMENTATIONS
from modsed_cli.training.loss_terms import LOSSES
from modsed_cli.training.pretrain import require_under_nyquist
from modsed_cli.training.samplers import SAMPLERS
from modsed_cli.training.teachers import TEACHERS

FEW_CLASSES, DISTRACTORS = 12, 0.35
Unused = dict[tuple[str, str], str]  # why nothing reads a setting, by its table and key


def configured(project: Project, follow_pretrained: bool = True) -> Project:
    """Returns the project with its encoders and its post-processing method chosen.

    Without `finetune.fc`, the cutoffs are those of `pretrain.fc`. If some of these are not pretrained, and one to three
    encoders are, `follow_pretrained` takes those instead. An experiment turns it off, as it pretrains what it needs.
    """
    return project.overridden({"finetune": _encoders(project, follow_pretrained), "postprocess": _method(project)})


def _encoders(project: Project, follow_pretrained: bool) -> Tables:
    settings, spec = project.settings.finetune, MODELS[project.settings.finetune.model]
    if settings.embeddings_only or not spec.takes_encoders:
        if settings.lags:
            raise UsageError(f"{option('lags')} needs encoders, and {_lack_of_encoders(settings)}.")
        return {"fc": None, "init": "random", "strf": False}
    if spec.branches and settings.init == "random" and not (settings.fc or settings.lags):
        return {}  # a model with branches of its own takes encoders only if they are asked for

    cutoffs = settings.fc or project.settings.pretrain.fc
    found = workspace.pretrained_cutoffs(project, settings.init)
    if follow_pretrained and not settings.fc and 1 <= len(found) <= 3 and not set(cutoffs) <= set(found):
        cutoffs = found
    if settings.lags and len(settings.lags) != len(cutoffs):
        more = [fc for fc in project.settings.pretrain.fc if fc not in cutoffs]
        hint = f", or run {pretrain_command(settings.init, more)}" if cutoffs is found and more else ""
        raise UsageError(
            f"{option('lags')} gives {len(settings.lags)} lag(s) for {len(cutoffs)} encoder(s) "
            f"(fc {with_commas(cutoffs)}). Give one lag for each encoder, choose the encoders with "
            f"{option('fc')}{hint}."
        )
    if max(settings.lags, default=0) >= project.grid.clip_frames:
        raise UsageError(f"A lag must be under a clip's {project.grid.clip_frames} frames.")
    if settings.init == "modvae":
        require_under_nyquist(cutoffs, project.grid)
    return {"fc": cutoffs, "init": settings.init}


def _lack_of_encoders(settings: Finetune) -> str:
    if settings.embeddings_only:
        return f"{option('embeddings_only', True)} leaves the encoders out"
    return f"the model {settings.model} has no encoders; multi-crnn and pyramid have"


def _method(project: Project) -> Tables:
    """Returns the override that selects the head's default post-processing, unless the user's or recipe's suits it."""
    name, method = project.settings.finetune.head, project.settings.postprocess.method
    if "method" not in merge(project.file.overrides, *project.flags).get("postprocess", {}):
        return {} if method in HEADS[name].METHODS else {"method": HEADS[name].METHODS[0]}
    if post_processor(method).CHANNELS > HEADS[name].CHANNELS:
        raise UsageError(f'postprocess.method "{method}" needs finetune.head "events".')
    return {}


def with_commas(values: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in values)


def pretrain_command(init: str, cutoffs: Sequence[float], **more: object) -> str:
    return command("pretrain", fc=list(cutoffs), **({"prior": "standard"} if init == "vae" else {}), **more)


def loss_names(settings: Finetune) -> list[str]:
    """Returns the loss terms of a training: its recipe's, its model's, and those that the settings add."""
    return list(dict.fromkeys([*RECIPES[settings.recipe].losses, *MODELS[settings.model].losses, *settings.losses]))


def for_classes(settings: Finetune, classes: int) -> Finetune:
    """Returns the settings with `distractors` and `variation` settled, and the latter applied.

    Many classes lie close together. Generated sounds then resemble some, and a shift in pitch turns one into another.
    """
    room = min(FEW_CLASSES / classes, 1)
    variation = room**0.5 if settings.variation is None else settings.variation
    changes = {
        "distractors": DISTRACTORS * room if settings.distractors is None else settings.distractors,
        "frequency_shift": variation * settings.frequency_shift,
        "time_stretch": variation * settings.time_stretch,
        "variation": 1,
    }
    return settings.model_copy(update=changes)


def architecture_of(
    settings: Settings, classes: Sequence[str], soft_only: bool = False, embedding: Embedding | None = None
) -> Architecture:
    """Returns the architecture that the settings ask for. They must have been through `configured`."""
    chosen = settings.finetune
    architecture = Architecture(
        features=settings.features,
        sizes=settings.model,
        classes=tuple(classes),
        encoders=len(chosen.fc or ()),
        embedding=embedding,
        members=chosen.members or 1,
        cleans_input=True,
        linear_output=soft_only and MODELS[chosen.model].linear_on_soft_labels,
        **chosen.model_dump(
            include={"model", "head", "band", "strf", "dynamic_conv", "pcen", "dropout", "embeddings_only"}
        ),
    )
    return architecture.model_copy(update={"plugins": _plugin_parts(settings, architecture)})


def _plugin_parts(settings: Settings, architecture: Architecture) -> tuple[PluginPart, ...]:
    """Returns the parts that plug-ins define, each with its checked settings."""
    used: list[tuple[Registry, str]] = [
        (MODELS, architecture.model),
        *((BRANCHES, name) for name in architecture.branches),
        (JOINS, architecture.spec.join),
        (HEADS, architecture.head),
        *((LOSSES, name) for name in loss_names(settings.finetune)),
    ]
    parts = []
    for registry, name in used:
        part = registry[name]
        if origin := registry.origin(name):
            fields = _keyword_fields(part)
            given = {key: value for key, value in settings.plugins.get(name, {}).items() if key in fields}
            checked = parse(create_model(name, __base__=StrictModel, **fields), given, f"plugins.{name}", UsageError)
            values = checked.model_dump(mode="json")
            parts.append(
                PluginPart(kind=registry.kind, name=name, plugin=origin.name, source=origin.source, settings=values)
            )
    return tuple(parts)


def _keyword_fields(part: Any) -> dict[str, Any]:
    """Returns a part's settings, which are its keyword-only parameters, as pydantic fields."""
    if not callable(part):
        return {}
    function = cast(Any, part).__init__ if isinstance(part, type) else part
    types, parameters = get_type_hints(function, include_extras=True), inspect.signature(function).parameters
    return {
        name: (types.get(name, Any), ... if each.default is each.empty else each.default)
        for name, each in parameters.items()
        if each.kind is each.KEYWORD_ONLY
    }


def _used_by(recipe: Recipe) -> set[str]:
    keys = {key for name in (*recipe.augmentations, *recipe.views) for key in AUGMENTATIONS[name].uses}
    return keys | {*SAMPLERS[recipe.sampler].USES, *(["weak_holdout"] if recipe.holdout else [])}


def _unused_by_recipe(recipe: Recipe) -> Unused:
    unused = {}
    for other in reversed(RECIPES.values()):
        for key in _used_by(other) - _used_by(recipe):
            unused["finetune", key] = f"the recipe {recipe.name} does not use it, as {other.name} does"
    return unused


def _unused_by_network(settings: Settings, architecture: Architecture) -> Unused:
    if any(part.kind != LOSSES.kind for part in architecture.plugins):  # a plug-in may read any of them
        return {}
    spec, optional = architecture.spec, {key for branch in BRANCHES.values() for key in branch.USES}
    used = {key for name in architecture.branches for key in BRANCHES[name].USES}
    used.add(str(spec.cells) if spec.join == "gru" else "pyramid_widths")
    if architecture.strf:
        used.update(BRANCHES["strf"].USES)
    if spec.attention or architecture.head != "frames":
        used.add("dropout")
    reason = f"no part of the model {architecture.model}, as it is set up, reads it"
    keys = (optional | {"strf_cells", "pyramid_widths", "dropout"}) - used
    return {("finetune" if key in Finetune.model_fields else "model", key): reason for key in keys}


def unused_settings(project: Project, given: Tables) -> Unused:
    """Returns those of the `given` settings that the training of this configured project would not use."""
    settings, chosen = project.settings, project.settings.finetune
    architecture = architecture_of(settings, classes=[""])
    roles = {split.role for split in project.file.splits.values() if split.role not in ("validation", "test")}
    if chosen.strong_share < 1:
        roles.add("unlabeled")

    reasons: dict[str, str] = {}
    if chosen.embeddings_only or not architecture.spec.takes_encoders:
        reasons |= dict.fromkeys(["fc", "init", "strf"], _lack_of_encoders(chosen))
    if not chosen.lags:
        reasons["tcl_alphas"] = f"it weights the loss that {option('lags')} turns on"
    if not chosen.embeddings:
        reasons["embedding_layers"] = f"it needs {option('embeddings')}"
    if not chosen.tune_layers:
        reasons["tune_rate"] = f"it needs {option('tune_layers')}"
    if chosen.steps:
        reasons["epochs"] = f"{option('steps')} sets the length"
    if not TEACHERS[project.recipe.teacher].needs_teacher(roles):
        reasons |= dict.fromkeys(["consistency", "ema"], "with these splits, the recipe has no teacher")
    if roles == {"weak"}:
        reasons["distractors"] = "tagged clips get none"
    if roles.isdisjoint({"strong", "weak"}):
        reasons["mixup"] = "soft labels are not mixed"
    unused = {("finetune", key): reason for key, reason in reasons.items()}
    unused |= _unused_by_network(settings, architecture) | _unused_by_recipe(project.recipe)
    taken = {(part.name, key) for part in architecture.plugins for key in part.settings}
    for name, table in settings.plugins.items():
        for key in table:
            if (name, key) not in taken:
                unused[f"plugins.{name}", key] = f"no part named '{name}' in this training takes it"

    tables = given | {f"plugins.{name}": table for name, table in given.get("plugins", {}).items()}
    return {
        (table, key): reason
        for (table, key), reason in unused.items()
        if key in tables.get(table, {}) and not _turns_off(tables[table][key])
    }


def _turns_off(value: object) -> bool:
    """Returns whether a value switches a part off. Such a value is valid even for a model that lacks the part."""
    return value is False or value in ([], (), "random", "both")


def refusal(unused: Unused) -> str:
    (table, key), reason = min(unused.items())
    return f"{table}.{key} would have no effect: {reason}. Leave it out."


def refuse_unused(project: Project, flags: Tables) -> None:
    """Refuses a flag that the training of this configured project would not use.

    The project file's keys need only suit its recipe, since it may hold the weights of a loss that a flag turns on.
    """
    if unused := unused_settings(project, flags):
        raise UsageError(refusal(unused))
    in_file = project.file.finetune
    stray = {name: reason for name, reason in _unused_by_recipe(project.recipe).items() if name[1] in in_file}
    if stray and in_file.get("recipe", "paper") == project.recipe.name:
        raise ModsedError(f"{project.folder / 'modsed.toml'}: {refusal(stray)}")
    if stray:
        keys = ", ".join(sorted(key for _, key in stray))
        log.warning(f"The recipe {project.recipe.name} does not use the project file's {keys}.")
