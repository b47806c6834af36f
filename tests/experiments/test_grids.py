import csv
import statistics

import numpy as np
import pytest
from helpers import modsed, new_project

from modsed_cli.config.project import Project
from modsed_cli.core.errors import ModsedError
from modsed_cli.experiments import grid, workers
from modsed_cli.experiments.plan import plan
from modsed_cli.experiments.results import RowResult, difference_interval, summary_rows
from modsed_cli.reporting import tables

GRID = """
seeds = [0, 1]
metrics = ["segment_f1_best_macro", "collar_f1_micro", "onset_error_ms"]

[[rows]]
name = "=first"
finetune = { fc = [0.8, 1.6] }
paper = { segment_f1_best_macro = 0.375 }

[[rows]]
name = "50% & averaged"
finetune = { fc = [0.8, 1.6] }
ensemble = true
"""


def test_an_experiment_trains_only_what_is_missing_and_tabulates(project):
    (project / "mine.toml").write_text(GRID)
    before = sorted(project.glob("work/*/*"))
    assert "3 training(s) to do" in modsed("experiment", "mine.toml", "--dry-run").out
    assert sorted(project.glob("work/*/*")) == before
    assert "0.375" in modsed("experiment", "mine.toml").out
    assert "0 training(s) to do" in modsed("experiment", "mine.toml", "--dry-run").out
    folder, runs = project / "work" / "experiments" / "mine", sorted(project.glob("work/runs/*seed*"))
    first, _, _, averaged, _, _ = csv.DictReader((folder / "results.csv").read_text().splitlines())

    def scored(*runs):
        return modsed("score", "--json", *(f"--run={run}" for run in runs)).json["segment_f1_best_macro"]

    singles = [scored(run) for run in runs]
    assert (first["row"], len(runs)) == ("'=first", 2)
    assert (float(first["mean"]), float(first["deviation"])) == pytest.approx(
        (statistics.mean(singles), statistics.stdev(singles))
    )
    assert float(averaged["mean"]) == pytest.approx(scored(*runs))
    assert r"50\% \& averaged" in (folder / "results.tex").read_text() and (folder / "by-class.png").exists()


@pytest.mark.parametrize(
    ("name", "encoders", "runs"),
    [
        ("table1", 6, 20),
        ("table2", 3, 30),
        ("table3", 4, 45),
        ("table4", 3, 15),
        ("figure4", 3, 15),
        ("cutoffs", 9, 45),
        ("strf-table1", 0, 18),
        ("recipes", 6, 18),
    ],
)
def test_shipped_grids(here, name, encoders, runs):
    new_project(here)
    planned = plan(Project.open(here), grid.read_grid(name), None)
    assert (len(planned.encoders), len(planned.runs)) == (encoders, runs)


def test_grids_share_equal_runs(here):
    new_project(here)
    one, two = (plan(Project.open(here), grid.read_grid(name), None).runs_by_row for name in ("table1", "table2"))
    assert [each.folder for each in one[-1]] == [each.folder for each in two[0]]


def test_a_plain_experiment_trains_on_the_plain_path(project, monkeypatch):
    monkeypatch.setenv("MODSED_FAST_PATH_FAULT", "it was taken")
    (project / "one.toml").write_text('seeds = [0]\n[[rows]]\nname = "a"\nfinetune = { model = "baseline" }\n')
    for steps, flags in [(2, ["--plain"]), (3, [])]:
        modsed("experiment", "one.toml", "--steps", steps, *flags)
        logs = [path.read_text() for path in project.glob("work/experiments/one/logs/*")]
        assert logs and any("it was taken" in " ".join(each.split()) for each in logs) != bool(flags)


def test_a_wrong_row_is_named_before_anything_trains(project):
    (project / "bad.toml").write_text('[[rows]]\nname = "odd"\nfinetune = { lags = [1] }\n')
    assert "Row 'odd'" in modsed("experiment", "bad.toml", status=1).err


THREE_GPUS = """
import torch

def ones(size, device, ones=torch.ones):
    if device.index == 1:
        raise RuntimeError("it is broken")
    return ones(size)

torch.cuda.is_available, torch.cuda.device_count, torch.ones = lambda: True, lambda: 3, ones
"""


def test_each_gpu_that_works_gets_a_slot_and_is_not_touched_by_the_parent(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(THREE_GPUS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.delattr("modsed_cli.runtime.devices._run_a_kernel")
    assert [slot.device for slot in workers.worker_slots(None, None)] == ["cuda:0", "cuda:2"]
    assert [slot.device for slot in workers.worker_slots(2, "cuda:2")] == ["cuda:2", "cuda:2"]
    assert {slot.device for slot in workers.worker_slots(None, "cpu")} == {"cpu"}


@pytest.mark.parametrize(("seeds", "deviation"), [(3, 1), (3, 5), (8, 0.2)])
def test_the_interval_covers_the_true_difference(seeds, deviation):
    random = np.random.default_rng(0)
    intervals = [difference_interval(random.normal(0, 1, 3), random.normal(1, deviation, seeds)) for _ in range(500)]
    assert 0.92 < np.mean([low < 1 < high for low, high in intervals]) < 0.98


def test_grids_take_the_metrics_of_score_and_name_a_wrong_one(here):
    rows = '[[rows]]\nname = "a"\n'
    (here / "good.toml").write_text('metrics = ["collar_f1_micro", "sequence_error"]\n' + rows)
    assert grid.read_grid("good.toml").metrics == ("collar_f1_micro", "sequence_error")
    (here / "bad.toml").write_text('metrics = ["event_f1_mikro"]\n' + rows)
    with pytest.raises(ModsedError, match="nearest known one is 'event_f1_micro'"):
        grid.read_grid("bad.toml")


def test_seeds_that_lack_a_figure_are_not_averaged_in():
    values = {"all": [1.0, 3.0], "one": [5.0], "none": []}
    results = [RowResult(grid.GridRow(name=name), 2, {"onset_error_ms": each}, {}) for name, each in values.items()]
    assert [row[2:] for row in summary_rows(results)[1:]] == [
        ["2.000 ± 1.414", ""],
        ["5.000 (n = 1)", "+3.000"],
        ["-", ""],
    ]


def test_cells_stay_text_in_markdown_and_latex():
    rows = [["a|b", "n"], ["<i>*x*", "007"], ["[5%_&", "1.50 ± 0"]]
    heading, _, first, _ = tables.markdown(rows).replace(" ", "").splitlines()
    assert (heading, first) == (r"|a\|b|n|", r"|\<i\>\*x\*|007|")
    lines = tables.latex(rows).replace(" ", "").splitlines()
    assert lines[0] == r"\begin{tabular}{lr}" and lines[5] == r"{[}5\%\_\&&1.50$\pm$0\\"
