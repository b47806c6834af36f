"""Reads evsonganaly's `.not.mat` files: onsets and offsets in milliseconds, and a letter for each syllable."""

import math

from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.annotations.formats import LABEL_FORMATS, LabelFormat
from modsed_cli.annotations.label_file import AnnotationBuilder, LabelFile
from modsed_cli.annotations.tables import require_small
from modsed_cli.core.errors import ModsedError

ENDING = ".not.mat"
NO_LETTER_YET = "-"


def recognises(file: LabelFile) -> bool:
    return file.path.name.lower().endswith(ENDING)


def read(file: LabelFile) -> list[Annotation]:
    from scipy.io import loadmat

    path, annotations = file.path, AnnotationBuilder(file)
    require_small(path)
    try:
        saved = loadmat(path, variable_names=("onsets", "offsets", "labels"))
        onsets, offsets = ([float(time) / 1000 for time in saved[key].ravel()] for key in ("onsets", "offsets"))
        letters = "".join(each if isinstance(each, str) else chr(int(each)) for each in saved["labels"].ravel())
    except Exception as error:  # a damaged file fails anywhere in the reader
        raise ModsedError(
            f"{path} is not a MATLAB file with onsets, offsets and labels ({error}). Save it with -v7."
        ) from error
    if not len(onsets) == len(offsets) == len(letters) or not all(map(math.isfinite, onsets + offsets)):
        raise ModsedError(f"{path}: each of its {len(letters)} labels needs one onset and one offset.")
    for number, (onset, offset, letter) in enumerate(zip(onsets, offsets, letters, strict=True), 1):
        label = letter.strip().replace(NO_LETTER_YET, "")
        annotations.add("", Event(onset, offset, label, where=f"{path}, syllable {number}"))
    return annotations.done()


LABEL_FORMATS.add("notmat", LabelFormat(recognises, read, (ENDING,), order=10))
