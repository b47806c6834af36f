"""The feature store, and what is trained on."""

import os
import shutil

import h5py
import numpy as np
import pytest
import soundfile
import soxr
from helpers import PITCHES, RATE, add_split, append, edit, modsed, new_project, tones, write_wave
from hypothesis import given
from hypothesis import strategies as st

from modsed_cli.config.project import Project
from modsed_cli.core.hashes import hash_file
from modsed_cli.data import logmel
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import hold_out, read_splits


@pytest.fixture
def small(here):
    return new_project(here, strong=6, test=2)


def computed(*flags, **options):
    return int(modsed("features", *flags, **options).out.splitlines()[-1].split()[0])


def test_only_what_changed_is_computed(small):
    assert (computed(), computed()) == (8, 0)
    append(small / "strong.tsv", "strong_0.wav\t0.1\t0.2\thum\n")
    assert computed() == 0
    path = small / "strong" / "strong_1.wav"
    before = path.stat()
    write_wave(path, tones([], 2, seed=99))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "modsed features" in modsed("finetune", "--init", "random", status=1).err
    assert computed() == 1
    edit(small / "modsed.toml", "n_mels = 24", "n_mels = 20")
    assert "modsed features" in modsed("pretrain", status=1).err
    assert computed() == 8


def test_a_copied_project_keeps_its_features(project):
    assert computed() == 0


def test_features_that_round_differently_leave_runs_and_encoders_as_they_are(project, monkeypatch):
    shutil.rmtree("work/features")
    monkeypatch.setattr(logmel, "DB_PER_NEPER", logmel.DB_PER_NEPER * (1 + 1e-6))
    assert computed() > 0 and "stale" not in modsed("runs").out


def test_missing_clips_are_named_and_left_out(small):
    (small / "strong" / "strong_2.wav").unlink()
    result = modsed("features")
    assert "1 listed recording(s) are missing and left out: strong_2.wav" in result.err and "7 computed" in result.out


def test_bad_audio_among_good(small):
    folder = small / "strong"
    (folder / "strong_0.wav").write_bytes(b"not audio")
    (folder / "strong_1.wav").write_bytes((folder / "strong_1.wav").read_bytes()[:9000])
    (folder / "strong_2.wav").write_bytes(b"")
    write_wave(folder / "strong_3.wav", np.full(2 * RATE, np.nan), subtype="FLOAT")
    for _ in range(2):
        errors = modsed("features", status=1).err
        assert [f"strong_{number}.wav" in errors for number in range(6)] == [True] * 4 + [False] * 2
    assert "4 unreadable" in modsed("finetune", "--model", "baseline").err


@pytest.mark.parametrize("where", [0.5, 1], ids=["rows", "end"])
def test_a_damaged_store_is_refused(project, where):
    for shard in (project / "work" / "features").glob("*.h5"):
        content = shard.read_bytes()
        middle = len(content) // 2
        shard.write_bytes(content[:middle] + (b"\x55" * 64 + content[middle + 64 :] if where < 1 else b""))
    assert "is damaged" in modsed("finetune", status=1).err


def test_a_newer_store_is_refused(project):
    with h5py.File(next((project / "work" / "features").glob("*.h5")), "r+") as file:
        file["header"][:] = np.frombuffer(file["header"][:].tobytes().replace(b'"version": 3', b'"version": 4'), "u1")
    assert "newer modsed" in modsed("features", status=1).err


def test_an_event_past_the_end_is_counted(small):
    append(small / "strong.tsv", "strong_0.wav\t1.9\t2.5\thum\n")
    assert "1 event(s) end after their recording and are clipped" in modsed("features").err


