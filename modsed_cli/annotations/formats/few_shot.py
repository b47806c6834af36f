"""Reads DCASE's few-shot tables, in which a column for each class says POS, NEG or UNK for each segment."""

from modsed_cli.annotations.columns import find_columns
from modsed_cli.annotations.events import IGNORE, Annotation
from modsed_cli.annotations.formats import LABEL_FORMATS, LabelFormat
from modsed_cli.annotations.label_file import EventRows, LabelFile
from modsed_cli.core.errors import ModsedError

ANSWERS = {"POS", "NEG", "UNK"}


def _class_columns(file: LabelFile) -> list[int]:
    table = file.table
    return [at for at in range(len(table.header)) if ANSWERS & set(map(str.upper, table.filled(at)))]


def recognises(file: LabelFile) -> bool:
    """Whether the table has onsets and a column of POS, NEG or UNK.

    A table with a usual label column is a plain event table, in which UNK may be one class among others.
    """
    table = file.table
    if "onset" not in table.columns or "label" in table.columns:
        return False
    answers = [set(map(str.upper, table.filled(at))) for at in _class_columns(file)]
    chosen = "label" not in file.given or file.given["label"] in _class_columns(file)
    return chosen and any(found <= ANSWERS or "POS" in found for found in answers)


def read(file: LabelFile) -> list[Annotation]:
    """Returns annotations with an event for each POS. A row with no POS is ignored time, unless it is all NEG.

    A row that is POS for one class is often UNK for all the others, and is still an event.
    """
    header, rows = file.table.header, EventRows(file, find_columns(file))
    classes = [file.given["label"]] if "label" in file.given else _class_columns(file)
    for row, name, event in rows.events(file.table.data_rows()):
        answers = {header[at]: row.text(at).upper() for at in classes}
        for at in classes:
            if row.text(at).upper() not in {*ANSWERS, ""}:
                raise ModsedError(f"{row.where}: '{row.text(at):.40}' under {header[at]} must be POS, NEG or UNK.")
        labels = [label for label, answer in answers.items() if answer == "POS"]
        if not labels and set(answers.values()) != {"NEG"}:
            labels = [IGNORE]
        for label in labels:
            rows.annotations.add(name, event._replace(label=label))
    return rows.annotations.done()


LABEL_FORMATS.add("few-shot", LabelFormat(recognises, read, order=80))
