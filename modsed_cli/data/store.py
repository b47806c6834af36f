"""The feature store: HDF5 shards that describe themselves and never change once written."""

import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
import xxhash

from modsed_cli.audio.blocks import Block
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.audio.timeline import given_expansion
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.files import replacing
from modsed_cli.core.hashes import digest, short_hash, stamp
from modsed_cli.core.logs import progress
from modsed_cli.core.machine import open_files_allowed
from modsed_cli.storage.file_hashes import FileHashes
from modsed_cli.storage.identity import Identity, Status, status

FORMAT, VERSION = "modsed-features", 3
MOST_OPEN_SHARDS, STORES_AT_ONCE = 128, 6
CHUNK_BYTES, WRITE_BYTES = 2**16, 2**22


class Extractor(Protocol):
    identity: dict[str, Any]
    width: int

    def rows(self, sound: Sound) -> Iterator[np.ndarray]: ...


class StoreEntry(NamedTuple):
    shard: Path
    source: str
    stamp: Sequence[int]
    file_hash: int = 0  # a hash of the file's bytes
    content: int = 0  # a hash of its samples (before version 3, of its rows), equal in any lossless format
    start: int = 0
    rows: int = 0
    seconds: float = 0
    rate: int = 0
    skipped: Sequence[Sequence[float]] = ()  # the spans that a triggered recorder left out
    failure: str | None = None
    version: int = VERSION


class HashedSound(Sound):
    """Hashes its samples as they are read. Features would not do: they round differently on each kind of processor."""

    content = 0

    def decoded(self) -> Iterator[Block]:
        samples = xxhash.xxh3_64()
        for block in super().decoded():
            samples.update(np.ascontiguousarray(block.samples).data)
            yield block
        self.content = short_hash(f"{self.rate} {self.seconds} {samples.hexdigest()}".encode())


