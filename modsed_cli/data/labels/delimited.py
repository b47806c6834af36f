"""Splits text into rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from modsed_cli.core.errors import ModsedError
from modsed_cli.data.labels.cells import Row, clean, first_times

DELIMITERS = "\t;, "
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *(?=[\t\n]|\Z)')
_BARE_CELL = re.compile(r"[^\t\n]*")


def _swallows_rows(cell: str, delimiter: str) -> bool:
    """A note may run over several lines. Lines that are events mean that a quotation mark was left open."""
    lines = [line.split(delimiter) for line in cell.split("\n")[1:]]
    return any(len(cells) > 2 and first_times(cells) is not None for cells in lines)


def _tab_rows(text: str) -> Iterator[list[str]]:
    """Audacity and Raven never quote, so a stray quotation mark is text; other programs quote whole cells."""
    if '"' not in text:
        yield from (line.split("\t") for line in text.split("\n"))
        return
    at, cells = 0, []
    while at <= len(text):
        quoted = _QUOTED_CELL.match(text, at)
        if quoted and not _swallows_rows(quoted[1], "\t"):
            cells.append(quoted[1].replace('""', '"'))
            at = quoted.end()
        elif bare := _BARE_CELL.match(text, at):
            cells.append(bare[0])
            at = bare.end()
        if text[at : at + 1] != "\t":
            yield cells
            cells = []
        at += 1


def _split(text: str, delimiter: str) -> Iterator[list[str]]:
    if delimiter == "\t":
        return _tab_rows(text)
    if delimiter == " ":
        return (line.split() for line in text.split("\n"))
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def trimmed(where: str, raw: list[str]) -> Row:
    cells = [clean(cell) for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return Row(where, cells)


def split_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """Without empty rows, and without empty cells at a row's end."""
    line, name = 1, str(path)
    try:
        for raw in _split(text, delimiter):
            row, broken = trimmed(f"{name}, line {line}", raw), [cell for cell in raw if "\n" in cell]
            to_the_end = bool(broken) and text.endswith('"' + broken[-1].replace('"', '""'))
            if delimiter != "\t" and (to_the_end or any(_swallows_rows(cell, delimiter) for cell in broken)):
                raise ModsedError(f"{row.where}: a quotation mark is opened and not closed.")
            line += 1 + sum(cell.count("\n") for cell in broken)
            if row.cells:
                yield row
    except csv.Error as error:
        raise ModsedError(f"{path}, line {line}: {error}. Is a quotation mark opened and not closed?") from error
