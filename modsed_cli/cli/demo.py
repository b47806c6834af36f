"""`modsed demo`, which runs the other commands in turn."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from modsed_cli.api.options import Device, Option, Options
from modsed_cli.cli import projects, scoring, surveys, training
from modsed_cli.cli.flags import Given
from modsed_cli.core.registry import plugins_loaded

RECORDING = "audio/test/test_00000.wav"


@dataclass
class DemoOptions(Options):
    folder: Annotated[Path, Option("A new folder for the demo's project.", is_argument=True)] = Path("demo")
    device: Device = None


def demo(given: Given) -> None:
    """Generate sounds and run the main commands on them, in a few minutes."""
    from modsed_cli.project_setup.demo import make_demo_project
    from modsed_cli.runtime.devices import choose_device

    def announce(command: str) -> None:
        print(f"\n$ modsed {command}", flush=True)

    options = DemoOptions(**given)
    common = {"project": options.folder, "device": options.device}
    choose_device(options.device)  # refuse an unknown device before anything is written
    with plugins_loaded(options.plugin):
        make_demo_project(options.folder)
        announce("features")
        projects.features({"project": options.folder})
        announce("pretrain --fc 0.8,2.4,4")
        training.pretrain(common | {"fc": [0.8, 2.4, 4]})
        announce("ripple-probe")
        training.ripple_probe(common)
        announce("finetune --lags 8,4,2")
        training.finetune(common | {"lags": [8, 4, 2]})
        announce(f"detect {RECORDING}")
        surveys.detect(common | {"audio": [options.folder / RECORDING]})
        announce("report")
        scoring.report(common)
        announce("score")
        scoring.score(common)