def test_test_recordings_are_left_out_of_training(small, caplog):
    add_split(small, "more", "unlabeled", 0)
    video = "Y00pbt6aJV8Y_350.000_360.000.wav"
    for seed, name in enumerate([video, "take.wav"]):
        write_wave(small / "test" / name, tones([], 2, seed=seed))
        write_wave(small / "more" / name, tones([], 2, seed=10 + seed))
        append(small / "test.tsv", f"{name}\t\t\t\n")
    shutil.copy(small / "test" / "test_0.wav", small / "more" / "renamed.wav")
    write_wave(
        small / "more" / "test_1.flac",
        soxr.resample(soundfile.read(small / "test" / "test_1.wav")[0], RATE, 44100),
        44100,
    )
    modsed("features")
    assert [each.name for each in Corpus.open(Project.open(small)).divide().of("unlabeled")] == ["take.wav"]
    assert (
        f"Left out of training 3 recording(s) that are also in a validation or test split: {video}"
        in modsed("pretrain").err
    )


def test_copies_under_other_names_are_left_out_of_training_and_validation(small):
    add_split(small, "validation", "validation", 2)
    for source, split in (("validation/validation_0", "strong"), ("test/test_0", "validation")):
        write_wave(small / split / "x.mp3", 0.3 * soundfile.read(small / f"{source}.wav")[0][777:])
        append(small / f"{split}.tsv", "x.mp3\t\t\t\n")
    splits = Corpus.compute(Project.open(small))[0].divide()
    assert [each.name for each in splits.training] == [f"strong_{number}.wav" for number in range(6)]
    assert [each.name for each in splits.validation] == ["validation_0.wav", "validation_1.wav"]


def test_a_run_has_heard_the_copies_of_what_it_trained_on(small):
    training = Corpus.compute(Project.open(small))[0].divide().training
    trained_on = set().union(*(each.sound_hashes(each.entry.file_hash) for each in training))
    write_wave(small / "test" / "x.ogg", soundfile.read(training[0].path)[0])
    append(small / "test.tsv", "x.ogg\t\t\t\n")
    training[0].path.unlink()
    tested = read_splits(Project.open(small), ["test"])
    assert [each.name for each in tested if each.was_trained_on(hash_file(each.path), trained_on)] == ["x.ogg"]


def test_fold_lists_that_are_empty_or_name_strangers(small):
    append(small / "modsed.toml", '[folds]\ncount = 1\ntrain = "train.txt"\ntest = "tested.txt"\n')
    (small / "train.txt").write_text("strong_0\nstrong_1\nstorng_2\n")
    (small / "tested.txt").write_text("filename\n")
    modsed("features")
    assert "tested.txt names no recording" in modsed("modulation-spectrum", status=1).err
    append(small / "tested.txt", "strong_5\n")
    assert "1 missing recording(s): 'storng_2'" in modsed("modulation-spectrum").err


def test_an_optional_split_without_recordings_is_left_out(small):
    add_split(small, "more", "strong", 1)
    (small / "more" / "more_0.wav").unlink()
    assert "has no recordings" in modsed("features", status=1).err
    append(small / "modsed.toml", "optional = true\n")
    assert "more: left out" in modsed("features").err


@given(st.dictionaries(st.text("abc", min_size=1), st.sets(st.sampled_from("xyz")), max_size=20))
def test_holding_out_leaves_every_class_to_train_on(labels):
    held = hold_out(labels, 0.3)
    assert held == hold_out(dict(reversed(labels.items())), 0.3)
    assert set().union(*(labels[name] for name in labels.keys() - held)) == set().union(*labels.values())
    assert len(held) <= max(round(0.3 * len(labels)), 1)


@pytest.mark.parametrize("recipe", ["paper", "auto"])
def test_a_download_that_was_cut_off_stops_nothing(here, recipe):
    new_project(here, strong=(6, 4.0), validation=(3, 4.0), test=(3, 4.0))
    for split in ("strong", "validation", "test"):
        write_wave(here / split / f"{split}_0.wav", tones([], 0.5, seed=len(split)))
        append(here / f"{split}.tsv", f"{split}_0.wav\t3.9\t4.0\t{next(iter(PITCHES))}\n")
    assert "end after their recording and are clipped" in modsed("features").err
    modsed("finetune", "--recipe", recipe, "--init", "random", "--name", "a", status=None)
    assert "scored as given" in modsed("score", "--run", "a").err
    append(here / "strong.tsv", f"strong_0.wav\t4.5\t5.0\t{next(iter(PITCHES))}\n")
    assert "lies outside strong_0.wav" in modsed("features", status=1).err
