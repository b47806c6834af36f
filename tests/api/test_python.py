"""The public functions, and the examples of docs/python.md."""

import logging
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
import torch
from helpers import ROOT, TINY, modsed, new_project, random_events, tones, write_wave

import modsed_cli


def global_state():
    return {
        "random": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "levels": [logging.getLogger(name).level for name in ("", "modsed", "torch.onnx")],
        "matplotlib": {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"},
    }


def test_the_manuals_examples_run_quietly_and_change_nothing_global(here, monkeypatch, capfd):
    for number in range(10):
        events = random_events(np.random.default_rng(number), 6)
        write_wave(here / "recordings" / f"{number}.wav", tones(events, 6, seed=number))
        (here / "recordings" / f"{number}.txt").write_text("".join("{}\t{}\t{}\n".format(*each) for each in events))
    for hour in (6, 7):
        write_wave(here / "field" / f"20240501_0{hour}0000.wav", tones([(1, 2, "hum")], 4, seed=20 + hour))
    (here / "pond").mkdir()
    (here / "pond" / "modsed.toml").write_text(
        TINY.replace("steps = 4\nval", "steps = 80\nlearning_rate = 0.01\ninit = 'random'\nfc = [1]\nval")
    )
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    printed, retuned, before = [], [], global_state()
    libc = SimpleNamespace(mallopt=lambda *setting: retuned.append(setting))
    monkeypatch.setattr("modsed_cli.core.machine.ctypes", SimpleNamespace(CDLL=lambda _: libc))
    names = {"print": lambda *values: printed.append(values)}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)

    assert tuple(capfd.readouterr()) == ("", "")
    assert global_state() == before and not retuned
    assert any(event.label == "hum" and event.onset < 1.5 < event.offset for event in names["events"])
    spans = [[event[:3] for event in sorted(found)] for found in (names["live"], names["survey"].recordings[0].events)]
    assert spans[0] == spans[1] == [event[:3] for event in names["events"]]
    assert [hour.recorded for hour in names["hours"]] == [4, 4]
    assert sum(hour.counts.total() for hour in names["hours"]) == names["survey"].events
    assert sorted(names["suggested"].tracks.values()) == sorted(Path("field/round1").glob("*.txt")) != []
    assert ("score: 1/1",) in printed and (names["folder"] / "report.html").exists()
    assert names["metrics"].as_json() == modsed("score", "--project", "pond", "--json").json
    assert retuned


def test_a_hook_hears_of_work_deep_inside_a_stage(here):
    new_project(here, strong=3)
    told = []
    assert modsed_cli.features(progress=lambda *step: told.append(step[1:])).computed == 3
    assert told[-1] == (3, 3)
    folders = modsed_cli.pretrain(fc=[2], settings={"pretrain": {"steps": 2}}, progress=lambda *step: told.append(step))
    assert told[-1] == ("modvae-2", 2, 2) and folders == [Path("work/encoders/modvae-2")]


def test_a_message_names_a_keyword_in_python_and_a_flag_on_the_command_line(here):
    modsed_cli.init()
    assert "Pass --force to replace it." in modsed("init", status=1).err
    with pytest.raises(modsed_cli.ModsedError, match="Pass force=True to replace it"):
        modsed_cli.init()


def test_a_message_names_a_function_in_python_and_a_command_on_the_command_line(here):
    modsed_cli.features(new_project(here, strong=3))
    assert (
        "`modsed pretrain --fc 0.8,2 --prior standard`"
        in modsed("finetune", "--init", "vae", "--fc", "0.8,2", status=1).err
    )
    with pytest.raises(modsed_cli.ModsedError, match=re.escape("`pretrain(fc=[0.8, 2.0], prior='standard')`")):
        modsed_cli.finetune(init="vae", fc=[0.8, 2])


@pytest.mark.parametrize(
    ("stage", "keywords", "said"),
    [
        ("detect", {"audio": ".", "threshold": 2}, "`threshold` must be from 0 to 1"),
        ("detect", {"audio": ".", "format": "xml"}, "`format` takes one of"),
        ("summary", {"detections": ".", "by": "week"}, "`by` takes one of"),
        ("finetune", {"step": 3}, "nearest known one is 'steps'"),
        ("finetune", {"settings": {"steps": 3}}, "Settings are dicts under"),
    ],
)
def test_wrong_keywords_are_named(here, stage, keywords, said):
    modsed_cli.init()
    with pytest.raises(modsed_cli.ModsedError, match=said):
        getattr(modsed_cli, stage)(**keywords)


def test_every_public_name_is_callable_and_in_the_manual():
    manual = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in modsed_cli.__all__ if not (callable(getattr(modsed_cli, name)) and name in manual)] == []


def test_importing_loads_no_heavy_library():
    code = "import sys, modsed_cli; assert not {'torch', 'numpy', 'matplotlib', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
