"""Whole commands with the default detector, each on one core, for the rows of speed.py that time it."""

import os
import shutil
from functools import cached_property

import numpy as np
import soundfile
from processes import ONE_CORE, modsed

import modsed_cli

RATE, LONG_SECONDS = 44_100, 1800
# Earlier versions take bfloat16 wherever the processor has it, even if torch is held to AVX2.
WITHOUT_BF16 = "import torch; torch.cpu.get_capabilities = dict"


def write_calls(folder, classes=24):
    """Chirps in noise, as train/ and test/ with Audacity tracks. They stand in where no recordings are given."""
    random, time = np.random.default_rng(0), np.arange(RATE // 10) / RATE
    for part, clips in (("train", 100), ("test", 30)):
        (folder / part).mkdir(parents=True)
        for number in range(clips):
            wave, kind, track = random.normal(0, 0.02, 5 * RATE), number % classes, ""
            for onset in np.arange(0, 4.5, 0.9) + random.uniform(0, 0.6, 5):
                phase = (1500 + 1500 * (kind // 2)) * time + (-1) ** kind * 4000 * time**2
                wave[int(onset * RATE) :][: len(time)] += 0.1 * np.sin(2 * np.pi * phase) * np.hanning(len(time))
                track += f"{onset:.3f}\t{onset + 0.1:.3f}\tcall{kind}\n"
            soundfile.write(folder / part / f"{number}.flac", wave, RATE)
            (folder / part / f"{number}.txt").write_text(track)
    return folder


class Side:
    """One version or path of modsed, with its own project. Each method returns what a row compares."""

    def __init__(self, folder, recordings, checkout=None, flags=()):
        self.folder, self._recordings, self.flags = folder, recordings, flags
        self.environment = os.environ | ONE_CORE | {"CUDA_VISIBLE_DEVICES": ""}
        if checkout:
            self.environment["PYTHONPATH"] = str(checkout)

    def modsed(self, *arguments):
        flags = self.flags if arguments[0] in ("finetune", "detect") else ()
        first = WITHOUT_BF16 if arguments[0] == "finetune" and "ATEN_CPU_CAPABILITY" in self.environment else ""
        out, cost = modsed(self.folder, *arguments, *flags, first=first, env=self.environment)
        return out, {"seconds": cost["core_seconds"], "gb": cost["gb"]}

    @cached_property
    def recordings(self):
        return self._recordings or write_calls(self.folder / "calls")

    @cached_property
    def _training(self):
        self.folder.mkdir(exist_ok=True)
        self.modsed("init", "--from", self.recordings / "train")
        self.modsed("features")
        return self.modsed("finetune")[1]

    def finetune(self):
        cost, found = self._training, self.folder / "found.tsv"
        found.write_text(self.modsed("detect", self.recordings / "test")[0])
        f1 = modsed_cli.score_detections(found, self.recordings / "test").metrics.overall["event_f1_micro"]
        return cost | {"note": f", event F1 {f1:.3f}"}

    def _detect(self, seconds):
        """The median of three, on the training audio joined to this length."""
        self._training  # noqa: B018
        files = sorted(self.recordings.glob("train/*.flac"))
        rate, path = soundfile.info(files[0]).samplerate, self.folder / f"{seconds}.wav"
        with soundfile.SoundFile(path, "w", rate, 1) as joined:
            while left := seconds * rate - joined.frames:
                joined.write(soundfile.read(files[0], left, dtype="int16")[0])
                files = files[1:] + files[:1]
        return sorted((self.modsed("detect", path)[1] for _ in range(3)), key=lambda cost: cost["seconds"])[1]

    def other_commands(self):
        """The core-seconds of every other command, on the project or on its recordings."""
        self._training  # noqa: B018
        lines, test, train = [], self.recordings / "test", self.recordings / "train"
        self.modsed("detect", train, "--out", "all.csv")
        shutil.copytree(test, self.folder / "unlabelled", ignore=shutil.ignore_patterns("*.txt"))
        for command in [
            ["--help"],
            ["labels", train],
            ["init", "--from", train, "--project", "anew"],
            ["features", "--project", "anew"],
            ["modulation-spectrum"],
            ["finetune", "--dry-run", "--seed", 1],
            ["runs"],
            ["score"],
            ["report"],
            ["summary", "all.csv", "--by", "file"],
            ["review", "all.csv", "--sample", 20, "--out", "sheet.csv"],
            ["suggest", "unlabelled", "--out", "tracks"],
            ["embed", test, "--out", "latents.h5"],
            ["export"],
        ]:
            cost = self.modsed(*command)[1]
            lines.append(f"\n  {command[0]}: {cost['seconds']:.1f} s, {cost['gb']:.1f} GB")
        return "".join(lines)

    def clip(self):
        return self._detect(5)

    def field(self):
        cost = self._detect(LONG_SECONDS)
        seconds = cost["seconds"] - self.clip()["seconds"]
        return cost | {"seconds": seconds, "note": f", {LONG_SECONDS / seconds:.0f} times real time"}
