"""What `detect` has finished, so that the same command carries on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modsed_cli import files
from modsed_cli.config.schema import digest
from modsed_cli.outputs.lines import Lines

FILE_NAME = ".modsed-progress.jsonl"
HEADER_BYTES, OPENING_BYTES = 2**12, 2**15


class _Stored(Lines):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.values: dict[str, Any] = {}
        self.refresh()

    def clear(self) -> None:
        self.values.clear()

    def take(self, line: dict[str, Any]) -> None:
        self.values[line["key"]] = line["value"]


class Journal:
    """Without a path it lasts as long as the command."""

    def __init__(self, path: Path | None) -> None:
        self._stored = _Stored(path) if path else None
        self._values = self._stored.values if self._stored else {}

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def put(self, key: str, value: Any, durable: bool = True) -> None:
        if self._stored:
            self._stored.append({"key": key, "value": value}, durable)
        self._values[key] = value

    def marks(self, recording: Path) -> list[str]:
        """What tells a recording from its namesakes: its bytes or, while it is still growing, its path and opening."""
        if not (recording.is_file() and os.access(recording, os.R_OK)):
            return []
        key = digest([str(recording), files.stamp(recording)])
        if not self.get(key):
            with recording.open("rb") as file:
                opening = os.fsencode(recording) + file.read(HEADER_BYTES + OPENING_BYTES)[HEADER_BYTES:]
            self.put(key, [f"{files.fingerprint(recording):x}", f"{files.short_hash(opening):x}"], durable=False)
        return self.get(key)


@contextmanager
def folder_journal(folder: Path) -> Iterator[Journal]:
    """It stays, so that a later command hears only the recordings that are new."""
    with files.owning(folder):
        yield Journal(folder / FILE_NAME)


@contextmanager
def table_journal(table: Path | None, recordings: int) -> Iterator[Journal]:
    """It goes once the table is written."""
    if not table or recordings == 1 or files.is_stream(table):
        yield Journal(None)
        return
    table.parent.mkdir(parents=True, exist_ok=True)
    path = table.with_name(f".{table.name}{FILE_NAME}")
    yield Journal(path)
    path.unlink(missing_ok=True)
