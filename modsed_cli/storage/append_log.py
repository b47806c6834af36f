"""A file of JSON lines that is only added to, by any number of commands."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from modsed_cli.core.errors import ModsedError

VERSION = 1


class AppendLog:
    """Each line is added in one write. One that a crash cut short, or of another version, is passed over."""

    def __init__(self, path: Path, version: int | None = VERSION) -> None:
        self.path, self.version = path, version
        self.size, self._tail = 0, b""

    def clear(self) -> None:
        """Forgets what `take` was given."""
        raise NotImplementedError

    def take(self, line: dict[str, Any]) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Reads only what is new, unless the file has been replaced."""
        try:
            with self.path.open("rb") as file:
                file.seek(self.size - len(self._tail))
                if file.read(len(self._tail)) != self._tail:
                    self._restart()
                    file.seek(0)
                new = file.read()
        except OSError:
            self._restart()
            return
        *whole, last = new.split(b"\n")
        for text in whole:
            self._parse(text)
        if not self._parse(last):  # it may still be being written
            new = new[: len(new) - len(last)]
        self.size, self._tail = self.size + len(new), (self._tail + new)[-1024:]

    def _restart(self) -> None:
        self.size, self._tail = 0, b""
        self.clear()

    def _parse(self, text: bytes) -> bool:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            if (line := json.loads(text)).pop("version", None) == self.version:
                self.take(line)
            return True
        return False

    def text(self, line: dict[str, Any]) -> bytes:
        return b"\n" + json.dumps({"version": self.version, **line}).encode()

    def append(self, line: dict[str, Any], durable: bool = True) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(self.text(line))
                file.flush()
                if durable:
                    os.fsync(file.fileno())
        except OSError as error:
            raise ModsedError(f"Cannot write {self.path}: {error.strerror}.") from error
        self.refresh()
