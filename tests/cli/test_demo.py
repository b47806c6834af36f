"""`modsed demo`."""

from helpers import modsed


def test_the_demo_runs_every_stage(here, monkeypatch):
    monkeypatch.setattr("modsed_cli.project_setup.demo.CLIPS", 20)
    monkeypatch.setattr("modsed_cli.project_setup.demo.SETTINGS", {"pretrain": {"steps": 2}, "finetune": {"steps": 2}})
    assert "on 3 clips" in modsed("demo", "new").out
    assert len(list(here.glob("new/work/runs/*/report.html"))) == 1
    assert "not empty" in modsed("demo", ".", status=1).err
