"""Reads text tables and Excel workbooks as people save them."""

import csv
import datetime
import io
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from modsed_cli.annotations.cells import (
    UNITS,
    Aliases,
    Row,
    clean,
    first_times,
    heading_key,
    is_time,
    named_columns,
    to_number,
    words,
)
from modsed_cli.config import limits
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.files import read_text

DELIMITERS = "\t;, "
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *(?=[\t\n]|\Z)')
_BARE_CELL = re.compile(r"[^\t\n]*")
HEADER_WITHIN = 30
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm")


def _swallows_rows(cell: str, delimiter: str) -> bool:
    """Whether a quoted cell holds lines that look like events, which means that its quotation mark was left open.

    A note may run over several lines, so line breaks alone do not show this.
    """
    lines = [line.split(delimiter) for line in cell.split("\n")[1:]]
    return any(len(cells) > 2 and first_times(cells) is not None for cells in lines)


def _tab_rows(text: str) -> Iterator[list[str]]:
    """Yields the rows of tab-separated text.

    Audacity and Raven never quote, so a stray quotation mark is text. Other programs quote whole cells.
    """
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
    """Yields the rows of a text table, without empty rows and without empty cells at a row's end."""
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


@dataclass
class LabelTable:
    delimiter: str  # empty for a spreadsheet
    header: list[str]  # empty where the file has none
    columns: dict[str, int]
    rows: list[Row]

    @cached_property
    def keys(self) -> list[str]:
        return [heading_key(heading) for heading in self.header]

    def column(self, *keys: str) -> int | None:
        """Returns the column of the first of these headings that the table has, or None."""
        return next((self.keys.index(key) for key in keys if key in self.keys), None)

    def filled(self, column: int | None) -> list[str]:
        """Returns the cells of a column that are not empty."""
        return [text for row in self.rows if (text := row.text(column))]

    def data_rows(self, last_is_list: bool = False) -> Iterator[Row]:
        for row in self.rows:
            if self.header and len(row.cells) > len(self.header) and not last_is_list:
                hint = " Are decimal commas or a comma in a name unquoted?" if self.delimiter == "," else ""
                raise ModsedError(f"{row.where}: {len(row.cells)} fields under {len(self.header)} headings.{hint}")
            yield row

    def require_plain_numbers(self, *columns: int | None) -> None:
        """Raises an error if a comma or a point in these columns could be a thousands separator.

        1,200 is 1.2 among decimal commas. Among decimal points or whole numbers it may be 1200.
        """
        cells = [(row, text) for row in self.rows for column in columns if (text := row.text(column))]
        for separator, other in (",.", ".,"):
            separated = [(row, text) for row, text in cells if separator in text and other not in text]
            if separated and all(_THOUSANDS.fullmatch(text) for _, text in separated):
                row, text = separated[0]
                if any(other in rest or (separator == "," and rest.isdigit() and rest != "0") for _, rest in cells):
                    raise ModsedError(
                        f"{row.where}: is the '{separator}' in {text} a decimal mark or a thousands separator? "
                        "Write the numbers with a decimal point, and without thousands separators."
                    )


def require_small(path: Path) -> None:
    if not path.is_file():
        raise ModsedError(f"There is no file {path}.")
    if path.stat().st_size > limits.LABEL_FILE_BYTES:
        raise ModsedError(f"{path} is larger than {limits.LABEL_FILE_BYTES >> 20} MiB, the limit for a table.")


def read_limited(path: Path) -> str:
    require_small(path)
    return read_text(path)


def _header(rows: list[Row], aliases: Aliases, least: int = 1) -> tuple[int, int]:
    """Returns how many known headings the likeliest header row has, and that row's index.

    A single known heading is enough only in a row that has no times and comes before all events.
    """
    best, place, events_began = 0, 0, False
    for index, row in enumerate(rows[:HEADER_WITHIN]):
        known = len(set(named_columns(row.cells, aliases).values()))
        events_began = events_began or first_times(row.cells) is not None
        if known > best and known >= least and (known > 1 or not (events_began or any(map(is_time, row.cells)))):
            best, place = known, index
    return best, place


