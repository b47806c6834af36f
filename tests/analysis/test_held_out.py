"""`score` and `report` measure a run on the recordings that its own recipe held out, and agree."""

import re
from pathlib import Path

import pytest
from helpers import edit, modsed, new_project


@pytest.fixture
def unsplit(here):
    """A project with no validation split, whose own recipe holds nothing out."""
    edit(new_project(here, strong=20) / "modsed.toml", "[finetune]", '[finetune]\nrecipe = "auto"')
    modsed("features")
    return here


def test_a_papers_run_is_scored_on_the_tenth_that_it_held_out(unsplit):
    modsed("finetune", "--recipe", "paper", "--model", "baseline")
    scored = modsed("score", "--json")
    assert scored.json["clips"] == 2 and "pretrained on" not in scored.err


def test_encoders_that_had_the_validation_audio_are_named(unsplit):
    modsed("pretrain", "--fc", 1)
    modsed("finetune", "--recipe", "paper")
    scored = modsed("score", "--json")
    assert scored.json["clips"] == 2 and "encoders were pretrained on the audio of its validation" in scored.err


def test_a_run_that_held_nothing_out_is_not_scored_on_another_recipes_tenth(unsplit):
    modsed("finetune", "--name", "all", status=None)
    edit(unsplit / "modsed.toml", '"auto"', '"paper"')
    scored = modsed("score", "--run", "all", "--json")
    assert scored.json["clips"] == 20 and "cross-validated" in scored.err


def test_the_report_has_the_figures_of_score(project):
    modsed("finetune", "--steps", 30, "--set", "finetune.learning_rate=0.01", "--set", "postprocess.median_frames=31")
    figures = []
    for flags in ((), ("--postprocess", "boxes")):
        scores = modsed("score", "--json", *flags).json
        page = Path(modsed("report", *flags).out.strip()).read_text()
        figures.append([f"{scores[key]:.4f}" for key in ("psds1", "psds2", "collar_f1_macro", "intersection_f1_macro")])
        assert "|".join(figures[-1]) in "|".join(re.findall(r"<td[^>]*>([\d.]+)</td>", page))
    assert figures[0] != figures[1]
