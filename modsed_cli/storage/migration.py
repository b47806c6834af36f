"""Reads what earlier releases stored."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from modsed_cli.config.settings import Settings
from modsed_cli.core.hashes import hash_file
from modsed_cli.storage.append_log import AppendLog

T = TypeVar("T")
DETECTOR = r"^((?:weights|best|(?:task|adam)\.(?:student|teacher))\.)"  # in a model, and in a training's state
DETECT_JOURNAL = ".modsed-detect.jsonl"
# The length and sizes of the recipe `auto` in modsed 0.2.
RELEASED_GROWTH = 7
RELEASED_SIZES = {"residual_channels": [16, 48, 64, 96], "pyramid_widths": [32, 64, 192]}
BESIDE_A_MODEL = ("report.html", "model.onnx")


def renamed_from_version_1(tensors: dict[str, T]) -> dict[str, T]:
    """Returns version 1's tensors under version 2's names, which divide a detector into branches, a join and a head."""
    stacks = {match[2] for name in tensors if (match := re.match(DETECTOR + r"branches\.(\d+)", name))}
    moves = {
        r"branches\.(\d+)\.": r"branches.\2.cnn.",
        r"encoders\.": "branches.0.members.",
        r"embedding\.": f"branches.{len(stacks) or 1}.project.",
        r"join\.": "join.layers.",
        r"(hidden|scores|attention)\.": r"head.\2.",
    }

    def renamed(name: str) -> str:
        old = next((old for old in moves if re.match(DETECTOR + old, name)), None)
        return re.sub(DETECTOR + old, r"\1" + moves[old], name) if old else name

    return {renamed(name): tensor for name, tensor in tensors.items()}


def current_record(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a training's record with the key `merits` of earlier releases renamed to `validation_scores`."""
    return {"validation_scores" if name == "merits" else name: value for name, value in record.items()}


class _DetectJournal(AppendLog):
    """An earlier release's list of the label files that `detect` wrote, kept at the top of an --out folder."""

    VERSION = None

    def clear(self) -> None:
        self.written: set[tuple[str, int]] = set()
        self.plots: set[str] = set()

    def take(self, line: dict[str, Any], place: int) -> None:
        if name := line.get("file"):
            self.written.add((name, line["fingerprint"]))
            self.plots.add(name.replace(".Table.1.selections", "").rpartition(".")[0] + ".png")


_journal = lru_cache(maxsize=64)(_DetectJournal)


def _journals(path: Path) -> list[tuple[_DetectJournal, str]]:
    """Returns the journals in the folders above a file, each with the file's path relative to that folder."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    found = [_journal(folder / DETECT_JOURNAL) for folder in path.parents if os.path.exists(folder / DETECT_JOURNAL)]  # noqa: PTH110
    for journal in found:
        journal.refresh()
    return [(journal, path.relative_to(journal.path.parent).as_posix()) for journal in found]


def is_unrecorded_detection(path: Path) -> bool:
    """Whether a file holds unedited detections that an earlier release wrote."""
    return any((name, hash_file(path)) in journal.written for journal, name in _journals(path))


def _is_plot(path: Path) -> bool:
    """Whether a file is an unedited plot from an earlier release.

    A plot was drawn before its recording entered the journal, so one that is newer than the journal has been edited.
    """
    drawn = path.stat().st_mtime
    return any(name in journal.plots and drawn <= journal.path.stat().st_mtime for journal, name in _journals(path))


def _belongs_to_a_run(path: Path) -> bool:
    path = path.resolve()
    for run in path.parents:
        if run.parts[-3:-1] in (("work", "runs"), ("work", "ensembles")) and (run.parents[2] / "modsed.toml").exists():
            return path.name in BESIDE_A_MODEL or (path.parent != run and path.suffix in (".tsv", ".json", ".png"))
    return False


def is_in_work(path: Path) -> bool:
    """Whether a path is that of a project's figure or table, which earlier releases wrote without a record."""
    parts = path.resolve().parts
    return parts[-2:] == ("work", "modulation-spectrum.png") or any(
        pair in (("work", "ripple-probe"), ("work", "experiments")) for pair in (parts[-3:-1], parts[-4:-2])
    )


def is_unrecorded_output(path: Path, detection: bool) -> bool:
    """Whether an earlier release wrote this file. A run's files do not count if a `detection` is to replace them."""
    in_a_project = _belongs_to_a_run(path) or is_in_work(path)
    return is_unrecorded_detection(path) or _is_plot(path) or (not detection and in_a_project)


def released_settings(settings: Settings) -> Settings:
    """Returns the settings as modsed 0.2 had them for the same command. It lacked three keys."""
    return settings.model_copy(
        update={"finetune": settings.finetune.model_copy(update={"distractors": 0, "members": 1, "variation": 1})}
    )
