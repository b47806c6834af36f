"""The label formats. Each module here adds one to the registry."""

from collections.abc import Callable
from typing import NamedTuple

from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.label_file import LabelFile
from modsed_cli.core.registry import Registry


class LabelFormat(NamedTuple):
    """How to tell and read one kind of label file."""

    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], list[Annotation]]
    endings: tuple[str, ...] = ()  # in lower case: what its files' names end in, for finding them in a folder
    order: int = 0  # the lowest that recognises a file reads it, so particular formats come before general ones


LABEL_FORMATS: Registry[LabelFormat] = Registry("label format", __name__)
