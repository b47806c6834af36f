"""What `detect` has finished, so that a later command hears only the recordings that are new."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from modsed_cli.core import files
from modsed_cli.core.hashes import digest, hash_file, short_hash, stamp

FILE_NAME = ".modsed-progress.jsonl"
VERSION = 2
HEADER_BYTES, OPENING_BYTES = 2**12, 2**15


class Journal:
    """JSON lines, of which only the places are held in memory. One that a crash cut short is passed over."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, place = file, file.seek(0)
        self._places: dict[str, int] = {}
        for text in file:
            with suppress(ValueError, KeyError, TypeError):
                if (line := json.loads(text))["version"] == VERSION:
                    self._places[line["key"]] = place
            place += len(text)

    def get(self, key: str) -> Any:
        if key not in self._places:
            return None
        self._file.seek(self._places[key])
        return json.loads(self._file.readline())["value"]

    def put(self, key: str, value: Any, durable: bool = True) -> None:
        text = json.dumps({"version": VERSION, "key": key, "value": value}).encode()
        self._file.seek(0, os.SEEK_END)
        self._file.write(b"\n" + text)
        self._file.flush()
        self._places[key] = self._file.tell() - len(text)
        if durable:
            os.fsync(self._file.fileno())

    def marks(self, recording: Path) -> list[str]:
        """What tells a recording from its namesakes: its bytes or, while it is still growing, its path and opening."""
        if not (recording.is_file() and os.access(recording, os.R_OK)):
            return []
        key = digest([str(recording), stamp(recording)])
        if not (marks := self.get(key)):
            with recording.open("rb") as file:
                opening = os.fsencode(recording) + file.read(HEADER_BYTES + OPENING_BYTES)[HEADER_BYTES:]
            marks = [f"{hash_file(recording):x}", f"{short_hash(opening):x}"]
            self.put(key, marks, durable=False)
        return marks


@contextmanager
def journal_for(out: Path | None, is_folder: bool) -> Iterator[Journal]:
    """It lies in a folder of results, or beside a table. Without either, it lasts as long as the command."""
    path = None
    if out and not files.is_stream(out):
        path = out / FILE_NAME if is_folder else out.with_name(f".{out.name}{FILE_NAME}")
        path.parent.mkdir(parents=True, exist_ok=True)
    with (
        files.owning(out) if out and is_folder else nullcontext(),
        path.open("a+b") if path else TemporaryFile() as file,
    ):
        yield Journal(file)
