"""DCASE and CSV tables, Audacity label tracks, Raven selection tables and modsed's JSON, as listings."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from modsed_cli.console import log
from modsed_cli.data.labels.events import Event, Listing
from modsed_cli.data.labels.table import Row, Table, clean, heading_key, read_limited, read_table, to_number
from modsed_cli.errors import ModsedError, some

LABEL_ENDINGS = {".txt", ".tsv", ".csv", ".tab", ".json"}
FILE = ("filename", "file", "filepath", "path", "audiofilename", "audiofile", "recording", "audioid", "beginfile")
ALIASES = {
    "file": (*FILE, "beginpath"),
    "onset": ("onset", "begintime", "starttime", "start", "begin", "onsettime", "eventonset"),
    "offset": ("offset", "endtime", "end", "stop", "stoptime", "offsettime", "eventoffset"),
    "label": ("eventlabel", "label", "annotation", "class", "classname", "species", "commonname", "event", "category"),
    "tags": ("eventlabels", "labels", "tags", "classes"),
    "value": ("value", "softlabel", "confidence", "probability", "score"),
    "duration": ("duration",),
    "selection": ("selection",),
    "file_offset": ("fileoffset",),
}
RAVEN_OWN = {"view", "channel"}
NO_TIME = {"", "nan", "na", "n/a", "null", "none"}


class NotLabels(ModsedError):
    """The file does not look like a label file at all."""


def recording_name(label_file: Path) -> str:
    """The recording that a label file is named after: `a.Table.1.selections.txt` is for `a`."""
    return re.sub(r"(\.Table\.\d+)?(\.selections?)?$", "", label_file.stem, flags=re.IGNORECASE)


def read_labels(path: Path, label_column: str | None = None, soft: bool | None = False) -> list[Listing]:
    """A file that names no recordings gives one listing whose name is empty.

    Values are required if `soft`, and read where there are any if it is None. Otherwise they are passed over:
    a corrected detection's confidence is no part of its label.
    """
    aliases = ALIASES | ({"label": (heading_key(label_column),)} if label_column else {})
    table = _json_table(path) if path.suffix.lower() == ".json" else read_table(path, aliases)
    if not table.header:
        _number_columns(path, table)
    columns = table.columns
    if soft is None:
        soft = any(row.text(columns.get("value")) for row in table.rows)
    if "onset" in columns or "offset" in columns:
        _require_event_columns(path, table, label_column, soft)
        return _timed(path, table, soft)
    if "file" not in columns:
        raise NotLabels(
            f"{path}: expected the columns filename, onset, offset, event_label; found {some(table.header)}."
        )
    return list(_untimed(table))


def read_names(path: Path) -> dict[str, str]:
    """The recordings in a list, each with its place there."""
    table = read_table(path, {"file": FILE})
    return {row.text(table.columns.get("file", 0)): row.where for row in table.data_rows()}


def read_durations(path: Path) -> dict[str, float]:
    table = read_table(path, {"file": FILE, "duration": ("duration", "length", "seconds")})
    if len(table.columns) < 2:
        raise ModsedError(f"{path}: expected the columns filename and duration.")
    durations: dict[str, float] = {}
    for row in table.data_rows():
        name, seconds = row.text(table.columns["file"]), row.number(table.columns["duration"], "duration")
        if seconds <= 0 or durations.setdefault(name, seconds) != seconds:
            raise ModsedError(f"{row.where}: {name} needs one duration above 0.")
    return durations


def _json_table(path: Path) -> Table:
    header = ["file", "onset", "offset", "label", "value"]
    try:
        rows = [
            Row(f"{path}, {recording['file']}, event {number}", [clean(str(cell)) for cell in cells])
            for recording in json.loads(read_limited(path))["recordings"]
            for number, event in enumerate(recording["events"] or [dict.fromkeys(header, "")], 1)
            for cells in [(recording["file"], *(event[key] for key in header[1:4]), event.get("confidence", 1))]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise NotLabels(f"{path} is not JSON as `modsed detect --format json` writes it ({error}).") from error
    return Table("", header, {name: index for index, name in enumerate(header)}, rows)


def _number_columns(path: Path, table: Table) -> None:
    """Without a header, the columns are [file,] onset, offset, label[, value]. Title rows are passed over."""
    table.rows = [row for row in table.rows if row.cells[0] != "\\"]  # Audacity's frequency ranges
    for index, row in enumerate(table.rows):
        for named in (0, 1):
            if None not in (to_number(row.text(named)), to_number(row.text(named + 1))):
                for early in table.rows[:index]:
                    if len(early.cells) > 2 and re.search(r"\d", early.text(named)):  # a faulty event, not a title
                        _times(early, {"onset": named, "offset": named + 1})
                for wide in (row for row in table.rows if table.delimiter == "," and len(row.cells) > named + 4):
                    raise ModsedError(f"{wide.where}: too many fields. Are decimal commas unquoted?")
                names = ["file", "onset", "offset", "label", "value"][1 - named :]
                table.columns, table.rows = {name: at for at, name in enumerate(names)}, table.rows[index:]
                return
    if table.rows:
        raise NotLabels(
            f"{table.rows[0].where}: expected a header with filename, onset, offset and event_label, or rows of "
            "onset, offset and label in seconds, separated by tabs, commas or semicolons."
        )
    table.columns = {"onset": 0, "offset": 1, "label": 2, "value": 3}  # an empty label track


def _require_event_columns(path: Path, table: Table, label_column: str | None, soft: bool) -> None:
    columns, headings = table.columns, some(table.header, 12)
    if table.header and not label_column and not any(row.text(columns.get("label")) for row in table.rows):
        # With no known label column in use, the only column that has text in it is the one.
        texts = [
            index
            for index, heading in enumerate(table.header)
            if (index == columns.get("tags") or index not in columns.values())
            and heading_key(heading) not in {*RAVEN_OWN, *ALIASES["file"]}
            and any(row.text(index) and to_number(row.text(index)) is None for row in table.rows)
        ]
        if len(texts) == 1 or not table.rows:
            columns["label"] = texts[0] if texts else 0
        elif texts:
            columns.pop("label", None)
    if "label" not in columns:
        raise ModsedError(
            f"{path}: which of its columns ({headings}) holds the labels? "
            "Name it with `label_column` in the split, or with `init --label-column`."
        )
    for needed in ("onset", "duration" if "duration" in columns else "offset", *["value"] * soft):
        if needed not in columns:
            raise ModsedError(f"{path}: there is no {needed} column among {headings}.")


def _untimed(table: Table) -> Iterator[Listing]:
    column = table.columns.get("tags", table.columns.get("label"))
    spills = column == len(table.header) - 1  # an unquoted list of tags runs on into further fields
    for row in table.data_rows(last_is_list=spills):
        cells = row.cells[column:] if spills else [row.text(column)]
        tags = {clean(tag): row.where for cell in cells for tag in re.split("[,;]", cell) if tag.strip()}
        yield Listing(_file_of(row, table), row.where, tags=None if column is None else tags, timed=False)


def _file_of(row: Row, table: Table) -> str:
    name = row.text(table.columns.get("file"))
    if not name and "file" in table.columns:
        raise ModsedError(f"{row.where}: the file name is missing.")
    return name


def _timed(path: Path, table: Table, soft: bool) -> list[Listing]:
    columns = table.columns
    listings = {} if "file" in columns and table.rows else {"": Listing("", str(path), soft=soft)}
    selections: set[tuple[str, str, float, str]] = set()
    unlabelled, points = [], []
    for row in table.data_rows():
        name, label = _file_of(row, table), row.text(columns["label"])
        listing = listings.setdefault(name, Listing(name, row.where, soft=soft))
        if {row.text(columns.get(key)).casefold() for key in ("onset", "offset", "label")} <= NO_TIME:
            continue
        onset, offset = _times(row, columns)
        selection = name, row.text(columns.get("selection")), onset, label
        if selection[1] and selection in selections:  # Raven lists a selection once for each view
            continue
        selections.add(selection)
        value = row.number(columns["value"], "soft label's value") if soft else 1.0
        if not 0 <= value <= 1:
            raise ModsedError(f"{row.where}: the soft value {value:g} of '{label}' is outside 0 to 1.")
        if not label:
            unlabelled.append(row.where.rpartition(", ")[2] + (f" (selection {selection[1]})" if selection[1] else ""))
        elif onset == offset:
            points.append(row.where.rpartition(", ")[2])
        else:
            listing.events.append(Event(onset, offset, label, value, row.where))
    for skipped, lack in ((unlabelled, "label"), (points, "length")):
        if skipped:
            log.warning(f"{path}: left out {len(skipped)} event(s) with no {lack}: {some(skipped)}.")
    if "file" in columns and "selection" in columns and "file_offset" not in columns and len(listings) > 1:
        raise ModsedError(f"{path} spans several recordings. Add Raven's measurement 'File Offset (s)' to it.")
    return list(listings.values())


def _times(row: Row, columns: dict[str, int]) -> tuple[float, float]:
    onset = row.number(columns["onset"], "onset in seconds")
    if "offset" in columns:
        offset = row.number(columns["offset"], "offset in seconds")
    else:
        offset = onset + row.number(columns["duration"], "duration in seconds")
    if offset < onset:
        raise ModsedError(f"{row.where}: the offset {offset:g} comes before the onset {onset:g}.")
    if "file_offset" in columns:  # Raven's begin times run on across a sequence of files
        start = row.number(columns["file_offset"], "file offset")
        onset, offset = start, start + offset - onset
    if onset < 0:
        raise ModsedError(f"{row.where}: the onset {onset:g} is negative.")
    return onset, offset
