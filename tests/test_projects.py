"""The project file, the feature store, and what is trained on."""

import os
import shutil

import h5py
import numpy as np
import pytest
import soundfile
import soxr
from helpers import RATE, SHARED, add_split, append, edit, modsed, needs_shared, new_project, tones, write_wave
from hypothesis import given
from hypothesis import strategies as st

from modsed_cli.config.project import Project
from modsed_cli.core import files
from modsed_cli.core.hashes import hash_file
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
        file["header"][:] = np.frombuffer(file["header"][:].tobytes().replace(b'"version": 2', b'"version": 3'), "u1")
    assert "newer modsed" in modsed("features", status=1).err


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modsed.toml", "n_mels", "n_mel", "unknown key 'n_mel'; the nearest known one is 'n_mels'"),
        ("modsed.toml", 'preset = "small"', "version = 3\nnew_key = 1", "version 3, from a newer modsed"),
        ("modsed.toml", 'preset = "small"', 'group = "("', "not a regular expression"),
        ("modsed.toml", 'audio = "test"', 'audio = "test"\nwithin = {test_0 = [[2, 1]]}', "a later stop"),
        ("modsed.toml", 'audio = "test"', 'audio = "test"\nwithin = {tset_0 = [[0, 1]]}', "no such recording"),
        ("modsed.toml", "[features]", "[feature]", "nearest known one is 'features'"),
        ("modsed.toml", 'role = "test"', 'role = "eval"', "splits.test.role"),
        ("modsed.toml", "n_mels = 24", "n_mels = ", "not valid TOML"),
        ("modsed.toml", "n_mels = 24", "sample_rate = 9000000", "sample_rate"),
        ("modsed.toml", 'audio = "test"', 'audio = "gone"', "gone, which is not there"),
        ("modsed.toml", 'preset = "small"', 'classes = ["hum"]', "strong.tsv, line"),
        ("test.tsv", "event_label\n", "event_label\ntest_0\t0\t1\thun\n", "line 2: the label 'hun'"),
        ("strong.tsv", "event_label\n", "event_label\nstrong_0\t0\t1\tHum\n", "differ only in case"),
        ("strong.tsv", "event_label\n", "event_label\nstrong_0\t500\t900\thum\n", "line 2: the event at 500"),
    ],
)
def test_faults_in_a_project(small, file, old, new, message):
    edit(small / file, old, new)
    assert message in modsed("features", status=1).err


def test_an_event_past_the_end_is_counted(small):
    append(small / "strong.tsv", "strong_0.wav\t1.9\t2.5\thum\n")
    assert "1 event(s) end after their recording and are clipped" in modsed("features").err


def test_flags_beat_the_file_which_beats_the_preset(small):
    project = Project.open(small)
    assert (project.settings.features.hop_length, project.settings.finetune.steps) == (512, 4)
    assert project.overridden({"finetune": {"steps": 9}}).settings.finetune.steps == 9
    assert project.overridden({"finetune": {"epochs": 9}}).settings.finetune.steps is None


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
    trained_on = set().union(*(each.marks(each.entry.file_hash) for each in training))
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


@pytest.mark.parametrize("manifest", ["desed", "urban-sed", "maestro", "template"])
def test_manifests(here, manifest):
    (here / 'my "data"').mkdir()
    modsed("init", manifest, "--root", 'my "data"')
    assert Project.open(here).locate("x") == here.resolve() / 'my "data"' / "x"
    assert "already there" in modsed("init", manifest, status=1).err
    assert "which is not there" in modsed("features", status=1).err


@pytest.mark.parametrize(
    ("table", "folds"),
    [("baseline-main/metadata/", "baseline-main/"), ("metadata/", ""), ("", "")],
)
def test_a_manifest_follows_the_downloads_as_they_were_unpacked(here, table, folds):
    write_wave(here / "data" / "development_audio" / "cafe" / "cafe_00.wav", tones([], 2))
    files.write(here / "data/development_annotation/soft_labels_cafe/cafe_00.txt", "0\t1\tcar\t1.0000000000000002\n")
    assert "still lacks metadata/gt_dev.csv" in modsed("init", "maestro", "--root", "data").err
    files.write(here / f"data/{table}gt_dev.csv", "filename\tonset\toffset\tevent_label\ncafe_00.wav\t0\t1\tcar\n")
    for part in ("train", "val", "test"):
        files.write(here / f"data/{folds}development_folds/fold1_{part}.csv", "filename\ncafe/cafe_00\n")
    assert "lacks" not in modsed("init", "maestro", "--root", "data", "--force").err
    assert Project.open(here).file.folds.test == folds + "development_folds/fold{fold}_test.csv"
    assert "1 computed" in modsed("features").out


@needs_shared
def test_the_desed_manifest_with_real_tables_and_most_clips_missing(here):
    modsed("init", "desed")
    project = Project.open(here)
    tables = {"weak": "weak.tsv", "unlabeled": "unlabel_in_domain.tsv"}
    for number, (name, split) in enumerate(project.file.splits.items()):
        if not split.optional:
            table = project.locate(split.labels[0])
            table.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(SHARED / "desed" / tables.get(name, "validation.tsv"), table)
            clip = table.read_text().splitlines()[1 + number].split("\t")[0]
            write_wave(project.locate(split.audio) / clip, tones([], 10, 44100, number), 44100)
    result = modsed("features")
    assert "5 computed" in result.out and "weak: 1577 listed recording(s) are missing" in result.err


@needs_shared
def test_the_maestro_manifest_with_real_folds_and_labels(here):
    shutil.copytree(SHARED / "maestro", here, dirs_exist_ok=True, copy_function=shutil.copyfile)
    here.chmod(0o755)
    for number, row in enumerate((here / "development_metadata.csv").read_text().splitlines()[1:]):
        name, seconds = row.split("\t")
        scene, noise = name.rpartition("_")[0], np.random.default_rng(number).normal(0, 0.1, int(float(seconds) * 200))
        write_wave(here / "development_audio" / scene / f"{name}.wav", noise, 200)
        (here / "development_annotation" / f"soft_labels_{scene}").mkdir(parents=True, exist_ok=True)
        (here / "development_annotation" / f"soft_labels_{scene}" / f"{name}.txt").write_text(
            "0\t1\tcoffee machine\t0.4\n"
        )
    modsed("init", "maestro")
    coarse = {"sample_rate": 200, "window_length": 80, "hop_length": 40, "f_min": 0, "f_max": 100}
    corpus, _ = Corpus.compute(Project.open(here).overridden({"features": coarse}))
    splits = corpus.divide(1)
    assert (len(corpus.classes), len(splits.training), len(splits.validation)) == (17, 26, 12)
    assert sum(len(each.annotation.events) for each in corpus.recordings if each.role == "test") == 14176 - 13276
