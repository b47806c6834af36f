"""Presets and recipes, and how they combine with the project file and flags."""

from dataclasses import dataclass, field, replace

from modsed_cli.config.schema import Tables, parse
from modsed_cli.config.settings import Finetune, RecipeName, Settings
from modsed_cli.core.errors import ModsedError

PRESETS: dict[str, Tables] = {
    "paper": {},
    "small": {
        "features": {"hop_length": 512, "n_mels": 64},
        "model": {
            "time_pool": 2,
            "channels": [16, 16, 32, 32],
            "strided": True,
            "cells": 32,
            "latent": 16,
            "strf_pairs": 8,
            "strf_channels": [16, 32, 32, 32],
            "strf_cells": 32,
            "task4b_channels": 24,
        },
        "pretrain": {
            "epochs": 20,
            "steps": 1600,
            "batch": 6,
            "learning_rate": 3e-3,
            "ema": 0.9,
            # Any faster, and the KL term silences the high half before it has learned to carry detail.
            "kl_weight": 0.5,
            "anneal_epochs": 20,
            "anneal_power": 2,
            "halve_epochs": 14,
            "decoder_width": 128,
        },
        "finetune": {
            "dropout": 0.1,
            "steps": 800,
            "batch_strong": 8,
            "batch_weak": 2,
            "batch_unlabeled": 2,
            "batch_soft": 16,
            "learning_rate": 1.5e-3,
            "warmup": 0.1,
            "ema": 0.99,
            "weak_weight": 0.1,
            "weak_holdout": 0,
            "validations": 4,
        },
    },
}
IN_FREQUENCY = "frequency_warp", "frequency_shift", "filter_augment", "frequency_mask"
# A pretrained model would first have to run on all of the unlabelled audio, which may be many hours.
WITHOUT_UNLABELLED: Tables = {"finetune": {"batch_unlabeled": 0}}


@dataclass(frozen=True)
class Recipe:
    """A way to train a detector. It names its parts; the comments say which module of `training` holds each."""

    name: RecipeName
    sampler: str  # samplers.py
    augmentations: tuple[str, ...]  # augmentation.py, in this order
    views: tuple[str, ...]  # further augmentations, which student and teacher each draw for themselves
    teacher: str  # teachers.py
    losses: tuple[str, ...]  # loss_terms.py
    optimizer: str  # optimizers.py
    schedule: str  # schedules.py
    holdout: float  # the share of labelled recordings that validates, in a project with no validation split
    revision: int = 0  # counts in digests; it rises when the same settings come to train another model
    lateness_bonus: float = 0  # by how much the first weights must outscore the last to be kept instead
    checked_from_steps: int = 0  # a shorter training skips the sanity check, so it cannot fail for learning nothing
    localises_tags: bool = False  # whether classes that only tags teach get `localised_tag_loss`
    whole_in_bf16: bool = False  # whether the whole network trains in bfloat16 on a CPU that supports it
    defaults: Tables = field(default_factory=dict)  # these override the preset's settings
    defaults_by_preset: dict[str, Tables] = field(default_factory=dict)
    defaults_with_embeddings: Tables = field(default_factory=dict)

    def defaults_for(self, preset: str, given: Finetune) -> Tables:
        layers = [self.defaults, self.defaults_by_preset.get(preset, {})]
        if given.has_embedding_branch:
            layers.append(self.defaults_with_embeddings)
        if given.lags or given.fc:  # these ask for the paper's ModVAE encoders, whatever the recipe's own `init`
            layers.append({"finetune": {"init": "modvae"}})
        return merge(*layers)


PAPER = Recipe(
    "paper",
    sampler="tiles",
    augmentations=("mixup", "time_shift", "time_mask"),
    views=IN_FREQUENCY,
    teacher="mean_teacher",
    losses=("strong", "soft", "weak", "rejected", "tcl", "consistency"),
    optimizer="adam",
    schedule="exponential_ramp",
    holdout=0.1,
    checked_from_steps=200,
)

