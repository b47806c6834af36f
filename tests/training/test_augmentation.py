"""Labels stay on their sounds, under every augmentation of every recipe."""

import numpy as np
import pytest
import torch
from helpers import RATE, modsed, task_for, write_wave
from scipy import ndimage
from torch.nn import functional

from modsed_cli.config.recipes import IN_FREQUENCY, RECIPES
from modsed_cli.config.settings import Finetune
from modsed_cli.training.augmentation import AUGMENTATIONS, augmented

STRONG = {
    "mixup": {"mixup": 1},
    "time_shift": {"time_shift": 0.5},
    "time_mask": {"time_mask": 0.4},
    "time_stretch": {"time_stretch": 0.5},
    "frequency_warp": {"frequency_warp": 0.1},
    "frequency_shift": {"frequency_shift": 0.05},
    "filter_augment_db": {"filter_augment_db": 6},
    "frequency_mask": {"frequency_mask": 0.05},
    "overlay": {"overlay": 1},
    "noise": {"noise": 1},
}
NONE = dict.fromkeys([*STRONG, "distractors"], 0)
BANDS_HZ = {"low": (200, 1200), "high": (3500, 7500)}


@pytest.fixture(scope="module")
def bursts(tmp_path_factory):
    """Each class is a burst of noise in its own half of the bands, 60 dB above the background."""
    folder, hz = tmp_path_factory.mktemp("bursts"), np.fft.rfftfreq(8 * RATE, 1 / RATE)
    time = np.arange(8 * RATE) / RATE
    for number in range(12):
        random, rows = np.random.default_rng(number), []
        wave = random.normal(0, 1e-4, 8 * RATE)
        for label, (low, high) in BANDS_HZ.items():
            taper = np.sin(np.pi * ((hz - low) / (high - low)).clip(0, 1)) ** 2
            noise = np.fft.irfft(np.fft.rfft(random.normal(0, 0.2, len(wave))) * taper)
            for onset in (np.arange(4) * 2 + random.uniform(0.1, 1.2, 4)).round(2):
                wave += noise * (np.minimum(time - onset, onset + 0.5 - time) / 0.01).clip(0, 1)
                rows.append(f"{onset}\t{onset + 0.5}\t{label}\n")
        write_wave(folder / "audio" / f"{number}.wav", wave, subtype="FLOAT")
        (folder / "audio" / f"{number}.txt").write_text("".join(rows))
    (folder / "modsed.toml").write_text(
        'preset = "small"\nclasses = ["low", "high"]\n[features]\nn_mels = 32\nwindow_length = 512\nhop_length = 256\n'
        'window = "hann"\nlevel = "relative"\n[model]\nclip_seconds = 4\n'
        '[finetune]\nmodel = "baseline"\nhead = "frames"\n'
        '[splits.all]\nrole = "strong"\naudio = "audio"\nlabels = "audio"'
    )
    modsed("features", "--project", folder)
    return folder


def uses(recipe):
    keys = {key for name in (*recipe.augmentations, *recipe.views) for key in AUGMENTATIONS[name].uses}
    return keys | ({"time_stretch"} if recipe.sampler == "crops" else set())


def cases():
    for name in ("paper", "auto"):
        keys = sorted(uses(RECIPES[name]) - {"distractors"})  # those add sounds with no label, and have their own test
        yield from (pytest.param(name, STRONG[key], id=f"{name}-{key}") for key in keys)
        yield pytest.param(name, {key: STRONG[key][key] for key in keys}, id=f"{name}-all")


def batches(folder, recipe, settings):
    task = task_for(folder, recipe=recipe, **NONE | settings)
    for step in range(4):
        torch.manual_seed(step)
        batch = task.sampler.fill(task.batch(step, []))
        yield augmented(batch, (*task.recipe.augmentations, *task.recipe.views), task.settings)


def misaligned_share(batch, roll=0):
    """The share of the frames away from edges in which a class's loudness contradicts its target."""
    mels = batch["mels"].unflatten(1, (batch["valid"].shape[1], -1)).mean(2)
    loudness = torch.stack([mels[..., 3:10].amax(-1), mels[..., 24:31].amax(-1)], -1).numpy()
    loudness = ndimage.median_filter(loudness, 3, axes=1)  # overlaid bursts that just touch leave a dip of one frame
    targets = batch["targets"].roll(roll, 1).numpy()
    on, off = targets > 0.2, targets == 0  # mix-up can leave a sound too faint to tell
    clear = ndimage.minimum_filter1d(on, 3, 1) | ndimage.minimum_filter1d(off, 5, 1)
    # A clip's end is an edge too, since a sound may start just after it.
    counted = clear & (ndimage.minimum_filter1d(batch["valid"].numpy(), 3, 1, mode="constant") > 0)[..., None]
    is_loud = loudness > np.percentile(loudness, 10, 1, keepdims=True) + 30
    assert (on & counted).sum() > 200
    return (is_loud != on)[counted].mean()


