"""Commands take turns on the cores."""

import threading
import time

import pytest
import torch
from helpers import modsed, new_project

from modsed_cli.core import machine
from modsed_cli.runtime import turns


def test_turns_never_overlap_and_a_long_job_lets_a_short_one_in(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 0)
    working, seen, began, over = [], [], threading.Event(), threading.Event()

    def job(name, goes_on):
        own = turns.Turns(tmp_path / "cores.lock")
        with own.taken():
            began.set()
            while goes_on():
                with own.taken():
                    working.append(name)
                    time.sleep(0.002)
                    seen.append(tuple(working))
                    working.remove(name)

    long = threading.Thread(target=job, args=("long", lambda: not over.is_set()))
    long.start()
    began.wait()
    job("short", lambda: seen.count(("short",)) < 5 and len(seen) < 500)
    over.set()
    long.join()
    assert set(seen) == {("long",), ("short",)}


def test_a_suspended_command_is_waited_for_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "PATIENCE_SECONDS", 0.02)
    suspended, own = turns.Turns(tmp_path / "cores.lock"), turns.Turns(tmp_path / "cores.lock")
    with suspended.taken(), own.taken():
        assert not own.patient and not own.cores.is_locked
    with own.taken():
        assert own.patient and own.cores.is_locked


@pytest.mark.parametrize("shared_out", [False, True])
def test_a_training_takes_turns_unless_the_cores_are_shared_out(here, monkeypatch, shared_out):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    if not shared_out:
        monkeypatch.delenv("OMP_NUM_THREADS")
    modsed("features", "--project", new_project(here, strong=4))
    modsed("finetune", "--model", "baseline", "--plain")
    assert (machine.state_folder() / "turns").exists() != shared_out