BEST = replace(
    PAPER,
    name="best",
    defaults={
        "finetune": {"strf": True, "frequency_warp": 0.12, "filter_augment_db": 4.5, "decay": 0.3},
        "postprocess": {"method": "boxes"},
    },
    # A small network that trains briefly underfits: regularising it, or starting it from a VAE, only holds it back.
    defaults_by_preset={"small": {"finetune": {"dropout": 0, "mixup": 0, "init": "random"}}},
    defaults_with_embeddings=WITHOUT_UNLABELLED,
)

AUTO = Recipe(
    "auto",
    sampler="crops",
    augmentations=("normalise_gain", "contrast", *IN_FREQUENCY, "overlay_and_noise", "restore_gain", "distractors"),
    views=(),
    teacher="self_training",
    losses=("strong", "soft", "weak", "rejected", "tcl", "model_labels"),
    optimizer="muon",
    schedule="trapezoid",
    holdout=0,  # `init --from` has held out what the labels can spare
    # In units of F1. At a high rate, weights swing between classes, and a small validation set can overrate them.
    lateness_bonus=0.15,
    revision=1,
    localises_tags=True,
    whole_in_bf16=True,
    defaults={
        "model": {
            "overlap": 0.48,  # most frames are then scored twice, at different phases of the strides
            "residual_channels": [16, 32, 48, 64],
            "pyramid_widths": [32, 64, 128],
        },
        "finetune": {
            "model": "pyramid",
            "head": "events",
            "init": "random",
            "members": None,  # several for a few labels among much other sound
            "epochs": None,  # with neither epochs nor steps, the length follows from the labels
            "batch_strong": 12,
            "batch_soft": 12,
            "batch_weak": 3,
            "batch_unlabeled": 12,
            "consistency": 1,
            "ema": 0.98,
            "learning_rate": 3e-3,
            "warmup": 0.05,
            "decay": 0.7,
            "dropout": 0.2,
            "weak_weight": 1,
            "weak_holdout": 0,
            "validations": 4,
            "frequency_shift": 0.05,
            "filter_augment_db": 6,
            "time_stretch": 0.2,
            "noise": 0.5,
            "distractors": None,  # this and the next follow from the number of classes
            "variation": None,
        },
    },
    defaults_with_embeddings={"finetune": WITHOUT_UNLABELLED["finetune"] | {"distractors": 0}},
)

RECIPES = {recipe.name: recipe for recipe in (PAPER, BEST, AUTO)}


def merge(*layers: Tables) -> Tables:
    """Merges tables of settings. Later layers win, key by key."""
    merged: Tables = {}
    for layer in layers:
        for name, table in layer.items():
            below = merged.setdefault(name, {})
            if name == "finetune" and "epochs" in table:  # a length in epochs replaces one in steps
                below.pop("steps", None)
            for key, value in table.items():
                is_subtable = isinstance(value, dict) and isinstance(below.get(key), dict)
                below[key] = below[key] | value if is_subtable else value
    return merged


def resolve(preset: str, *layers: Tables, source: object, failure: type[ModsedError] = ModsedError) -> Settings:
    """Returns the settings that result from the preset, the recipe, and the user's `layers` over both."""
    chosen = merge(PRESETS[preset], *layers)
    # The recipe's head decides how a pretrained model is used, and so which other defaults hold.
    head = {"finetune": {"head": "events"}} if chosen.get("finetune", {}).get("recipe") == AUTO.name else {}
    given = parse(Settings, merge(head, chosen), source, failure).finetune
    defaults = RECIPES[given.recipe].defaults_for(preset, given)
    return parse(Settings, merge(PRESETS[preset], defaults, *layers), source, failure)


def distinguishing(settings: Settings, exclude: set[str]) -> Tables:
    """Returns the settings that differ from the paper's, outside the tables in `exclude`. Digests are made of this."""
    chosen, finetune = settings.chosen(exclude=exclude), settings.finetune
    if "epochs" in RECIPES[finetune.recipe].defaults.get("finetune", {}):
        # This recipe has no epochs of its own, so any number that sets the length counts, the paper's too.
        if finetune.epochs is None:
            del chosen["finetune"]["epochs"]
        elif not finetune.steps:
            chosen["finetune"]["epochs"] = finetune.epochs
    return chosen
