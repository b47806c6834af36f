"""What earlier releases stored opens whole. The fixtures are as those releases left them: never make them again."""

import csv
import io
import json
import math
import shutil
from pathlib import Path

import helpers
import numpy as np
import pytest
from helpers import FIXTURES, RATE, SHARED, modsed, needs_shared, tones, write_wave

import modsed_cli
from modsed_cli.annotations.readers import read_labels
from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus
from modsed_cli.training import finetune, run_plan
from modsed_cli.training.configuration import configured
from modsed_cli.training.job import JobOptions

PAPER_RUN, AUTO_RUN = "modvae-b85cfb", "pyramid-d3aab8"  # a default name holds the digests of settings and data
PAPER = "--recipe", "paper", "--lags", 4
AS_RELEASED = "--set", "finetune.distractors=0"


@pytest.fixture
def version_2(here):
    return shutil.copytree(FIXTURES / "format-2", here, dirs_exist_ok=True)


def assert_same_events(found, stored):
    """Processors round differently, so a time may move by a millisecond."""
    found, stored = (list(csv.reader(io.StringIO(text), delimiter="\t"))[1:] for text in (found, stored))
    assert [(row[0], row[3]) for row in found] == [(row[0], row[3]) for row in stored] != []
    numbers = ([[float(cell) for cell in row[1:3] + row[4:]] for row in rows] for rows in (found, stored))
    np.testing.assert_allclose(*numbers, atol=0.0015)


def losses(name):
    return json.loads(Path("work/runs", name, "history.json").read_text())["curves"]["train/loss"]


def test_version_1_opens(here):
    shutil.copytree(FIXTURES / "format-1", here, dirs_exist_ok=True)
    assert "0 computed" in modsed("features").out
    corpus = Corpus.open(Project.open(here))
    assert corpus.store.read(corpus.recordings[0].entry).shape == (63, 24)
    scores = modsed_cli.load("finished").scores(tones([(0.5, 1.2, "hum")], 3), RATE).values
    np.testing.assert_allclose(scores, np.loadtxt("expected_scores.txt"), atol=1e-4)
    assert "already finished" in modsed("pretrain", "--fc", "1").err
    assert "carrying on from step" in modsed("finetune", "--name", "stopped", "--steps", 20).err


def test_the_project_its_features_and_its_encoder_are_up_to_date(version_2):
    assert "Nothing is new" in modsed("init", "--from", "recordings").out
    assert "0 computed, 8 up to date" in modsed("features").out
    assert "already finished" in modsed("pretrain").err


@pytest.mark.parametrize(
    ("run", "flags"), [(PAPER_RUN, (*PAPER, "--steps", 150)), (AUTO_RUN, ("--steps", 200, "--name", AUTO_RUN))]
)
def test_a_run_gives_its_events_and_is_found_by_its_command(version_2, run, flags):
    found = modsed("detect", "field", "--run", run, "--confidence").out
    assert_same_events(found, Path(f"{run}.tsv").read_text())
    again = modsed("finetune", *flags)
    assert Path(again.out.strip()).name == run and "already finished" in again.err
    assert ("did not learn to reject other sounds" in again.err) == (run == AUTO_RUN)
    assert "stale" not in modsed("score").err


@pytest.mark.parametrize(
    ("name", "flags", "at_step_8"), [("stopped-auto", AS_RELEASED, 3.591128), ("stopped-paper", PAPER, 0.70541)]
)
def test_a_stopped_training_goes_on_as_its_release_did(version_2, name, flags, at_step_8):
    assert "carrying on from step 4" in modsed("finetune", "--name", name, "--steps", 40, "--plain", *flags).err
    assert dict(losses(name))[8] == pytest.approx(at_step_8, rel=1e-3)


def test_runs_that_left_unlabelled_audio_out_are_not_stale_and_go_on_without_it(version_2):
    """That release left out so little of it, and so its digests are those of the project without it."""
    write_wave(version_2 / "recordings/unlabelled.wav", tones([], 2, seed=5))
    modsed("init", "--from", "recordings")
    modsed("features")
    assert "stale" not in modsed("score", "--run", AUTO_RUN).err
    said = modsed("finetune", "--name", "stopped-auto", "--steps", 40, status=None).err
    assert "carrying on from step 4" in said and "the unlabelled audio is left out" in said


