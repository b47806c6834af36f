"""Verdicts teach: which labels they become, and that held-out audio stays held out."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import AWKWARD, append, modsed, new_project, task_for, tones, write_wave

from modsed_cli.analysis.cross_validation import folds_of
from modsed_cli.annotations.events import Event
from modsed_cli.annotations.verdicts import Verdict, append_verdicts
from modsed_cli.audio.sound import Sound
from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus
from modsed_cli.models.heads import Prediction
from modsed_cli.training import prevalence
from modsed_cli.training.loss_terms import Step, rejected
from modsed_cli.training.run_plan import detector_splits


@pytest.fixture(autouse=True)
def small(here):
    new_project(here, strong=6, unlabeled=(2, 30), test=2)
    modsed("features")


def say(path, onset, offset, label, answer):
    verdict = Verdict(Path(path).name, Event(onset, offset, label), answer, None, Path(path).absolute())
    append_verdicts(Path("found.verdicts.csv"), [verdict])


def splits():
    return detector_splits(Corpus.open(Project.open(Path())), None)


def test_a_yes_is_an_event_a_no_is_absent_and_the_rest_stays_unlabelled():
    path = "unlabeled/unlabeled_0.wav"
    for verdict in [(1, 2, "hum", "yes"), (3, 4, "hum", AWKWARD), (20, 21, "hum", "yes"), (20.1, 21, "hum", "no")]:
        say(path, *verdict)
    say(path, 25, 26, "hum", "unsure")
    say(path, 27, 28, "owl", "yes")  # of another project
    (reviewed,), unlabelled = splits().of("reviewed"), splits().of("unlabeled")[0]
    assert [event[:3] for event in reviewed.annotation.events] == [(1, 2, "hum"), (3, 4, AWKWARD)]
    assert [event[:3] for event in unlabelled.annotation.absent] == [(3, 4, "hum"), (20.1, 21, "hum")]
    assert reviewed.annotation.known(30) == [(1, 2), (3, 4)]
    assert unlabelled.annotation.known(30) == [(9, 25), (26, 30)]  # a bird that was heard once may call again


def test_held_out_and_labelled_audio_takes_no_verdict_and_none_is_scored():
    shutil.copy("test/test_0.wav", "renamed.wav")
    write_wave(Path("softer.flac"), 0.5 * Sound(Path("test/test_1.wav")).read(16_000))
    write_wave(Path("field/new.wav"), tones([(0.5, 1, "hum")], 2, seed=5))
    for path in ("test/test_0.wav", "renamed.wav", "softer.flac", "strong/strong_0.wav", "field/new.wav"):
        say(path, 0.5, 1, "hum", "yes")
    assert [each.name for each in splits().of("reviewed")] == ["new.wav"]
    folds = folds_of(Corpus.open(Project.open(Path())), splits().training)
    assert [(len(fold.of("reviewed")), {each.role for each in fold.validation}) for fold in folds] == [
        (1, {"strong"})
    ] * 3


def test_a_verdict_in_a_held_out_group_is_left_out():
    Path("modsed.toml").write_text('group = "_0"\n' + Path("modsed.toml").read_text())
    for name in ("a_0.wav", "a_1.wav"):
        say(write_wave(Path("field", name), tones([], 2, seed=list(name.encode()))), 0.5, 1, "hum", "yes")
    assert [each.name for each in splits().of("reviewed")] == ["a_1.wav"]


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_batches_mark_where_a_class_was_rejected(monkeypatch, recipe):
    say(write_wave(Path("field/a.wav"), tones([(5, 5.5, "hum")], 10)), 5, 5.5, "hum", "no")
    monkeypatch.setattr(Corpus, "open", lambda project, open_=Corpus.open: open_(project).with_verdicts())
    sampler, seen = task_for(Path(), recipe=recipe, init="random").sampler, 0
    for step in range(40):
        batch = sampler.fill(sampler.draw(step, True))
        assert not batch["absent"][..., 0].any()
        if (rejected_frames := batch["absent"][..., 1] > 0).any():
            seen += 1
            loudest = batch["mels"].amax(-1).unflatten(1, (rejected_frames.shape[1], -1)).amax(-1)
            assert loudest[rejected_frames].median() > loudest.max() - 10 > loudest.min()
    assert seen


def test_rejections_do_not_make_a_class_seem_common(monkeypatch):
    measured, flags = [], ("--recipe", "auto", "--steps", 8, "--set", "finetune.members=1")
    monkeypatch.setattr(prevalence, "common_classes", lambda *scores: measured.append(scores[2]) or [False] * 2)
    modsed("finetune", *flags, status=None)
    for onset in range(25):
        say("unlabeled/unlabeled_0.wav", onset / 10, onset / 10 + 0.1, "hum", "no")
    assert "Learning from 25" in modsed("finetune", *flags, status=None).err
    np.testing.assert_allclose(*measured, atol=1e-3)


def test_a_rejection_says_nothing_of_other_classes():
    scores, absent = torch.full((1, 4, 2), 0.5, requires_grad=True), torch.zeros(1, 4, 2)
    absent[0, 1, 0] = 1
    batch = {"absent": absent, "targets": torch.zeros(1, 4, 2)}
    rejected(Step(batch, {}, Prediction(scores, scores), None, None, None, False)).backward()
    np.testing.assert_array_equal(scores.grad > 0, absent > 0)


def test_a_filled_sheet_reaches_the_next_training_with_no_step_between(tmp_path_factory):
    first, elsewhere = modsed("finetune", "--init", "random").out, tmp_path_factory.mktemp("elsewhere")
    write_wave(elsewhere / "field/a.wav", tones([(1, 2, "hum")], 4))
    modsed("detect", elsewhere / "field", "--threshold", 0, "--out", elsewhere / "all.csv")
    modsed("review", elsewhere / "all.csv", "--sample", 5, "--out", sheet := elsewhere / "sheet.csv")
    assert modsed("finetune", "--init", "random").out == first
    rows = list(csv.reader(io.StringIO(sheet.read_text())))
    sheet.write_text(sheet.read_text().replace(",,seed", ",no,seed"))
    assert "stale" in modsed("score").err
    second = modsed("finetune", "--init", "random")
    assert second.out != first and f"Learning from {len(rows) - 1} of" in second.err and "of reviewed" in second.err
    append(Path("modsed.toml"), '[splits.wrong]\nrole = "reviewed"\naudio = "."\nlabels = "."\n')
    assert "not a split" in modsed("features", status=1).err
