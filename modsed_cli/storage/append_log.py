"""Append-only files of JSON lines, which any number of commands may write at once."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from modsed_cli.core.errors import ModsedError

TAIL_BYTES = 1024


class AppendLog:
    """An append-only file of JSON lines, whose subclasses collect what they need in `take`.

    Each line is added in one write. A line that a crash cut short, or that has another version, is skipped.
    """

    VERSION: int | None = 1
    size: int  # the number of bytes that have been read
    _tail: bytes  # the last bytes read, kept to notice when the file is replaced

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        self._restart()

    def clear(self) -> None:
        """Forgets what `take` was given."""
        raise NotImplementedError

    def take(self, line: dict[str, Any], place: int) -> None:
        """Receives each line once, with the byte offset at which it starts."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Reads the lines that are new, or all of them if the file has been replaced."""
        with self._lock:
            try:
                with self.path.open("rb") as file:
                    self._read_on(file)
            except OSError:
                self._restart()

    def _read_on(self, file: BinaryIO) -> None:
        file.seek(self.size - len(self._tail))
        if file.read(len(self._tail)) != self._tail:
            self._restart()
            file.seek(0)
        for text in file:
            if not self._parse(text) and not text.endswith(b"\n"):  # it may still be being written
                return
            self.size, self._tail = self.size + len(text), (self._tail + text)[-TAIL_BYTES:]

    def _restart(self) -> None:
        self.size, self._tail = 0, b""
        self.clear()

    def _parse(self, text: bytes) -> bool:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            if (line := json.loads(text)).pop("version", None) == self.VERSION:
                self.take(line, self.size)
            return True
        return False

    def text(self, line: dict[str, Any]) -> bytes:
        return b"\n" + json.dumps({"version": self.VERSION, **line}).encode()

    def append(self, line: dict[str, Any], durable: bool = False) -> None:
        """Adds a line. A `durable` one is on the disk before this returns."""
        try:
            with self.path.open("ab") as file:
                file.write(self.text(line))
                file.flush()
                if durable:
                    os.fsync(file.fileno())
        except OSError as error:
            raise ModsedError(f"Cannot write {self.path}: {error.strerror}.") from error


class Journal(AppendLog):
    """A key-value store for work that need not be repeated. Only the values' file offsets are held in memory."""

    VERSION = 2

    def clear(self) -> None:
        self._places: dict[str, int] = {}

    def take(self, line: dict[str, Any], place: int) -> None:
        self._places[line["key"]] = place

    def get(self, key: str) -> Any:
        """Returns the key's latest value, or None."""
        self.refresh()
        if (place := self._places.get(key)) is None:
            return None
        with self.path.open("rb") as file:
            file.seek(place)
            return json.loads(file.readline())["value"]

    def put(self, key: str, value: Any) -> None:
        self.append({"key": key, "value": value})
