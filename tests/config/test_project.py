"""The project file and its settings."""

import pytest
from helpers import edit, modsed, new_project

from modsed_cli.config.project import Project


@pytest.fixture
def small(here):
    return new_project(here, strong=6, test=2)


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


def test_flags_beat_the_file_which_beats_the_preset(small):
    project = Project.open(small)
    assert (project.settings.features.hop_length, project.settings.finetune.steps) == (512, 4)
    assert project.overridden({"finetune": {"steps": 9}}).settings.finetune.steps == 9
    assert project.overridden({"finetune": {"epochs": 9}}).settings.finetune.steps is None
