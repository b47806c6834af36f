"""Project files for known data sets."""

import shutil

import numpy as np
import pytest
from helpers import SHARED, modsed, needs_shared, tones, write_wave

from modsed_cli.config.project import Project
from modsed_cli.core import files
from modsed_cli.data.corpus import Corpus


def computed(*flags, **options):
    return int(modsed("features", *flags, **options).out.splitlines()[-1].split()[0])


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
