"""Time and peak memory of the commands as their input grows.

python benchmarks/scale.py [clips] [hours] [classes]
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from processes import modsed
from workloads import RATE, scored_clips, write_clips

from modsed_cli.analysis.scoring import write_score_files

CAP_BYTES = 8 * 10**9


def measure(title, *arguments, **options):
    with tempfile.TemporaryFile("w+") as errors:
        _, cost = modsed(None, *arguments, check=False, stderr=errors, **options)
        errors.seek(0)
        said = errors.read()
    if cost["status"] and "learned nothing" not in said:  # as is right for noise with random labels
        sys.exit(said)
    print(f"{title}: {cost['seconds']:.1f} s, {cost['gb']:.2f} GB", flush=True)


def clips(folder):
    for count in (800, 8000):
        (folder / str(count)).mkdir()
        write_clips(folder / str(count), count)
        project = ["--project", folder / str(count) / "small", "--memory", 1.5]
        measure(f"features, {count} clips", "features", *project)
        epoch = ["--model", "baseline", "--set", "finetune.epochs=1", "--set", "finetune.validations=1"]
        measure(f"an epoch, {count} clips", "finetune", *epoch, *project, "--name", "epoch")
        print(
            (folder / str(count) / "small/work/runs/epoch/history.json").read_text().rpartition('"seconds": ')[2][:-1]
        )


def hours(folder):
    write_clips(folder, 40)
    project = ["--project", folder / "small"]
    measure("features", "features", *project)
    measure("finetune", "finetune", "--init", "random", "--steps", 1, "--name", "brief", *project)
    minute = np.random.default_rng(0).normal(0, 0.1, 60 * RATE)
    for minutes in (10, 600):
        with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        measure(f"detect, {minutes} minutes", "detect", folder / "long.wav", "--run", "brief", *project)


def classes(folder):
    labels = [f"class{number}" for number in range(400)]
    write_score_files(folder, list(scored_clips(2000, labels, 10**6)), labels)
    measure(
        "score, 400 classes and 2,000 clips, capped at 8 GB",
        *["score", "--scores", folder / "scores", "--ground-truth", folder / "ground_truth.tsv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    )


if __name__ == "__main__":
    for case in (clips, hours, classes):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                case(Path(scratch))
