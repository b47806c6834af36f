"""What `score` and `report` lead with, and what they warn of."""

import re
from pathlib import Path

from helpers import append, edit, modsed


def test_recall_and_false_alarms_lead_and_dcase_is_for_the_papers_recipes_or_on_request(project):
    assert "PSDS1" in modsed("score").out
    modsed("finetune", "--recipe", "auto", "--name", "auto", status=None)
    shown = modsed("score", "--run", "auto").out
    assert re.search(r"^ +recall +false alarms an hour ", shown, re.MULTILINE) and "PSDS" not in shown
    assert re.search(r"^hum +[\d.]+ \([\d.]+-[\d.]+\) +\d+ \(\d+-\d+\)", shown, re.MULTILINE)
    assert "PSDS1" in modsed("score", "--run", "auto", "--dcase").out
    assert {"psds1", "false_alarms_per_hour"} <= modsed("score", "--run", "auto", "--json").json.keys()
    page = Path(modsed("report", "--run", "auto").out.strip()).read_text()
    assert "false alarms an hour" in page and "too little other sound" in page and "PSDS" not in page


def test_a_changed_test_split_is_pointed_out_once(project):
    assert all("do not compare" not in modsed("score").err for _ in range(2))
    append(project / "test.tsv", "test_0.wav\t1.9\t1.95\thum\n")
    assert "do not compare" in modsed("score").err and "do not compare" not in modsed("score").err


def test_groups_that_are_trained_and_scored_on_are_named(project):
    assert "form groups" not in modsed("score").err
    edit(project / "modsed.toml", 'preset = "small"', "preset = \"small\"\ngroup = '_(1)\\.wav'")
    assert "and 1 are both trained and scored on" in modsed("score").err