def _without_totals(rows: list[Row]) -> list[Row]:
    if len(rows) > 2 and re.fullmatch(r"(grand )?totals?:?|sum:?", next(filter(None, rows[-1].cells)), re.IGNORECASE):
        last = {at: value for at, cell in enumerate(rows[-1].cells) if (value := to_number(cell)) is not None}
        sums = {at: sum(to_number(row.text(at)) or 0 for row in rows[:-1]) for at in last}
        if last and all(math.isclose(sums[at], last[at], rel_tol=1e-3) for at in last):
            return rows[:-1]
    return rows


def _is_units(row: Row, times: list[int]) -> bool:
    """Whether a row gives the units of the header above it. In a list of names, a lone 's' is a name."""
    units = all(word in UNITS for cell in row.cells for word in words(cell))
    return units and len(row.cells) > 1 and (any(map(row.text, times)) or not row.cells[0])


def table_of(rows: list[Row], aliases: Aliases, delimiter: str = "") -> LabelTable:
    rows = _without_totals([row for row in rows if not row.cells[0].startswith("```")])
    known, place = _header(rows, aliases, 2 if delimiter == " " else 1)
    if not known:
        return LabelTable(delimiter, [], {}, rows)
    header = rows[place].cells
    columns = named_columns(header, aliases)
    times = [columns[meaning] for meaning in ("onset", "offset") if meaning in columns]
    # Titles are skipped. However, sorting can put events above their header, and joining files repeats the header.
    above = [row for row in rows[:place] if len(times) > 1 and all(is_time(row.text(at)) for at in times)]
    below = [row for row in rows[place:] if row.cells != header]
    if below and _is_units(below[0], times):
        units = below.pop(0)
        header = [f"{name} ({units.text(at)})" if words(units.text(at)) else name for at, name in enumerate(header)]
    return LabelTable(delimiter, header, columns, above + below)


def read_table(path: Path, aliases: Aliases, spaces: bool = True) -> LabelTable:
    """Reads a text table. Its delimiter is the one that gives the most known headings or, failing that, times."""
    text = read_limited(path)
    head = "\n".join(text[: 2**16].split("\n")[: 2 * HEADER_WITHIN]).replace('"', "")
    starts = {each: list(islice(split_rows(path, head, each), HEADER_WITHIN)) for each in DELIMITERS}
    known = {each: _header(rows, aliases)[0] for each, rows in starts.items()}
    timed = [each for each, rows in starts.items() if any(first_times(row.cells) is not None for row in rows)]
    if timed[:1] == ["\t"]:  # a track's label with commas in it must not be taken for a header
        known |= {each: _header([row for row in starts[each] if "\t" not in row.text(0)], aliases)[0] for each in ";,"}

    def rank(candidate: str) -> tuple[int, bool, int]:
        headings = known[candidate]
        return headings if headings > 1 else 0, candidate in timed, headings

    delimiter = max(DELIMITERS[:-1], key=rank)
    if known[delimiter] < 2 and not timed:  # one column, which a spreadsheet may end with a delimiter
        lines = head.strip().split("\n")[:-1] or [head.strip()]
        delimiter = next((each for each in ";," if all(line.strip()[-1:] in each for line in lines)), delimiter)
    if spaces and known[delimiter] < 2 and timed == [" "] and (not known[delimiter] or known[" "] > 1):
        delimiter = " "
    return table_of(list(split_rows(path, text, delimiter)), aliases, delimiter)


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes:.0f}:{seconds:09.6f}"
    if value is None:
        return ""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """Returns the rows of each visible sheet that is not empty, by the sheet's title."""
    import openpyxl

    require_small(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and validation rules
            book = openpyxl.load_workbook(path, data_only=True)
    except Exception as error:  # a damaged workbook fails in the zip, XML or style reader
        raise ModsedError(f"{path} cannot be read as an Excel workbook ({error}). Save it again, or as CSV.") from error
    sheets = {
        sheet.title: [
            row
            for number, values in enumerate(sheet.values, 1)
            if (row := trimmed(f"{path}, sheet '{sheet.title}', row {number}", list(map(_text, values)))).cells
        ]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    return {title: rows for title, rows in sheets.items() if rows}