class RowWriter:
    """Appends to the checksummed dataset `rows`, in large writes: each call into h5py blocks all threads."""

    def __init__(self, file: h5py.File, width: int) -> None:
        chunks = (max(CHUNK_BYTES // (2 * width), 1), width)
        self._rows = file.create_dataset(
            "rows", (0, width), "f2", maxshape=(None, width), chunks=chunks, fletcher32=True
        )
        self._waiting: list[np.ndarray] = []
        self.count = self._written = 0

    def append(self, block: np.ndarray) -> None:
        self._waiting.append(block)
        self.count += len(block)
        if (self.count - self._written) * block[:1].nbytes >= WRITE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            block, self._waiting = np.concatenate(self._waiting), []
            self._rows.resize(self.count, axis=0)
            self._rows[self._written :], self._written = block, self.count


class DeferringFile(io.FileIO):
    """A file that defers write errors until `check` or the end, because HDF5 crashes on a full disk."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)

    def check(self) -> None:
        if self.error:
            raise self.error

    def __exit__(self, *_: object) -> None:
        self.close()
        self.check()


@contextmanager
def _reading(shard: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise ModsedError(f"The feature file {shard} is damaged. Delete it and run {command('features')}.") from error


def _was_mistimed(path: Path) -> bool:
    """Whether a recording's features are wrong in stores before version 3, which hold every file in its own time."""
    timeline = Sound(path).timeline
    if timeline.expansion > 1:
        raise ModsedError(
            f"{path} is time-expanded, and this project was made to hear it slowed down. To go on so, put "
            f"`time_expansion = 1` at the top of modsed.toml. For true times, start anew with {command('init')}."
        )
    return not timeline.is_plain


class FeatureStore:
    """The stored rows of one extractor. Those of other settings share the folder, but are never mixed in."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        if expansion := given_expansion.get():
            identity = identity | {"time_expansion": expansion}
        self.folder, self.identity = folder, identity
        self.prefix = f"{identity['kind']}-{digest(identity)}"
        self._open = lru_cache(maxsize=min(MOST_OPEN_SHARDS, open_files_allowed() // STORES_AT_ONCE))(self._open_rows)
        self.entries = [entry for shard in sorted(folder.glob(f"{self.prefix}-*.h5")) for entry in self._index(shard)]
        self.entries.sort(key=lambda entry: entry.version)  # so that a file's entry in the newest format wins
        self._by_stamp = {(entry.source, *entry.stamp): entry for entry in self.entries}
        self._by_source = {entry.source: entry for entry in self.entries}
        self._file_hashes = FileHashes(folder.parent)
        self._by_file_hash = {entry.file_hash: entry for entry in self.entries}
        self._sizes = {entry.stamp[0] for entry in self.entries}

    def _index(self, shard: Path) -> list[StoreEntry]:
        with _reading(shard), h5py.File(shard, locking=False) as file:
            header = json.loads(file["header"][:].tobytes())
            if header["version"] > VERSION:
                raise ModsedError(f"{shard} has format version {header['version']}, from a newer modsed. Upgrade.")
            if header["format"] != FORMAT or header["settings"] != self.identity:
                raise ValueError("its settings are not those in its name")
            return [
                StoreEntry(shard, file_hash=fields.pop("fingerprint", 0), **fields, version=header["version"])
                for fields in header["recordings"]
            ]

    def _source(self, path: Path) -> str:
        try:
            return os.path.relpath(path, self.folder)
        except ValueError:  # on Windows, no relative path leads to another drive
            return str(path.resolve())

    def find(self, path: Path) -> StoreEntry | None:
        """Return the entry for a file's present content, or None. A moved or copied file is found by its hash."""
        current = stamp(path)
        entry = self._by_stamp.get((self._source(path), *current))
        if entry is None and current[0] in self._sizes and os.access(path, os.R_OK):
            entry = self._by_file_hash.get(self._file_hashes.of(path))
        return None if entry and entry.version < 3 and _was_mistimed(path) else entry

    def find_all(self, paths: Iterable[Path]) -> dict[Path, StoreEntry | None]:
        """Return each path's entry, or None. This is slow in a copied project, where each file must be hashed once."""
        entries: dict[Path, StoreEntry | None] = dict.fromkeys(paths)
        with progress("checking recordings", len(entries)) as advance:
            for path in entries:
                entries[path] = self.find(path)
                advance()
        return entries

    def status(self, path: Path) -> Status:
        """Return the status of a file's features: stale if the store only has those of an earlier file at this path."""
        found = self.find(path)
        stored = found or self._by_source.get(self._source(path))
        wanted = Identity(self.prefix, digest(found.stamp if found else stamp(path)))
        return status(Identity(self.prefix, digest(stored.stamp)) if stored else None, wanted)

    @staticmethod
    def _open_rows(shard: Path) -> h5py.Dataset:
        return h5py.File(shard, locking=False, rdcc_nbytes=0)["rows"]

    def read(self, entry: StoreEntry, start: int = 0, stop: int | None = None) -> np.ndarray:
        stop = entry.rows if stop is None else min(stop, entry.rows)
        with _reading(entry.shard):
            return self._open(entry.shard)[entry.start + start : entry.start + stop]

    def drop_outdated(self, used: Iterable[StoreEntry]) -> None:
        """Deletes the shards whose every recording has since changed or gone."""
        live = {entry.shard for entry in used}
        for entry in self.entries:
            path = Path(os.path.normpath(self.folder / entry.source))
            if entry.shard not in live and path.is_file() and stamp(path) == tuple(entry.stamp):
                live.add(entry.shard)
        for shard in {entry.shard for entry in self.entries} - live:
            with suppress(PermissionError):  # on Windows, while a training reads it; the next command tries again
                shard.unlink()

    def add_shard(self, extractor: Extractor, paths: Iterable[Path]) -> None:
        shard = self.folder / f"{self.prefix}-{uuid.uuid4().hex[:12]}.h5"
        with replacing(shard) as partial, DeferringFile(partial) as raw, h5py.File(raw, "w", libver="v110") as file:
            rows = RowWriter(file, extractor.width)
            recordings = []
            for path in paths:
                recordings.append(self._append(rows, extractor, path))
                raw.check()
            rows.flush()
            header = {"format": FORMAT, "version": VERSION, "settings": self.identity, "recordings": recordings}
            file.create_dataset("header", data=np.frombuffer(json.dumps(header).encode(), "u1"), fletcher32=True)

    def _append(self, rows: RowWriter, extractor: Extractor, path: Path) -> dict[str, Any]:
        known: dict[str, Any] = {"source": self._source(path), "stamp": stamp(path)}
        if not os.access(path, os.R_OK):
            return known | {"failure": "there is no permission to read it"}
        known["fingerprint"] = self._file_hashes.of(path)
        sound, start = HashedSound(path), rows.count
        try:
            for block in extractor.rows(sound):
                rows.append(block.astype(np.float16))
        except BadAudio as error:
            return known | {"failure": error.reason}
        found = {
            "content": sound.content,
            "start": start,
            "rows": rows.count - start,
            "seconds": sound.seconds,
            "rate": sound.rate,
            "skipped": sound.timeline.skipped,
        }
        return known | found
