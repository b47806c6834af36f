"""Reads RTTM, the format for who spoke when: type, file, channel, onset, duration, word, subtype, speaker."""

from modsed_cli.annotations.events import IGNORE, Annotation, Event
from modsed_cli.annotations.formats import LABEL_FORMATS, LabelFormat
from modsed_cli.annotations.label_file import AnnotationBuilder, LabelFile
from modsed_cli.annotations.tables import read_limited, split_rows
from modsed_cli.core.errors import ModsedError

LABEL_FIELDS = {"SPEAKER": 7, "NON-SPEECH": 6, "NON-LEX": 6, "NOSCORE": 7}
ABOUT_WORDS = {"SPKR-INFO", "SEGMENT", "LEXEME", "NO_RT_METADATA", "FILLER", "EDIT", "IP", "SU", "CB", "A/P"}


def recognises(file: LabelFile) -> bool:
    return file.ending == ".rttm"


def read(file: LabelFile) -> list[Annotation]:
    annotations = AnnotationBuilder(file)
    for row in split_rows(file.path, read_limited(file.path), " "):
        kind = row.cells[0].upper()
        if kind in ABOUT_WORDS or kind.startswith((";", "#")):
            continue
        if kind not in LABEL_FIELDS or not 8 <= len(row.cells) <= 10:
            raise ModsedError(
                f"{row.where}: expected a line such as 'SPEAKER file 1 onset duration <NA> <NA> name <NA> <NA>', "
                "with no spaces in a name."
            )
        onset, label = row.number(3, "onset"), row.text(LABEL_FIELDS[kind]).replace("<NA>", "")
        offset = round(onset + row.number(4, "duration"), 9)
        annotations.add(row.text(1), Event(onset, offset, IGNORE if kind == "NOSCORE" else label, where=row.where))
    return annotations.done()


LABEL_FORMATS.add("rttm", LabelFormat(recognises, read, (".rttm",), order=30))
