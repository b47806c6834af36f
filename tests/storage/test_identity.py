"""What is there, stale or missing: for features, encoders, runs and grids."""

import csv
import gc
import json
import os
import shutil
import sys
import weakref
from pathlib import Path

import pytest
from helpers import FIXTURES, append, edit, modsed, same_weights, tones, weights, write_wave

from modsed_cli.config.project import Project
from modsed_cli.core import hashes
from modsed_cli.core.hashes import hash_file
from modsed_cli.data.corpus import Corpus
from modsed_cli.experiments import cost, grid, workers
from modsed_cli.experiments.plan import plan
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import checkpoints
from modsed_cli.storage.identity import Identity
from modsed_cli.training import pretrain
from modsed_cli.training.configuration import configured
from modsed_cli.training.job import Job, JobOptions

TEST_SPLIT = '\n[splits.test]\nrole = "test"\naudio = "test"\nlabels = "test.tsv"\n'
ROWS = """[finetune]
fc = [1]
[[rows]]
name = "as it is"
[[rows]]
name = "literal"
pretrain = { objective = "literal" }
"""


@pytest.fixture
def old(here):
    """A project of version 1, with the encoder modvae-1 and the run `finished`, and a test split added since."""
    shutil.copytree(FIXTURES / "format-1", here, dirs_exist_ok=True)
    events = [(0.2, 0.9, "hum"), (1.1, 1.7, '<b>&"')]
    write_wave(here / "test" / "t.wav", tones(events, 2, seed=7))
    rows = ["filename\tonset\toffset\tevent_label", *(f"t.wav\t{on}\t{off}\t{label}" for on, off, label in events)]
    (here / "test.tsv").write_text("\n".join(rows) + "\n")
    append(here / "modsed.toml", TEST_SPLIT)
    modsed("features")
    return here


def planned(text_or_name, *flags):
    if "\n" in text_or_name:
        Path("grid.toml").write_text("seeds = [0]\n" + text_or_name)
    project = Project.open(Path()).overridden(*flags)
    return plan(project, grid.read_grid("grid.toml" if "\n" in text_or_name else text_or_name), Corpus.open(project))


def carry_out(trainings, monkeypatch):
    """As workers would, but in this process."""
    monkeypatch.setattr(workers, "_stop_without", lambda _: None)
    for each in trainings:
        workers.run_worker(workers.worker_command(each, Path(), "cpu")[-1])


def notes(*flags):
    return modsed("score", "--json", "--run", "finished", *flags).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: append(Path("strong.tsv"), "strong_0.wav\t0\t2\thum\n"), "is stale: its labels"),
        (lambda: write_wave(Path("strong/strong_0.wav"), tones([], 2, seed=9)), "is stale: strong_0.wav changed"),
        (lambda: append(Path("test.tsv"), "t.wav\t1.8\t2\thum\n"), None),
        (lambda: edit(Path("modsed.toml"), "learning_rate = 0.01", 'recipe = "auto"'), None),
        (lambda: shutil.rmtree("work/features"), None),
        (lambda: shutil.rmtree("work/encoders"), None),
    ],
)
def test_score_says_when_a_run_is_stale_and_scores_it(old, change, message):
    assert "stale" not in notes()
    change()
    assert message in notes() if message else "stale" not in notes()


def test_a_run_remembers_its_encoders(old):
    modsed("pretrain", "--fc", "1", "--steps", 2, "--force")
    modsed("finetune", "--name", "finished", "--force")
    modsed("pretrain", "--fc", "1", "--force")
    assert "stale" not in notes()
    append(old / "strong.tsv", "strong_0.wav\t0\t2\thum\n")
    assert "its labels or recordings changed" in notes()


def test_rows_get_encoders_of_their_own_settings_and_the_users_stay(old, monkeypatch):
    own = old / "work" / "encoders" / "modvae-1"
    assert [(each.folder.resolve() == own, each.finished) for each in planned(ROWS).encoders] == [
        (True, True),
        (False, False),
    ]
    modsed("pretrain", "--fc", "1", "--steps", 2, "--force")
    before, wanted = (own / "model.safetensors").read_bytes(), planned(ROWS)
    carry_out(wanted.encoders + wanted.runs, monkeypatch)
    assert (own / "model.safetensors").read_bytes() == before
    made = [json.loads((each.folder / "settings.json").read_text())["pretrain"] for each in wanted.encoders]
    assert [(each["objective"], each["steps"]) for each in made] == [("filtered", 4), ("literal", 4)]
    assert not same_weights(*(weights(each.folder) for each in wanted.runs))
    assert [each.folder for each in planned(ROWS).runs] == [each.folder for each in wanted.runs]

    shown = modsed("experiment", "grid.toml")
    assert "as it is (filtered)" in shown.out and "literal (" not in shown.out and "not the paper's" in shown.err
    assert "not the paper's" in (old / "work/experiments/grid/results.md").read_text()
    with (old / "work/experiments/grid/results.csv").open() as table:
        assert {row["row"]: row["objective"] for row in csv.DictReader(table)} == {
            "as it is": "filtered",
            "literal": "literal",
        }

    modsed("finetune", "--name", wanted.runs[0].folder.name, "--force")  # from the user's shorter pretraining
    assert [each.finished for each in planned(ROWS).runs] == [False, True]


