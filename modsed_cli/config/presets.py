"""Presets and recipes, and how they combine with the project file and flags."""

from modsed_cli.config.architecture import MODELS
from modsed_cli.config.schema import Tables, parse
from modsed_cli.config.settings import Settings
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

BEST: Tables = {
    "finetune": {"strf": True, "frequency_warp": 0.12, "filter_augment_db": 4.5, "decay": 0.3},
    "postprocess": {"method": "boxes"},
}
# A small network that trains briefly underfits: regularising it, or starting it from a VAE, only holds it back.
BEST_BY_PRESET: dict[str, Tables] = {"small": {"finetune": {"dropout": 0, "mixup": 0, "init": "random"}}}
# A pretrained model would first have to hear all of the unlabelled audio, which may be many hours.
WITH_EMBEDDINGS: Tables = {"finetune": {"batch_unlabeled": 0}}
AUTO: Tables = {
    "model": {"overlap": 0.48},  # most frames are then scored twice, at different phases of the strides
    "finetune": {
        "model": "pyramid",
        "head": "events",
        "init": "random",
        "steps": None,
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
    },
}


def merge(*layers: Tables) -> Tables:
    """Later layers win, key by key."""
    merged: Tables = {}
    for layer in layers:
        for name, table in layer.items():
            below = merged.setdefault(name, {})
            if name == "finetune" and "epochs" in table:  # a length in epochs replaces one in steps
                below.pop("steps", None)
            below.update(table)
    return merged


def resolve(preset: str, *layers: Tables, source: object, failure: type[ModsedError] = ModsedError) -> Settings:
    settings = parse(Settings, merge(PRESETS[preset], *layers), source, failure)
    recipe: list[Tables] = {
        "paper": [],
        # Only some models have a place for one more encoder.
        "best": [
            BEST,
            BEST_BY_PRESET.get(preset, {}),
            {} if MODELS[settings.finetune.model].takes_encoders else {"finetune": {"strf": False}},
        ],
        "auto": [AUTO],
    }[settings.finetune.recipe]
    recipe += [WITH_EMBEDDINGS] if recipe and settings.finetune.embeddings else []
    head = merge(*recipe, *layers).get("finetune", {}).get("head")
    decoding = {"postprocess": {"method": "events"}} if head == "events" else {}
    settings = parse(Settings, merge(PRESETS[preset], *recipe, decoding, *layers), source, failure)
    if settings.postprocess.method == "events" and head != "events":
        raise failure(f'{source}: postprocess.method "events" needs finetune.head "events".')
    return settings
