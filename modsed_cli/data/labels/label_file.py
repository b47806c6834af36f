"""What a format's reader is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modsed_cli.core.errors import ModsedError
from modsed_cli.data.labels.cells import Row
from modsed_cli.data.labels.columns import Columns
from modsed_cli.data.labels.headings import ALIASES, heading_key, words
from modsed_cli.data.labels.table import LabelTable, read_table, table_of


class NotLabels(ModsedError):
    """Nothing in the file shows that it holds labels."""


class KnownOtherFile(NotLabels):
    """It is known what the file is, so it is no fault that it has a recording's name."""


@dataclass
class Reading:
    """What holds for all files that are read together."""

    columns: Columns = field(default_factory=Columns)
    soft: bool | None = False  # values are required, or passed over, or (None) read where there are any
    is_recording: Callable[[str], bool] = lambda name: False
    only_recording: bool = False
    met: set[str] = field(default_factory=set)  # the `columns` that some file has
    unmet: dict[str, str] = field(default_factory=dict)  # for those that some file lacks, what to say

    def require_met(self) -> None:
        """Files may differ in their headings, but a name that none of them has is a slip."""
        for meaning in sorted(self.unmet.keys() - self.met):
            raise ModsedError(self.unmet[meaning])


@dataclass
class LabelFile:
    path: Path
    reading: Reading
    seconds: Callable[[str], float | None] = lambda name: None  # of a recording, as this file names it
    sheet: list[Row] | None = None
    names_recordings: bool = False  # once it is read: whether it has a column for them

    @property
    def ending(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def table(self) -> LabelTable:
        given = self.reading.columns.given().items()
        aliases = {**ALIASES, **{f"given {key}": (heading_key(name),) for key, name in given if not name.isdigit()}}
        return read_table(self.path, aliases) if self.sheet is None else table_of(self.sheet, aliases)

    @cached_property
    def given(self) -> dict[str, int]:
        """The columns of this table that the user has named."""
        header, found = self.table.header, {}
        for meaning, name in self.reading.columns.given().items():
            exact = [at for at, heading in enumerate(header) if heading == name]
            alike = [at for at, heading in enumerate(header) if words(name) and words(heading) == words(name)]
            close = [at for at, heading in enumerate(header) if heading_key(heading) == heading_key(name)]
            if not header and name.isdecimal() and int(name) > 0:
                found[meaning] = int(name) - 1
            elif close or alike:
                found[meaning] = (exact or alike or close)[0]
            elif header or name.isdecimal():
                known = f"its columns are {', '.join(header)}" if header else "columns count from 1"
                self.reading.unmet.setdefault(meaning, f"{self.path} has no {meaning} column '{name}'; {known}.")
        self.reading.met.update(found)
        return found
