"""Hashes of files, bytes and settings."""

import hashlib
import json
from pathlib import Path


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def hash_file(path: Path) -> int:
    """A file's bytes as one int64: equal for copies, whatever their names."""
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes whenever the file does, and except on Windows even if a tool puts its modification time back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
