"""A folder also holds notes and other tables. Which of the files that were not read must stop the work?"""

import re
from pathlib import Path

from modsed_cli.core.errors import ModsedError
from modsed_cli.data.labels.label_file import KnownOtherFile, LabelFile, NotLabels
from modsed_cli.data.labels.matching import has_audio_ending
from modsed_cli.data.labels.places import is_only_called_labels
from modsed_cli.storage import outputs

# Programs keep labels in these, and modsed does not read them.
UNREAD_LABELS = {".eaf", ".svl", ".jams", ".phn", ".wrd", ".xls", ".ods", ".numbers", ".trs", ".mlf", ".stm"}
MAYBE_LABELS = {".xml", ".mat", ".srt", ".vtt", ".aup3", ".jsonl", ".parquet"}
_TWO_NUMBERS = re.compile(r"(^|[\t,;])[ \"]*\d[\d.,:]*[ \"]*[\t,;][ \"]*\d[\d.,:]*[ \"]*[\t,;]", re.MULTILINE)


def looks_like_labels(file: LabelFile, error: ModsedError, has_namesake: bool) -> bool:
    if isinstance(error, KnownOtherFile) or outputs.is_untouched(file.path):
        return False
    if has_namesake or (is_only_called_labels(file.path) and not isinstance(error, NotLabels)):
        return True
    if file.ending not in (".txt", ".csv", ".tsv", ".tab"):
        return not isinstance(error, NotLabels)
    with file.path.open("rb") as opened:
        start = opened.read(2**16).replace(b"\0", b"").decode(errors="replace")
    cells = {cell.strip(' "') for cell in re.split(r"[\t,;\r\n]", start)}
    names_one = any(has_audio_ending(cell) and file.reading.is_recording(cell) for cell in cells)
    if isinstance(error.__cause__, UnicodeDecodeError):
        return names_one or bool(_TWO_NUMBERS.search(start))
    timed = bool(_TWO_NUMBERS.search(start)) and (names_one or is_only_called_labels(file.path))
    if isinstance(error, NotLabels):
        return timed
    names_one = names_one or any(file.reading.is_recording(cell) for cell in cells if re.search(r"[^\d.,]", cell))
    return names_one or _has_header(file)


def _has_header(file: LabelFile) -> bool:
    try:
        return bool(file.table.header)
    except ModsedError:
        return True


def unread_error(path: Path) -> ModsedError:
    return ModsedError(
        f"{path} seems to hold labels, in a format that modsed does not read. Export them as CSV or in another "
        "format of docs/labels.md, or move the file away."
    )
