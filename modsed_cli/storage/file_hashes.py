"""Remembers the hashes of audio files, so that a copied or moved project reads each file only once."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from modsed_cli.core.hashes import hash_file, short_hash, stamp

FILE_NAME = ".fingerprints"
LINE = re.compile(rb"v1 (-?\d+) (-?\d+)\n")  # the format's version, a file's place and stamp, and its fingerprint


class FileHashes:
    """Lines are only ever added, so commands can share the file. A line that a crash cut short is passed over."""

    def __init__(self, work: Path) -> None:
        self.path = work / FILE_NAME

    @cached_property
    def _known(self) -> dict[int, int]:
        lines = LINE.findall(self.path.read_bytes()) if self.path.exists() else []
        return {int(key): int(file_hash) for key, file_hash in lines}

    def of(self, audio: Path) -> int:
        key = short_hash(os.fsencode(audio.resolve()) + str(stamp(audio)).encode())
        if key not in self._known:
            self._known[key] = file_hash = hash_file(audio)
            with suppress(OSError), self.path.open("ab") as file:  # a read-only project still works
                file.write(b"v1 %d %d\n" % (key, file_hash))
        return self._known[key]
