"""Writing that survives a crash, and taking turns with other commands."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from modsed_cli.errors import ModsedError
from modsed_cli.notes import log

PAUSES = 0.05, 0.2, 0.5, 1.5  # Windows replaces no file while anything reads it, even a virus scanner
# What systems keep on a memory card or in an archive: unreadable, or deleted recordings.
SYSTEM_FOLDERS = {"__macosx", "system volume information", "$recycle.bin", "lost+found"}


def is_stream(path: Path) -> bool:
    """/dev/null or a pipe is written to, and must not be replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a hidden path beside `path`, which is removed unless it is committed."""
    partial = path.with_name(f".{path.name[:48]}.{short_hash(os.fsencode(path.name)):x}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        held = sys.platform == "win32" and isinstance(error, PermissionError)
        advice = " If another program has it open, close it there." if held else ""
        raise ModsedError(f"Cannot write {path}: {error.strerror or error}.{advice}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def commit(partial: Path, path: Path) -> None:
    with partial.open("rb+") as written:
        os.fsync(written.fileno())
    for pause in PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path that takes the place of `path` once it is written whole. Users' results go by `outputs`."""
    if is_stream(path):
        yield path
        return
    with staged(path) as partial:
        yield partial
        commit(partial, path)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModsedError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Holds a folder against other modsed commands, and clears what a killed one left half-written."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning(f"Waiting for another modsed command that is writing to {folder}.")
        lock.acquire()
    try:
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def fingerprint(path: Path) -> int:
    """A file's bytes as one int64: equal for copies, whatever their names."""
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes whenever the file does, and except on Windows even if a tool puts its modification time back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def walk(folder: Path, broken_links: list[Path] | None = None) -> list[Path]:
    """The files below a folder, without hidden ones and modsed's own. A linked folder is entered once."""
    found, seen, pending = [], set(), [folder]
    above = set(folder.resolve().parents)
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in seen or real in above:
            continue
        seen.add(real)
        for entry in sorted(os.scandir(current), key=lambda entry: entry.name, reverse=True):
            own_work = entry.name == "work" and (current / "modsed.toml").exists()
            if entry.name.startswith(".") or entry.name.lower() in SYSTEM_FOLDERS or own_work:
                continue
            with suppress(OSError):  # a link that points at itself
                if entry.is_dir():
                    # Links wait until the real folders are done, so that files keep their real names.
                    pending.insert(0 if entry.is_symlink() else len(pending), Path(entry.path))
                elif entry.is_file():
                    found.append(Path(entry.path))
                elif entry.is_symlink() and broken_links is not None:
                    broken_links.append(Path(entry.path))
    return sorted(found)
