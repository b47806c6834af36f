"""What modsed has written in one folder. Its files go by their names, so the folder can be moved or copied."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from modsed_cli import files
from modsed_cli.outputs.lines import Lines

FILE_NAME = ".modsed-outputs.jsonl"
LOCK_NAME = ".modsed-outputs.lock"
TIDY_ABOVE_BYTES = 2**20
_threads = threading.RLock()


class Entry(NamedTuple):
    file: str
    fingerprint: int
    source: list[list[str]]
    detection: bool
    about: Sequence[Any] = ()  # what its writer needs to know later, as JSON


class Record(Lines):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / FILE_NAME)
        self.clear()

    @staticmethod
    def of(folder: Path) -> "Record":
        return _shared(folder.absolute())

    def clear(self) -> None:
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._count = 0

    def take(self, line: dict[str, Any]) -> None:
        entry = Entry(**line)
        self._by_name[entry.file].append(entry)
        self._count += 1

    def entries(self, name: str) -> list[Entry]:
        """Oldest first."""
        with _threads:
            self.refresh()
            return list(self._by_name.get(name, ()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with _threads, FileLock(self.path.with_name(LOCK_NAME)).acquire(poll_interval=0.005):
            yield

    def add(self, entry: Entry, durable: bool) -> None:
        if self.entries(entry.file)[-1:] != [entry]:
            self.append(entry._asdict(), durable)

    def tidy(self) -> None:
        """Drops old entries from a long record. A file keeps two, since a crash may have left it at the earlier."""
        if self.size > TIDY_ABOVE_BYTES and self._count > 4 * len(self._by_name):
            recent = [entry for entries in self._by_name.values() for entry in entries[-2:]]
            files.write(self.path, b"".join(self.text(entry._asdict()) for entry in recent))


_shared = lru_cache(maxsize=256)(Record)
