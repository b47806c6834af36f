"""The label formats. Each is a module that `recognises` a file by what is in it, and can `read` it."""

from typing import Protocol

from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.formats import (
    birdnet,
    das,
    event_table,
    few_shot,
    frame_scores,
    kaleidoscope,
    modsed_json,
    notmat,
    raven,
    rttm,
    tag_table,
    textgrid,
    track,
)
from modsed_cli.annotations.label_file import LabelFile


class Format(Protocol):
    def recognises(self, file: LabelFile) -> bool: ...

    def read(self, file: LabelFile) -> list[Annotation]: ...


# The first that recognises a file reads it, so the particular come before the general.
FORMATS: tuple[Format, ...] = (
    notmat,
    textgrid,
    rttm,
    modsed_json,
    birdnet,
    raven,
    kaleidoscope,
    few_shot,
    das,
    frame_scores,
    event_table,
    tag_table,
    track,
)
