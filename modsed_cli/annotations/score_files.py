"""Reads and writes DCASE score files: for each clip, a TSV of onset, offset and a column for each class."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.cells import clean, to_number, unit_of
from modsed_cli.annotations.tables import read_limited, read_table
from modsed_cli.annotations.writers import tsv_text
from modsed_cli.config import limits
from modsed_cli.core.errors import ModsedError


class ScoreFile(NamedTuple):
    classes: list[str]
    edges: np.ndarray
    scores: np.ndarray


def score_text(classes: Sequence[str], edges: np.ndarray, blocks: Iterable[np.ndarray]) -> Iterator[str]:
    """Yields a score file's text, block by block. Scores get nine digits, which keep every float32 exact."""
    yield tsv_text([["onset", "offset", *classes]])
    line, start = "\t".join(["%.6f"] * 2 + ["%.9g"] * len(classes)) + "\n", 0
    for block in blocks:
        rows = np.column_stack([edges[start : start + len(block)], edges[start + 1 : start + 1 + len(block)], block])
        yield "".join(line % tuple(row) for row in rows.tolist())
        start += len(block)


def _read_clean(path: Path) -> tuple[list[str], np.ndarray] | None:
    """Returns the classes and rows of a clean TSV file quickly, or None for any other file."""
    first, *lines = read_limited(path).strip().split("\n")
    header = [clean(cell) for cell in first.split("\t")]
    if header[:2] != ["onset", "offset"] or not lines or '"' in first:
        return None
    try:
        values = np.loadtxt(lines, delimiter="\t", ndmin=2, comments=None)
    except ValueError:
        return None
    return (header[2:], values) if values.shape[1] == len(header) and np.isfinite(values).all() else None


def _is_a_score(text: str) -> bool:
    """Whether a cell holds a score. NaN and infinity count, so that they are reported as errors."""
    return to_number(text) is not None or text.lower().lstrip("-") in ("nan", "inf")


def _read_tolerantly(path: Path) -> tuple[list[str], np.ndarray]:
    table = read_table(path, {"onset": ("onset",), "offset": ("offset",)})
    times = list(table.columns.values())
    if len(times) < 2 or not table.rows or not all(unit_of(table.header[at]) for at in times):
        raise ModsedError(f"{path}: expected onset and offset in seconds, a column for each class, and rows below.")
    named = [column for column, name in enumerate(table.header) if name and column not in times]
    # A column with no number in it, such as notes, is not a class.
    named = [column for column in named if any(map(_is_a_score, table.filled(column)))]
    table.require_plain_numbers(*times)
    values = [
        [row.seconds(at, table.header[at], unit_of(table.header[at])) for at in times]
        + [row.number(at, f"value under '{table.header[at]}'") for at in named]
        for row in table.data_rows()
    ]
    return [table.header[column] for column in named], np.array(values)


def read_score_file(path: Path) -> ScoreFile:
    classes, values = _read_clean(path) or _read_tolerantly(path)
    if not 0 < len(set(classes)) == len(classes) <= limits.CLASSES:
        raise ModsedError(f"{path}: expected 1 to {limits.CLASSES} class columns, each named once.")
    values = values[np.argsort(values[:, 0], kind="stable")]
    onsets, offsets = values[:, :2].T
    broken = (offsets < onsets) | np.append(np.abs(onsets[1:] - offsets[:-1]) > 1e-3, False)
    if broken.any():
        raise ModsedError(
            f"{path}: frames must follow one another without gaps; the one at {onsets[broken][0]:g} s does not."
        )
    return ScoreFile(classes, np.append(onsets, offsets[-1]), values[:, 2:])
