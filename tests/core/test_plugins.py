"""Users' own parts, through `--plugin` and entry points."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import RATE, ROOT, append, edit, modsed, spawn, tones, weights, write_wave

import modsed_cli
from modsed_cli.inference import workers

EXAMPLE = "--plugin", "plugin.py", "--model", "example"
LINEAR_HEAD, MILLIS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture
def example(project):
    edit(project / "modsed.toml", "[model]", "[model]\nresidual_channels = [4, 4, 4, 4]\npyramid_widths = [4, 4, 4]")
    return Path(shutil.copy(ROOT / "examples" / "plugin.py", project))


def finetuned(*flags):
    return Path(modsed("finetune", *flags).out.strip())


def test_the_example_adds_a_branch_a_loss_term_and_a_metric(example):
    run = finetuned(*EXAMPLE, "--steps", 60, "--set", "plugins.flux.width=5", "--set", "finetune.learning_rate=0.02")
    assert weights(run)["weights.branches.2.project.weight"].shape == (5, 24)
    assert json.loads((run / "history.json").read_text())["curves"]["train/steadiness"][0][1] > 0
    scores = modsed("score", "--json", "--plugin", example).json
    assert scores["count_ratio"] == scores["detected_events"] / scores["true_events"] > 0
    assert "count ratio" in modsed("score", "--plugin", example).out
    assert "count ratio" in Path(modsed("report", "--plugin", example).out.strip()).read_text()
    assert "count_ratio" not in modsed("score", "--json", "--run", "good").json


def test_a_plugins_settings_and_source_are_part_of_a_runs_identity(example):
    first = finetuned(*EXAMPLE)
    shutil.copy(example, "renamed.py")
    assert finetuned("--plugin", "renamed.py", "--model", "example", "--set", "plugins.flux.width=8") == first
    assert finetuned(*EXAMPLE, "--set", "plugins.steadiness.weight=0.2") != first
    edit(example, ".relu()", ".abs()")
    assert finetuned(*EXAMPLE) != first
    assert "plugin.py has changed since" in modsed("detect", "test", "--run", first, "--plugin", example).err


def test_a_stored_run_only_names_its_plugin(example):
    run = finetuned(*EXAMPLE)
    append(example, "\nopen('ran', 'w').close()\n")
    for command in (["detect", "test"], ["score"], ["export"], ["ripple-probe"]):
        assert "needs the model 'example' from the plug-in plugin.py" in modsed(*command, status=1).err
    edit(Path("modsed.toml"), "[finetune]", '[finetune]\nmodel = "example"')
    assert "no model 'example'" in modsed("finetune", status=2).err
    assert not Path("ran").exists()
    assert modsed_cli.load(run, plugin=example).scores(tones([], 2), RATE).values.shape[1] == 2
    assert Path("ran").exists()


def test_worker_processes_get_the_plugin(example, monkeypatch):
    finetuned(*EXAMPLE)
    run = modsed_cli.load(plugin=example)
    alone = modsed_cli.detect("test", run, threshold=0.01).text
    monkeypatch.setattr(workers, "TIMING_SECONDS", 1e-9)
    monkeypatch.setattr(workers, "WORTHWHILE_SECONDS", 0)
    assert modsed_cli.detect("test", run, threshold=0.01, workers=2).text == alone
    Path("grid.toml").write_text(
        'seeds = [0]\nmetrics = ["count_ratio"]\n[[rows]]\nname = "a"\nfinetune = { model = "example" }\n'
        "plugins = { flux = { width = 3 } }"
    )
    assert "count ratio" in modsed("experiment", "grid.toml", "--plugin", example).out
    (trained,) = Path("work/runs").glob("example-*-seed0")
    assert weights(trained)["weights.branches.2.project.weight"].shape == (3, 24)


def test_the_manuals_head_trains_with_a_loss_term_of_the_settings(example):
    Path("head.py").write_text(LINEAR_HEAD)
    run = finetuned(
        "--plugin", "head.py", "--plugin", example, "--head", "linear", "--set", 'finetune.losses=["steadiness"]'
    )
    assert "weights.head.scores.weight" in weights(run) and "weights.head.attention.weight" not in weights(run)
    assert "train/steadiness" in json.loads((run / "history.json").read_text())["curves"]
    modsed("score", "--plugin", "head.py")  # which needs no loss term


def test_the_manuals_label_format_as_a_file_and_as_an_installed_package(here):
    write_wave(here / "field" / "a.wav", tones([], 2))
    (here / "field" / "a.millis").write_text("owl 250 1500\n")
    (here / "millis.py").write_text(MILLIS)
    expected = "a.wav\t0.250\t1.500\towl\n"
    assert modsed("labels", "field", "--plugin", "millis.py").out.endswith(expected)
    assert "holds no labels" in modsed("labels", "field", status=1).err

    about = here / "site" / "millis-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: millis\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[modsed.plugins]\nmillis = millis\n")
    (here / "millis.py").rename(here / "site" / "millis.py")
    assert spawn("labels", "field", env=os.environ | {"PYTHONPATH": "site"}).communicate()[0].endswith(expected)


@pytest.mark.parametrize(
    ("code", "flags", "status", "message"),
    [
        ("x = (", "", 1, "failed to load: SyntaxError"),
        ("\nimport no_such_module", "", 1, "bad.py, line 3"),
        ("LOSSES.add('tcl', print)", "", 1, "loss term 'tcl' already, from modsed"),
        ("LOSSES.add('a', lambda step: step.prediction.frames)", 'finetune.losses=["a"]', 1, "tensor with no axes"),
        ("", 'finetune.losses=["tlc"]', 2, "nearest known one is 'tcl'"),
        ("", "plugins.flux.width=wide", 2, "plugins.flux: width: Input should be a valid integer"),
        ("", "plugins.flux.widht=3", 2, "plugins.flux.widht would have no effect"),
    ],
)
def test_mistakes_get_a_message(example, code, flags, status, message):
    Path("bad.py").write_text(f"from modsed_cli.plugins import LOSSES\n{code}")
    settings = ["--set", flags] if flags else []
    assert message in modsed("finetune", *EXAMPLE, "--plugin", "bad.py", *settings, status=status).err
