"""Recognises detections by their text, when they were printed or copied away from their folder's record of outputs.

The user's state folder keeps a hash of each text. It holds no names or events, and `detect` works without it.
"""

import hashlib
import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from modsed_cli.core.errors import ModsedError
from modsed_cli.core.machine import state_folder
from modsed_cli.storage.append_log import AppendLog

CLOCK_SLACK = 2  # seconds: some file systems round their times
NAMED_BYTES = 2**20  # the longest text that can be recognised when it is stored with `only_as`


class _Register(AppendLog):
    def clear(self) -> None:
        self.first_made: dict[str, float] = {}

    def take(self, line: dict[str, Any], place: int) -> None:
        self.first_made.setdefault(line["hash"], line["time"])


_shared = lru_cache(maxsize=1)(_Register)


def _register() -> _Register:
    register = _shared(state_folder() / "detections.jsonl")
    register.refresh()
    return register


class DetectionText:
    """The text of detections as it is written. Only its hash and its first bytes are kept."""

    def __init__(self) -> None:
        self._hash, self._opening = hashlib.sha256(b"\0"), b""

    def add(self, part: str) -> str:
        content = part.encode(errors="surrogateescape").replace(b"\r\n", b"\n")
        self._hash.update(content)
        self._opening += content[: NAMED_BYTES - len(self._opening)]
        return part

    def remember(self, only_as: str = "") -> None:
        """Stores the text's hash, so that `is_known_detection` recognises it.

        For a text that a person could write too, such as a track with no events, pass the file's name as `only_as`. The
        text is then recognised only under that name.
        """
        register, key = _register(), _hash(self._opening, only_as) if only_as else self._hash.hexdigest()[:20]
        if key not in register.first_made:
            with suppress(OSError, ModsedError):
                register.path.parent.mkdir(parents=True, exist_ok=True)
                register.append({"hash": key, "time": round(time.time())})


def _hash(content: bytes, name: str = "") -> str:
    return hashlib.sha256(os.fsencode(name) + b"\0" + content.replace(b"\r\n", b"\n")).hexdigest()[:20]


def is_known_detection(path: Path) -> bool:
    """Whether a file's text is one that `detect` wrote or printed.

    A text that a person could have written counts only if the file is no older than the stored hash, and its folder
    holds other detections.
    """
    if not (known := _register().first_made):
        return False
    content = path.read_bytes()
    if _hash(content) in known:
        return True
    made = known.get(_hash(content, path.name))
    if made is None or path.stat().st_mtime < made - CLOCK_SLACK:
        return False
    return _holds_a_detection(path.parent.absolute(), path.suffix, path.parent.stat().st_mtime_ns, len(known))


@lru_cache(maxsize=64)
def _holds_a_detection(folder: Path, ending: str, *_changes: int) -> bool:
    known = _register().first_made
    return any(_hash(path.read_bytes()) in known for path in folder.glob(f"*{ending}") if path.is_file())
