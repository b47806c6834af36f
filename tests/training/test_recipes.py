"""Recipes: the paper's method in each, the settings that each uses, and what a training says of itself."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import edit, modsed, new_project, task_for, weights

from modsed_cli.config.recipes import RECIPES

PYRAMID = "residual_channels = [4, 4, 4, 4]\npyramid_widths = [4, 4, 4]\ncells = 8"


@pytest.fixture
def auto(project):
    """The trained project, as if `init --from` had set it up."""
    edit(project / "modsed.toml", "[finetune]", '[finetune]\nrecipe = "auto"')
    edit(project / "modsed.toml", "cells = 8\nlatent", f"{PYRAMID}\nlatent")
    return project


def train(*flags):
    """Trains for a few steps. Under auto, that is too few to learn, which is an error that leaves the run."""
    ended = modsed("finetune", "--name", "new", "--force", *flags, status=None)
    assert ended.status == 0 or "learned nothing" in ended.err, ended.err
    return Path("work/runs/new"), ended.err


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_contrastive_loss_reaches_every_encoder(auto, recipe):
    task = task_for(auto, recipe=recipe, lags=[8, 4, 2])
    task(task.batch(0, []))["tcl"].backward()
    assert len(task.student.encoders) >= 3
    for encoder in task.student.encoders[:3]:
        assert encoder.cnn.blocks[0].conv.weight.grad.any() and encoder.gru.weight_hh_l0.grad.any()
    assert next(task.student.head.parameters()).grad is None


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("flags", [("--lags", "8,4,2"), ("--fc", "0.8,2.4,4")])
def test_lags_or_cutoffs_start_from_the_pretrained_encoders(auto, recipe, flags):
    run, said = train("--recipe", recipe, *flags, "--set", "finetune.learning_rate=1e-12")
    assert "from the pretrained modvae-0.8, modvae-2.4 and modvae-4, on" in said
    started = {name.partition("members.")[2]: value for name, value in weights(run).items()}
    for number, fc in enumerate((0.8, 2.4, 4)):
        pretrained = weights(f"work/encoders/modvae-{fc}", "encoder")["weights.encoder.gru.weight_hh_l0"]
        torch.testing.assert_close(started[f"{number}.gru.weight_hh_l0"], pretrained)


def test_the_default_recipe_trains_its_encoders_by_the_contrastive_loss(auto):
    name = "weights.branches.1.members.0.gru.weight_hh_l0"
    pretrained = weights("work/encoders/modvae-4", "encoder")["weights.encoder.gru.weight_hh_l0"]
    without, with_loss = (weights(train("--fc", 4, *flags)[0])[name] for flags in ((), ("--lags", 2)))
    assert (without - pretrained).abs().max() > 1e-3 and (with_loss - without).abs().max() > 1e-3


def test_without_encoders_the_method_asks_for_them(auto):
    shutil.rmtree("work/encoders")
    said = modsed("finetune", "--lags", "8,4,2", status=1).err
    assert "`modsed pretrain --fc 0.8,2.4,4`, or pass --init random" in said
    assert "3 encoder(s) and TCL at lags 8,4,2" in train("--lags", "8,4,2", "--init", "random")[1]


def test_the_papers_recipe_is_the_same_in_any_project(project):
    in_its_own = weights(train("--lags", "8,4,2")[0])
    edit(project / "modsed.toml", "[finetune]", '[finetune]\nrecipe = "auto"\nnoise = 0.1')
    run, said = train("--recipe", "paper", "--lags", "8,4,2")
    assert "does not use the project file's noise" in said
    assert all(value.equal(in_its_own[name]) for name, value in weights(run).items())


def test_a_training_starts_with_what_it_trains_from_what_and_on_what(auto):
    assert train()[1].splitlines()[0] == (
        "new: training pyramid by the recipe auto for 4 steps, from random weights, on 2.0 min of strong, 12 s of "
        "weak and 12 s of unlabeled audio (72 recording(s))."
    )
    assert "(66 recording(s)); the unlabelled audio is left out." in train("--set", "finetune.batch_unlabeled=0")[1]
    assert modsed("pretrain", "--fc", 1).err.splitlines()[0] == (
        "modvae-1: training a ModVAE with a cutoff of 1 Hz for 4 steps, from random weights, on 2.0 min of strong, "
        "12 s of weak and 12 s of unlabeled audio (72 recording(s)), without labels."
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--set finetune.mixup=0.5", "mixup would have no effect: the recipe auto"),
        ("--set finetune.time_mask=0.1", "time_mask would have no effect: the recipe auto"),
        ("--set finetune.weak_holdout=0.2", "weak_holdout would have no effect"),
        ("--recipe paper --set finetune.noise=0.5", "noise would have no effect: the recipe paper"),
        ("--recipe best --set finetune.time_stretch=0.1", "time_stretch would have no effect"),
        ("--set finetune.tcl_alphas=[1,1]", "--lags turns on"),
        ("--set finetune.tune_rate=1", "needs --tune-layers"),
        ("--steps 5 --set finetune.epochs=3", "--steps sets the length"),
        ("--band low", "band would have no effect"),
        ("--dynamic-conv", "dynamic_conv would have no effect"),
        ("--set model.cells=4", "model.cells would have no effect"),
        ("--recipe paper --set model.pyramid_widths=[2,2,2]", "pyramid_widths would have no effect"),
        ("--model baseline --fc 4", "baseline has no encoders"),
        ("--model baseline --init modvae", "baseline has no encoders"),
        ("--model baseline --strf", "baseline has no encoders"),
        ("--set plugins.flux.width=3", "no part named 'flux'"),
    ],
)
def test_a_setting_that_would_not_be_used_is_refused(auto, flags, cause):
    assert cause in modsed("finetune", *flags.split(), status=2).err


def test_the_project_file_may_hold_settings_for_later_but_not_for_another_recipe(auto):
    edit(auto / "modsed.toml", "[finetune]", "[finetune]\ntcl_alphas = [1, 1]")
    train("--lags", "none", "--no-strf")
    edit(auto / "modsed.toml", "[finetune]", "[finetune]\nmixup = 0.2")
    assert "modsed.toml: finetune.mixup would have no effect" in modsed("finetune", status=1).err


def test_a_grid_refuses_what_its_row_or_all_rows_would_not_use(auto):
    rows = '[[rows]]\nname = "a"\n[[rows]]\nname = "b"\nfinetune = { recipe = "paper"%s }\n'
    Path("grid.toml").write_text(rows % ", noise = 0.1")
    assert "Row 'b': finetune.noise would have no effect" in modsed("experiment", "grid.toml", status=1).err
    Path("grid.toml").write_text(rows % "")
    assert "tune_rate would" in modsed("experiment", "grid.toml", "--set", "finetune.tune_rate=1", status=2).err


def test_the_papers_number_of_epochs_is_not_autos_default(here):
    new_project(here, strong=1)
    edit(here / "modsed.toml", "steps = 4\nvalidations", 'recipe = "auto"\nvalidations')
    edit(here / "modsed.toml", "cells = 8\nlatent", f"{PYRAMID}\nlatent")
    modsed("features")
    assert (task_for(here).steps, task_for(here, epochs=250).steps) == (310, 250)
    train("--set", "finetune.epochs=250")
    assert "trained with other settings" in modsed("finetune", "--name", "new", status=1).err


def add_folds(folder, count):
    for fold in range(1, count + 1):
        (folder / f"test{fold}.txt").write_text(f"strong_{fold}.wav\n")
        (folder / f"train{fold}.txt").write_text("".join(f"strong_{n}.wav\n" for n in range(8) if n != fold))
    text = (folder / "modsed.toml").read_text().partition("[folds]")[0]
    folds = f'[folds]\ncount = {count}\ntrain = "train{{fold}}.txt"\ntest = "test{{fold}}.txt"\n' if count else ""
    (folder / "modsed.toml").write_text(text + folds)


@pytest.mark.parametrize(("before", "after"), [(2, 0), (3, 2), (0, 2)])
def test_a_run_with_other_folds_is_replaced_whole_or_not_at_all(here, before, after):
    command = "finetune", "--name", "a", "--model", "baseline"
    add_folds(new_project(here, strong=8), before)
    modsed("features")
    modsed(*command)
    add_folds(here, after)
    assert "other folds" in modsed(*command, status=1).err
    modsed(*command, "--force")
    models = sorted(path.parent.name for path in Path("work/runs/a").rglob("model.safetensors"))
    assert models == (["fold1", "fold2"] if after else ["a"])


def test_old_folds_do_not_shadow_a_newer_model(project):
    run = project / "work" / "runs" / "good"
    expected = modsed("detect", "test", "--run", "good").out
    shutil.copytree(train("--model", "baseline")[0], run / "fold1")
    (run / "model.safetensors").touch()
    assert modsed("detect", "test", "--run", "good").out == expected


def test_every_term_of_the_loss_is_logged(project):
    curves = json.loads((train("--lags", "8,4,2")[0] / "history.json").read_text())["curves"]
    terms = [curves[f"train/{name}"][0][1] for name in ("strong", "weak", "tcl", "consistency")]
    assert curves["train/loss"][0][1] == pytest.approx(sum(terms), abs=1e-5)
