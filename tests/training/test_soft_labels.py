"""Soft labels, cross-validation, ensembles and embeddings."""

import numpy as np
import pytest
import soundfile
from helpers import RATE, TINY, append, edit, modsed, random_events, tones, weights, write_wave
from small_models import save_small_model

import modsed_cli
from modsed_cli.annotations.score_files import read_score_file
from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus

FOLDS = """
[splits.soft]
role = "soft"
audio = "audio"
labels = "labels"

[folds]
count = 2
train = "train{fold}.csv"
test = "test{fold}.csv"

[postprocess]
median_frames = 1
"""


@pytest.fixture
def folded(here):
    (here / "labels").mkdir()
    for number in range(8):
        events = random_events(np.random.default_rng(number), 12)
        write_wave(here / "audio" / "scene" / f"r{number}.wav", tones(events, 12, seed=number))
        (here / "labels" / f"r{number}.txt").write_text(
            "".join(f"{on}\t{off}\t{label}\t0.8\n" for on, off, label in events)
        )
    for fold, (train, test) in enumerate([("0123", "4567"), ("4567", "0123")], 1):
        for part, numbers in (("train", train), ("test", test)):
            (here / f"{part}{fold}.csv").write_text("filename\n" + "".join(f"scene/r{number}\n" for number in numbers))
    (here / "modsed.toml").write_text(TINY + FOLDS)
    modsed("features")
    return here


def test_folds_learn_soft_values_and_are_scored_apart(folded):
    modsed("finetune", "--model", "tb-strfnet", "--name", "a", "--steps", 120, "--set", "finetune.learning_rate=0.01")
    result = modsed("score", "--json").json
    assert result["clips"] == 8 and result["segment_f1_best_macro"] > 0.9
    for fold, name in ((1, "r5"), (2, "r1")):
        alone = modsed_cli.load(f"work/runs/a/fold{fold}").scores(f"audio/scene/{name}.wav").values
        np.testing.assert_allclose(
            read_score_file(folded / f"work/runs/a/test/scores/{name}.tsv").scores, alone, atol=1e-6
        )
        assert 0.6 < np.median(alone[alone > 0.5]) < 0.9
        corpus = Corpus.open(Project.open(folded))
        heard = np.concatenate([corpus.store.read(each.entry) for each in corpus.divide(fold).training])
        statistics = weights(f"work/runs/a/fold{fold}")["weights.front.mean"].flatten()
        np.testing.assert_allclose(statistics, heard.astype(float).mean(0), atol=1)
    strf = modsed("ripple-probe", "--json").json["strf"]
    assert strf["before"]["rates_hz"] != strf["after"]["rates_hz"] and (folded / "work/ripple-probe/strf.png").exists()

    edit(folded / "modsed.toml", 'train = "train{fold}.csv"\ntest = "test', 'train = "test{fold}.csv"\ntest = "train')
    assert "The run trained on 6 test recording(s)" in modsed("score", status=1).err  # one of each fold validated


def test_each_fold_is_normalised_by_its_own_training_part(folded):
    for number in range(4, 8):
        path = folded / "audio" / "scene" / f"r{number}.wav"
        write_wave(path, 2 * soundfile.read(path)[0])
    modsed("features")
    modsed("finetune", "--model", "tb-strfnet", "--name", "a")
    quiet, loud = (weights(f"work/runs/a/fold{fold}")["weights.front.mean"].mean() for fold in (1, 2))
    assert loud - quiet == pytest.approx(20 * np.log10(2), abs=1)


def test_each_fold_pretrains_on_its_own_training_part(folded):
    modsed("pretrain", "--fc", "1")
    first, second = (
        set(weights(f"work/encoders/modvae-1/fold{fold}", "encoder")["trained_on"].tolist()) for fold in (1, 2)
    )
    assert len(first) == len(second) == 3 and not first & second
    modsed("finetune", "--lags", "2")
    assert modsed("score", "--json").json["clips"] == 8


def test_a_recording_in_both_lists_of_a_fold(folded):
    append(folded / "test2.csv", "r6.wav\n")
    assert (
        "r6.wav is in both the training and the test list of fold 2"
        in modsed("finetune", "--init", "random", status=1).err
    )


def test_scored_classes(folded):
    edit(folded / "modsed.toml", "[model]", 'scored_classes = ["hum"]\n[model]')
    modsed("finetune", "--model", "task4b-baseline")
    assert list(modsed("score", "--json").json["classes"]) == ["hum"]


def test_an_ensemble_is_the_mean_by_class_name(project):
    edit(project / "modsed.toml", "[model]", "classes = ['hum', '<b>&\"']\n[model]")
    modsed("finetune", "--name", "reversed", "--model", "plain-branch")
    good, other, both = (
        modsed_cli.load(*runs).scores("test/test_0.wav") for runs in (["good"], ["reversed"], ["good", "reversed"])
    )
    np.testing.assert_allclose(both.values, (good.values + other.values[:, ::-1]) / 2, atol=1e-6)
    assert modsed("score", "--run", "good", "--run", "reversed", "--json").json["clips"] == 12
    edit(project / "modsed.toml", "'hum',", "'hum', 'owl',")
    modsed("finetune", "--name", "more")
    assert "classes differ in owl" in modsed("detect", "test", "--run", "good", "--run", "more", status=1).err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["ast", "whisper"])
def test_the_papers_embeddings_are_cached_joined_and_used_in_detection(folded, kind):
    save_small_model(kind, folded / "pretrained")
    edit(folded / "modsed.toml", "[finetune]", '[finetune]\nembedding_layers = "last"')
    modsed("finetune", "--model", "tb-strfnet", "--embeddings", "pretrained", "--name", "a")
    cache = sorted((folded / "work" / "features").glob(f"{kind}-*.h5"))
    modsed("finetune", "--model", "tb-strfnet", "--embeddings", "pretrained", "--seed", "1")
    assert cache and cache == sorted((folded / "work" / "features").glob(f"{kind}-*.h5"))
    modsed("score", "--run", "a")
    run = modsed_cli.load("work/runs/a/fold1")
    live = run.scores("audio/scene/r5.wav").values
    np.testing.assert_allclose(read_score_file(folded / "work/runs/a/test/scores/r5.tsv").scores, live, atol=1e-3)
    assert [len(run.scores(tones([], seconds), RATE).values) for seconds in (0.2, 64)] == [3, 1000]
    run.members[0].network.branches[-1].project[1].weight.zero_()
    assert np.abs(run.scores("audio/scene/r5.wav").values - live).max() > 1e-3
    assert "cannot be exported" in modsed("export", status=1).err
