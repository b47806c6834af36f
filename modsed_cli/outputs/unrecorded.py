"""modsed's own files from before every folder had a record."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from modsed_cli import files
from modsed_cli.outputs.lines import Lines

DETECT_JOURNAL = ".modsed-detect.jsonl"
BESIDE_A_MODEL = ("report.html", "model.onnx")


class _DetectJournal(Lines):
    """It lies at the top of an --out folder, and lists the label files below."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / DETECT_JOURNAL, version=None)
        self.clear()

    def clear(self) -> None:
        self.written: set[tuple[str, int]] = set()
        self.plots: set[str] = set()

    def take(self, line: dict[str, Any]) -> None:
        if name := line.get("file"):
            self.written.add((name, line["fingerprint"]))
            self.plots.add(name.replace(".Table.1.selections", "").rpartition(".")[0] + ".png")


_journal = lru_cache(maxsize=64)(_DetectJournal)


def _journals(path: Path) -> list[tuple[_DetectJournal, str]]:
    """Those above a file, each with the name that it would have for it."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    found = [_journal(folder) for folder in path.parents if os.path.exists(folder / DETECT_JOURNAL)]  # noqa: PTH110
    for journal in found:
        journal.refresh()
    return [(journal, path.relative_to(journal.path.parent).as_posix()) for journal in found]


def is_detection(path: Path) -> bool:
    return any((name, files.fingerprint(path)) in journal.written for journal, name in _journals(path))


def _is_plot(path: Path) -> bool:
    """A plot was drawn before its recording entered the journal, so a later one has been edited."""
    drawn = path.stat().st_mtime
    return any(name in journal.plots and drawn <= journal.path.stat().st_mtime for journal, name in _journals(path))


def _belongs_to_a_run(path: Path) -> bool:
    path = path.resolve()
    for run in path.parents:
        if run.parts[-3:-1] in (("work", "runs"), ("work", "ensembles")) and (run.parents[2] / "modsed.toml").exists():
            return path.name in BESIDE_A_MODEL or (path.parent != run and path.suffix in (".tsv", ".json", ".png"))
    return False


def is_own(path: Path, detection: bool) -> bool:
    """`detection`: whether detections are to take its place."""
    return is_detection(path) or _is_plot(path) or (not detection and _belongs_to_a_run(path))
