"""Recognises DCASE score files, which would pass for labels since they have times and are named after recordings."""

from itertools import pairwise

from modsed_cli.annotations.cells import to_number
from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.formats import LABEL_FORMATS, LabelFormat
from modsed_cli.annotations.label_file import KnownOtherFile, LabelFile


def recognises(file: LabelFile) -> bool:
    table, rows = file.table, file.table.rows[:100]
    scores = [to_number(cell) for row in rows for cell in row.cells[2:]]
    classes_by_number = "label" in table.columns and all(row.text(table.columns["label"]).isdigit() for row in rows)
    return (
        table.keys[:2] == ["onset", "offset"]
        and len(rows) > 1
        and bool(scores)
        and None not in scores
        and not classes_by_number
        and all(row.text(1) == following.text(0) for row, following in pairwise(rows))
        and "label" not in file.given
    )


def read(file: LabelFile) -> list[Annotation]:
    raise KnownOtherFile(f"{file.path} holds a score for each frame, not labels.")


LABEL_FORMATS.add("frame-scores", LabelFormat(recognises, read, order=100))
