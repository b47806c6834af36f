"""Excel workbooks as rows of text."""

import datetime
import warnings
from pathlib import Path

from modsed_cli.core.errors import ModsedError
from modsed_cli.data.labels.cells import Row
from modsed_cli.data.labels.delimited import trimmed
from modsed_cli.data.labels.table import require_small

ENDINGS = (".xlsx", ".xlsm")


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes:.0f}:{seconds:09.6f}"
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets that are not empty, by name."""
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
