from pathlib import Path
from typing import Annotated

from typer import Argument

from modsed_cli.cli import detect, features, finetune, pretrain, report, ripple_probe, score
from modsed_cli.cli.options import Device


def demo(
    folder: Annotated[Path, Argument(help="A new folder for the demo's project.")] = Path("demo"), device: Device = None
) -> None:
    """Generate sounds and run every stage on them, in a few minutes."""
    from modsed_cli.project_setup.demo import make_demo_project
    from modsed_cli.runtime.devices import choose_device

    def announce(command: str) -> None:
        print(f"\n$ modsed {command}", flush=True)

    choose_device(device)  # a wrong name is refused before anything is made
    make_demo_project(folder)
    announce("features")
    features.features(project=folder)
    announce("pretrain --fc 0.8,2.4,4")
    pretrain.pretrain(fc="0.8,2.4,4", project=folder, device=device)
    announce("ripple-probe")
    ripple_probe.ripple_probe(project=folder, device=device)
    announce("finetune --lags 8,4,2")
    finetune.finetune(lags="8,4,2", project=folder, device=device)
    announce("detect audio/test/test_00000.wav")
    detect.detect([folder / "audio" / "test" / "test_00000.wav"], project=folder, device=device)
    announce("report")
    report.report(project=folder, device=device)
    announce("score")
    score.score(project=folder, device=device)