def test_a_plain_vae_of_the_first_release_is_kept_but_not_used_by_grids(old, monkeypatch):
    rows, identity_of = '[[rows]]\nname = "a"\nfinetune = { init = "vae", fc = [1] }\n', pretrain.identity_of
    with monkeypatch.context() as patch:
        patch.setattr(pretrain, "identity_of", lambda *given: identity_of(*given[:3], True))
        modsed("pretrain", "--fc", "1", "--prior", "standard")
    said = modsed("pretrain", "--fc", "1", "--prior", "standard").err
    assert "already finished" in said and "untrained" in said
    assert not planned(rows).encoders[0].finished
    modsed("pretrain", "--fc", "1", "--prior", "standard", "--force")
    assert planned(rows).encoders[0].finished


@pytest.mark.parametrize("name", sorted(path.stem for path in grid.SHIPPED.glob("*.toml")))
def test_the_project_files_method_does_not_reach_a_shipped_grid(old, name):
    def settings():
        chosen = grid.read_grid(name)
        return [chosen.project_for(row, Project.open(old)).settings for row in chosen.rows]

    edit(old / "modsed.toml", "hop_length = 512", "hop_length = 256")
    plain = settings()
    method = 'recipe = "auto"\ninit = "random"\nlags = [1]\npcen = true\nembeddings = "x"\nbatch_unlabeled = 0'
    edit(old / "modsed.toml", "learning_rate = 0.01", method + '\n[postprocess]\nmethod = "boxes"\nmedian_frames = 3')
    edit(old / "modsed.toml", "decoder_width = 4", "decoder_width = 4\nfc = [5]\nkl_weight = 3")
    assert settings() == plain
    assert {(each.finetune.head, each.finetune.steps) for each in plain} == {("frames", 4)}


def test_table1_is_the_papers_and_a_grid_of_ones_own_follows_the_project(old):
    edit(old / "modsed.toml", "learning_rate = 0.01", 'recipe = "auto"')
    edit(old / "modsed.toml", "hop_length = 512", "hop_length = 256")
    modsed("features")
    firsts = [runs[0] for runs in planned("table1").runs_by_row]
    assert [(run.project.settings.finetune.model, run.folder.name[:3], run.objective) for run in firsts] == [
        ("baseline", "bas", None),
        ("multi-crnn", "ran", None),
        ("multi-crnn", "vae", None),
        ("multi-crnn", "mod", "literal"),
    ]
    (run,) = planned('[[rows]]\nname = "a"\n').runs
    assert run.project.settings == configured(Project.open(old)).settings


def test_workers_save_when_a_grid_is_stopped(old, monkeypatch):
    """Without any signal from the grid's process, which on Windows would kill them."""
    (training,) = planned('[[rows]]\nname = "a"\nfinetune = { fc = [1], steps = 100000, validations = 20000 }\n').runs

    def interrupt_once_training(_):
        if (training.folder / "state.safetensors").exists():
            raise KeyboardInterrupt

    sleep = workers.time.sleep
    monkeypatch.setattr(workers.time, "sleep", lambda seconds: interrupt_once_training(sleep(seconds)))
    monkeypatch.setattr("subprocess.Popen.terminate", workers.subprocess.Popen.kill)
    with pytest.raises(KeyboardInterrupt):
        workers.run_all("runs", [training], [workers.Slot("cpu", 1)], old / "logs", plain=False)
    assert "Stopped and saved" in next((old / "logs").iterdir()).read_text()


def test_a_copied_project_hashes_each_recording_once(old, tmp_path_factory, monkeypatch):
    copy, hashed, file_hash = tmp_path_factory.mktemp("elsewhere") / "copy", [], hash_file
    shutil.copytree(old, copy)
    monkeypatch.setattr(hashes, "hash_file", lambda path: hashed.append(path.name) or file_hash(path))
    for command in (["features"], ["features"], ["pretrain", "--fc", "1"]):
        modsed(*command, "--project", copy)
    assert sorted(hashed) == ["strong_0.wav", "strong_1.wav", "strong_2.wav", "t.wav"]
    changed = copy / "strong" / "strong_0.wav"
    before = changed.stat()
    write_wave(changed, tones([], 2, seed=9))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    again = modsed("features", "--project", copy)
    assert changed.stat().st_size == before.st_size and "1 computed" in again.out and "have changed" in again.err


def test_audio_on_another_drive(old, monkeypatch):
    def across_drives(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    shutil.rmtree(old / "work" / "features")
    monkeypatch.setattr("os.path.relpath", across_drives)
    assert "4 computed" in modsed("features").out and "0 computed" in modsed("features").out


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_a_loaded_state_does_not_hold_its_file(old):
    path = old / "work" / "runs" / "stopped" / "state.safetensors"
    _, tensors = checkpoints.load(path, "training-state")
    assert tensors and str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_features_are_freed_with_their_task(old, stage):
    corpus = Corpus.open(Project.open(old).overridden({stage: {"fc": [1]}}))
    job = Job(old, "", Identity("", ""), 0, JobOptions(Runtime.best()))
    cost.untrained_task(corpus, stage, job)  # torch's first imports keep the frames that called them
    gc.disable()
    try:
        task = cost.untrained_task(corpus, stage, job)
        table = weakref.ref(task.reader.features["mels"].table)
        del task
        assert table() is None
    finally:
        gc.enable()
