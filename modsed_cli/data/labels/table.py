"""Tables as people and spreadsheets save them, with columns found by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from modsed_cli.config import limits
from modsed_cli.data.labels.cells import Row, clean, first_times, is_time
from modsed_cli.data.labels.delimited import DELIMITERS, split_rows
from modsed_cli.data.labels.headings import Aliases, heading_key, named_columns
from modsed_cli.errors import ModsedError
from modsed_cli.files import read_text

__all__ = ["Table", "clean", "read_limited", "read_table", "require_small", "table_of"]

HEADER_WITHIN = 30
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass
class Table:
    delimiter: str  # empty for a spreadsheet
    header: list[str]  # empty where the file has none
    columns: dict[str, int]
    rows: list[Row]

    @cached_property
    def keys(self) -> list[str]:
        return [heading_key(heading) for heading in self.header]

    def column(self, *keys: str) -> int | None:
        """That of the first of these headings that the table has."""
        return next((self.keys.index(key) for key in keys if key in self.keys), None)

    def filled(self, column: int | None) -> list[str]:
        return [text for row in self.rows if (text := row.text(column))]

    def data_rows(self, last_is_list: bool = False) -> Iterator[Row]:
        for row in self.rows:
            if self.header and len(row.cells) > len(self.header) and not last_is_list:
                hint = " Are decimal commas or a comma in a name unquoted?" if self.delimiter == "," else ""
                raise ModsedError(f"{row.where}: {len(row.cells)} fields under {len(self.header)} headings.{hint}")
            yield row

    def require_plain_numbers(self, *columns: int | None) -> None:
        """1,200 is 1.2 among decimal commas. Among decimal points or whole numbers it may be 1200."""
        cells = [(row, text) for row in self.rows for column in columns if (text := row.text(column))]
        for mark, other in (",.", ".,"):
            marked = [(row, text) for row, text in cells if mark in text]
            if marked and all(_THOUSANDS.fullmatch(text) for _, text in marked):
                row, text = marked[0]
                if any(other in rest or (mark == "," and rest.isdigit() and rest != "0") for _, rest in cells):
                    raise ModsedError(
                        f"{row.where}: is the '{mark}' in {text} a decimal mark or a thousands separator? "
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
    """How many known headings the best early row has, and its place. One is enough only above all numbers."""
    best, place, events_began = 0, 0, False
    for index, row in enumerate(rows[:HEADER_WITHIN]):
        known = len(set(named_columns(row.cells, aliases).values()))
        events_began = events_began or first_times(row.cells) is not None
        if known > best and known >= least and (known > 1 or not (events_began or any(map(is_time, row.cells)))):
            best, place = known, index
    return best, place


def table_of(rows: list[Row], aliases: Aliases, delimiter: str = "") -> Table:
    known, place = _header(rows, aliases, 2 if delimiter == " " else 1)
    if not known:
        return Table(delimiter, [], {}, rows)
    header = rows[place].cells
    columns = named_columns(header, aliases)
    times = [columns[meaning] for meaning in ("onset", "offset") if meaning in columns]
    # Titles are passed over, but sorting can put rows above their header, and joining files repeats it.
    above = [row for row in rows[:place] if len(times) > 1 and all(is_time(row.text(at)) for at in times)]
    return Table(delimiter, header, columns, above + [row for row in rows[place:] if row.cells != header])


def read_table(path: Path, aliases: Aliases, spaces: bool = True) -> Table:
    """The delimiter is the one that gives the most known headings, or else times."""
    text = read_limited(path)
    head = "\n".join(text[: 2**16].split("\n")[: 2 * HEADER_WITHIN]).replace('"', "")
    starts = {each: list(islice(split_rows(path, head, each), HEADER_WITHIN)) for each in DELIMITERS}
    known = {each: _header(rows, aliases)[0] for each, rows in starts.items()}
    timed = [each for each, rows in starts.items() if any(first_times(row.cells) is not None for row in rows)]
    delimiter = max(DELIMITERS[:-1], key=lambda each: (known[each] * (known[each] > 1), each in timed, known[each]))
    if spaces and known[delimiter] < 2 and timed == [" "] and (not known[delimiter] or known[" "] > 1):
        delimiter = " "
    return table_of(list(split_rows(path, text, delimiter)), aliases, delimiter)
