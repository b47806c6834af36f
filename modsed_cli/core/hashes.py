"""Hashes of files, bytes and settings."""

import hashlib
import json
from pathlib import Path


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def hash_file(path: Path) -> int:
    """Returns an int64 hash of a file's bytes, which is equal for copies whatever their names."""
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)


def stamp(path: Path) -> tuple[int, int, int]:
    """Returns a file's size, mtime and ctime, which change whenever the file does.

    Except on Windows, they change even if a tool restores the modification time.
    """
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
