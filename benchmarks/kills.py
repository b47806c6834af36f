"""Kills each long command at random moments until it finishes, and compares the result with an undisturbed one.

    python benchmarks/kills.py [KILLS_PER_COMMAND]

Commands are forked from this process, so that the kills fall in their work and not in their imports.
"""

import importlib
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from workloads import write_clips

from modsed_cli.cli import main
from modsed_cli.config.project import Project
from modsed_cli.data.logmel import LogMel
from modsed_cli.data.store import FeatureStore
from modsed_cli.storage import checkpoints

for module in ("modsed_cli.training.finetune", "modsed_cli.surveys.detection", "torch._dynamo"):
    importlib.import_module(module)

COMMANDS = {
    "features": "features",
    "encoders": "pretrain --fc 0.8,4 --steps 30",
    "runs": "finetune --fc 0.8,4 --lags 8,2 --recipe best --steps 20 --name a --set finetune.validations=10",
    "found": "detect ../unlabeled --format raven --out work/found --threshold 0.1",
}
KINDS = {"encoders": "encoder", "runs": "detector"}
SMALLER = "[model]\nclip_seconds = 2\n"


def run(command, deadline=float("inf")):
    """Whether the command had to be killed."""
    if not (child := os.fork()):
        for stream in (1, 2):
            os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        try:
            main(command.split())
        except SystemExit as ended:
            os._exit(ended.code)
        finally:
            os._exit(3)
    began = time.monotonic()
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() - began > deadline:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.001)
    if ended[1] and not os.WIFSIGNALED(ended[1]):
        sys.exit(f"`{command}` failed:\n{Path('log').read_text()[-2000:]}")
    return os.WIFSIGNALED(ended[1])


def contents(stage):
    """Opens everything that passes for finished. Reading a checkpoint or a shard verifies its checksums."""
    folder = Path("work") / stage
    if stage == "features":
        store = FeatureStore(folder, LogMel(Project.open(Path()).settings.features).identity)
        return {entry.source: store.read(entry).tobytes() for entry in store.entries}
    if stage == "found":
        return {path.name: path.read_text() for path in folder.glob("*.txt")}
    for state in folder.glob("*/state.safetensors"):
        checkpoints.load(state, "training-state")
    models = {path.parent.name: checkpoints.load(path, KINDS[stage]) for path in folder.glob("*/model.safetensors")}
    return {
        name: (header, {key: t.numpy().tobytes() for key, t in tensors.items()})
        for name, (header, tensors) in models.items()
    }


def torture(stage, command, wanted):
    began = time.monotonic()
    run(command)
    seconds, expected, kills, rounds = time.monotonic() - began, contents(stage), 0, 0
    while kills < wanted:
        shutil.rmtree(Path("work") / stage)
        finished = {}
        while run(command, random.uniform(0, 0.8 * seconds)):
            kills += 1
            now = contents(stage)
            assert finished.keys() <= now.keys(), "finished work was lost"
            assert all(expected[name] == content for name, content in now.items()), "unfinished work passes as whole"
            finished = now
        assert expected and contents(stage) == expected, "the result differs from an undisturbed one"
        rounds += 1
    print(
        f"{command.split()[0]}: {kills} kills in {rounds} rounds, each of which ended as the undisturbed one",
        flush=True,
    )


if __name__ == "__main__":
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        write_clips(Path(scratch), 120)
        os.chdir(Path(scratch) / "small")
        Path("modsed.toml").write_text(Path("modsed.toml").read_text() + SMALLER)
        for stage, command in COMMANDS.items():
            torture(stage, command, int(sys.argv[1]) if sys.argv[1:] else 15)
