"""DAS's annotations. A name without times is a class that this recording does not have."""

from modsed_cli.data.labels.event_rows import EventRows
from modsed_cli.data.labels.events import Listing
from modsed_cli.data.labels.label_file import LabelFile
from modsed_cli.data.labels.layout import find_columns


def recognises(file: LabelFile) -> bool:
    table = file.table
    return {"name", "start", "stop"} <= set(table.keys) and not {"label", "file"} & table.columns.keys()


def read(file: LabelFile) -> list[Listing]:
    columns = find_columns(file)
    if columns.get("file") == (name := file.table.keys.index("name")) and "label" not in columns:
        del columns["file"]  # a syllable may be named like a recording
    rows = EventRows(file, {"label": name, **columns})
    return rows.read(filter(rows.has_times, file.table.data_rows()))