@pytest.mark.parametrize(("recipe", "settings"), list(cases()))
def test_labels_stay_on_their_sounds(bursts, recipe, settings):
    for batch, plain in zip(batches(bursts, recipe, settings), batches(bursts, recipe, {}), strict=True):
        assert batch["mels"].shape == plain["mels"].shape and not batch["mels"].equal(plain["mels"])
        assert misaligned_share(batch) == 0
        assert misaligned_share(batch, roll=4) > 0.02


def test_distractors_keep_the_labels_of_the_sounds_that_they_keep_and_no_others(bursts):
    task, removed, added = task_for(bursts, recipe="auto", **NONE | {"distractors": 1}), 0, 0
    for step in range(8):
        plain = task.sampler.fill(task.batch(step, []))
        changed = augmented(plain, ["distractors"], task.settings)
        gain = (changed["mels"] - plain["mels"]).unflatten(1, (plain["valid"].shape[1], -1)).flatten(2)
        was_on, is_on = plain["targets"].amax(-1) > 0, changed["targets"].amax(-1) > 0
        assert changed["targets"][is_on].equal(plain["targets"][is_on])
        assert gain[is_on].min() > -0.01 and gain[is_on].abs().amin(-1).max() < 1  # the sound is there, unmasked
        assert (gain[was_on & ~is_on].abs().median(-1).values > 1).all()
        removed, added = removed + (was_on & ~is_on).sum(), added + (gain[~was_on].amax(-1) > 20).sum()
    assert removed > 500 and added > 500


def test_no_two_distractors_share_the_grain_of_their_noise(bursts):
    noise = task_for(bursts, recipe="auto", distractors=1).batch(0, [])["white_noise"]
    grain = (noise - noise.mean(1, keepdim=True)).flatten(1)
    assert torch.corrcoef(grain).fill_diagonal_(0).abs().max() < 0.5


@pytest.mark.parametrize("name", ["mixup", "time_shift", "overlay_and_noise"])
def test_embeddings_move_with_the_labels(bursts, name):
    recipe = "auto" if name == "overlay_and_noise" else "paper"
    task = task_for(bursts, recipe=recipe, **{key: STRONG[key][key] for key in AUGMENTATIONS[name].uses})
    batch = augmented(task.sampler.fill(task.batch(0, [])), ["normalise_gain"], task.settings)
    changed = augmented(batch | {"embeddings": batch["targets"]}, [name], task.settings)
    assert not changed["targets"].equal(batch["targets"])
    assert (changed["embeddings"] > 0).equal(changed["targets"] > 0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_mix_up_mixes_magnitudes_and_labels_alike():
    batch = {
        "mels": torch.tensor([0.0, 20]).reshape(2, 1, 1),
        "targets": torch.tensor([1.0, 0]).reshape(2, 1, 1),
        "tags": torch.tensor([[0.0], [1]]),
        "valid": torch.ones(2, 1),
        "partner": torch.tensor([1, 0]),
        "share": torch.tensor([0.75, 0.75]),
    }
    mixed = augmented(batch, ["mixup"], Finetune())
    assert mixed["mels"][0].item() == pytest.approx(20 * np.log10(0.75 + 0.25 * 10))
    assert (mixed["targets"][0].item(), mixed["tags"][0].item()) == (0.75, 0.25)


def test_labels_follow_time_shifts_and_masks():
    targets = torch.rand(8, 30, 1)
    batch = {"mels": targets.repeat_interleave(2, 1), "targets": targets, "valid": torch.ones(8, 30)}
    changed = augmented(batch, ["time_shift", "time_mask"], Finetune(time_shift=0.5, time_mask=0.3))
    kept = changed["valid"].bool()
    assert not kept.all() and not changed["targets"].equal(targets)
    assert changed["mels"][:, ::2][kept].equal(changed["targets"][kept])


def test_frequency_augmentations_stay_within_their_settings():
    gains = augmented({"mels": torch.zeros(50, 3, 64)}, IN_FREQUENCY, Finetune(filter_augment_db=6))["mels"]
    assert 5 < gains.abs().max() <= 6 and gains.diff(dim=1).abs().max() == 0
    peak = functional.one_hot(torch.full((50, 1), 40), 64).float()
    moved = augmented({"mels": peak}, IN_FREQUENCY, Finetune(frequency_warp=0.1))["mels"].argmax(-1) - 40
    assert 2 <= moved.abs().max() <= 7
    noise = torch.randn(50, 9, 64)
    flattened = (
        (augmented({"mels": noise}, IN_FREQUENCY, Finetune(frequency_mask=0.25))["mels"] != noise).all(1).sum(-1)
    )
    assert 8 < flattened.max() <= 16
