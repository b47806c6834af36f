"""A run that trained on all of its labels is scored by detectors that each trained without a part of them."""

from collections import Counter
from itertools import product

import numpy as np
from helpers import add_split, edit, modsed, new_project, random_events, tones, write_wave

from modsed_cli.analysis.cross_validation import folds_of
from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus
from modsed_cli.models.checkpoints import DetectorCheckpoint


def start(folder, names, seconds, *flags):
    for number, name in enumerate(names):
        events = random_events(np.random.default_rng(number), seconds)
        wave = write_wave(folder / "field" / f"{name}.wav", tones(events, seconds, seed=number))
        wave.with_suffix(".txt").write_text("".join(f"{on}\t{off}\t{label}\n" for on, off, label in events))
    modsed("init", "--from", "field", "--preset", "small", *flags)
    corpus = Corpus.compute(Project.open(folder))[0]
    return corpus, folds_of(corpus, corpus.divide().training)


def events_in(recordings):
    return Counter(event.label for each in recordings for event in each.annotation.events)


def test_groups_stay_whole_and_every_recording_is_scored_once(here):
    corpus, folds = start(here, [f"patient{number % 6}/take{number}" for number in range(18)], 4)
    assert Counter(each for fold in folds for each in fold.validation) == Counter(corpus.recordings) and len(folds) == 3
    for fold in folds:
        assert {each.path.parent for each in fold.training}.isdisjoint(each.path.parent for each in fold.validation)
        assert len(fold.training) + len(fold.validation) == 18
        assert all(
            0.2 < count / events_in(corpus.recordings)[label] < 0.5
            for label, count in events_in(fold.validation).items()
        )


def test_one_recording_is_cut_in_time_with_gaps(here):
    corpus, folds = start(here, ["night"], 90)
    assert sum((events_in(fold.validation) for fold in folds), Counter()) == events_in(corpus.recordings)
    for (trained,), (held,) in ((fold.training, fold.validation) for fold in folds):
        assert all(max(a[0], b[0]) - min(a[1], b[1]) >= 0.999 for a, b in product(trained.within, held.within))
    modsed("finetune", "--steps", 2, "--name", "a", status=None)
    assert "cut from recordings that the run trained on (night.wav)" in modsed("score", "--run", "a").err


def test_score_trains_the_folds_once_and_never_on_what_they_score(here):
    edit(new_project(here, strong=12) / "modsed.toml", "[finetune]", '[finetune]\nrecipe = "auto"')
    modsed("features")
    modsed("finetune", "--name", "all", status=None)
    first, again = (modsed("score", "--run", "all", "--json") for _ in range(2))
    assert "fold 3" in first.err and "fold 1" not in again.err and first.json == again.json
    corpus = Corpus.open(Project.open(here))
    assert (first.json["clips"], first.json["true_events"]) == (12, events_in(corpus.recordings).total())
    for number, fold in enumerate(folds_of(corpus, corpus.recordings), 1):
        model = DetectorCheckpoint.load(here / f"work/runs/all/cross-validation/fold{number}/model.safetensors")
        assert model.trained_on == {each.entry.file_hash for each in corpus.recordings if each not in fold.validation}

    modsed("finetune", "--name", "fewer", "--set", "finetune.strong_share=0.7", status=None)
    assert "cross-validated together" in modsed("score", "--run", "all", "--run", "fewer", status=1).err

    edit(here / "strong.tsv", "strong_0.wav", "strong_1.wav")
    assert "cannot be cross-validated" in modsed("score", "--run", "all", status=1).err
    add_split(here, "later", "strong", 3)
    modsed("features")
    unseen = modsed("score", "--run", "all", "--json")
    assert unseen.json["clips"] == 3 and "that it did not train on" in unseen.err


def test_the_recordings_of_a_single_group_are_all_used(here):
    corpus, folds = start(here, [f"pond/take{number}" for number in range(9)], 4, "--group", "pond")
    assert Counter(each for fold in folds for each in fold.validation) == Counter(corpus.recordings)


def test_a_single_event_leaves_nothing_to_score(here):
    write_wave(here / "field/a.wav", tones([(1, 2, "hum")], 3)).with_suffix(".txt").write_text("1\t2\thum\n")
    modsed("init", "--from", "field", "--preset", "small")
    modsed("features")
    modsed("finetune", "--steps", 1, "--name", "a", status=None)
    assert "nothing to score" in modsed("score", "--run", "a", status=1).err