def test_a_stopped_training_with_pretrained_encoders_goes_on(version_2):
    said = modsed("finetune", "--name", "stopped-encoders", "--steps", 40, "--init", "modvae").err
    assert "carrying on from step 4" in said


@pytest.mark.parametrize(("name", "flags"), [("stopped-auto", AS_RELEASED), ("stopped-paper", PAPER)])
def test_a_seeded_recipe_starts_with_the_losses_of_its_release(version_2, name, flags):
    modsed("finetune", "--name", "anew", "--steps", 40, "--plain", *flags)
    assert losses("anew")[0] == pytest.approx(losses(name)[0], rel=1e-3)


@needs_shared
def test_the_released_runs_of_the_wider_default_network_are_found_and_go_on(here):
    shutil.copytree(SHARED.parent / "released/eac233c/project", here, dirs_exist_ok=True, copy_function=shutil.copyfile)
    assert "already finished" in modsed("finetune", "--name", "auto", "--steps", 120).err
    said = modsed("finetune", "--name", "stopped", "--steps", 40, "--seed", 1, status=None).err
    assert "carrying on from step" in said
    assert modsed_cli.load("stopped").grid.sizes.residual_channels == (16, 48, 64, 96)


def test_a_stopped_training_keeps_the_length_that_its_release_chose(version_2):
    folds = run_plan.fold_trainings(corpus := Corpus.open(configured(Project.open(version_2))))
    plan = run_plan.plan_run(corpus, folds, None, None, force=False)
    job = plan.job(folds[0], JobOptions.here(plain=True))
    root = math.sqrt(sum(len(each.annotation.events) for each in folds[0].splits.training) * len(corpus.classes))
    for identity, growth in [(job.identity, 5.5), (job.superseded.identities[0], 7)]:
        job.identity = identity
        assert finetune.build_task(corpus, folds[0], plan.architecture, job).steps == round(300 + growth * root, -1)


def test_a_dry_run_finds_the_run_of_an_earlier_release(version_2):
    assert "finished" in modsed("finetune", "--name", AUTO_RUN, "--steps", 200, "--dry-run").out


def test_a_dry_run_describes_a_stopped_training_as_its_release_began_it(version_2):
    write_wave(version_2 / "recordings/unlabelled.wav", tones([], 2, seed=5))
    modsed("init", "--from", "recordings")
    modsed("features")
    said = modsed("finetune", "--name", "stopped-auto", "--steps", 40, "--dry-run").out
    assert "the unlabelled audio is left out" in " ".join(said.split())


def test_a_surveys_records_are_understood(version_2):
    assert modsed("summary", "survey/all.csv", "--by", "hour", "--format", "csv").out == Path("hourly.csv").read_text()
    for flags in (("--out", "survey/all.csv", "--clock"), ("--out", "tracks", "--format", "audacity")):
        before = {path: read_labels(path)[0].events for path in Path().glob("[st]*/[!.]*")}
        assert "Analysed 0 new recording(s); 2 had" in modsed("detect", "field", *flags).err
        for path, events in before.items():
            helpers.assert_same_events(read_labels(path)[0].events, events, 1e-9)
    assert "2 model-labelled file(s)" in modsed("labels", "tracks", status=1).err


@needs_shared
@pytest.mark.parametrize(
    ("release", "run", "audio", "events"),
    [
        ("c9bdc0d", "paper.safetensors", "paper.flac", "paper.tsv"),
        ("c9bdc0d", "project/work/runs/best", "project/recordings/bout_012.flac", "best.tsv"),
        ("eac233c", "project/work/runs/paper", "field", "paper.tsv"),
        ("eac233c", "project/work/runs/auto", "field", "auto.tsv"),
    ],
)
def test_the_samples_of_each_release_give_their_events(release, run, audio, events):
    folder = SHARED.parent / "released" / release
    assert_same_events(modsed("detect", folder / audio, "--run", folder / run).out, (folder / events).read_text())
