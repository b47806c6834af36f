"""Checks the length in a WAV, RF64, W64, AIFF, CAF or AU header against the bytes that the file has."""

import re
import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple, Protocol

UNKNOWN_LENGTH = 0x7F000000  # a program that writes to a pipe declares about 2 or 4 GB
TAGS = (b"ID3\2", b"ID3\3", b"ID3\4", b"APETAGEX", b"LYRICSBEGIN")
CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}|\(c\) ")
NOT_ZERO = re.compile(rb"[^\0]")
SLACK_BYTES = 128  # an ID3v1 tag, or padding


class Dialect(NamedTuple):
    """How one file format lays out its chunks."""

    first_chunk: int
    header: struct.Struct  # a chunk's name and size
    samples: bytes  # the name of the chunk that holds the samples
    preamble: int = 0  # bytes in that chunk before the first sample
    alignment: int = 2
    size_has_header: bool = False


WAV = Dialect(12, struct.Struct("<4sI"), b"data")
DIALECTS = {
    b"RIFF": WAV,
    b"RF64": WAV,
    b"BW64": WAV,
    b"RIFX": Dialect(12, struct.Struct(">4sI"), b"data"),
    b"FORM": Dialect(12, struct.Struct(">4sI"), b"SSND", preamble=8),
    b"riff": Dialect(40, struct.Struct("<4s12xQ"), b"data", alignment=8, size_has_header=True),
    b"caff": Dialect(8, struct.Struct(">4sQ"), b"data", preamble=4, alignment=1),
}


class Samples(NamedTuple):
    """The offset of a file's first sample, and how the header is wrong about where the samples end, if it is."""

    start: int
    runs_on: bool = False  # they go on to the end of the file
    cut: bool = False  # the file is truncated
    next_file: int | None = None  # where another file was joined on


class Chunk(NamedTuple):
    name: bytes
    body: int  # where its content starts
    stop: int  # where its header says that the content stops
    end: int  # after the padding, where the next chunk starts
    is_long: bool  # whether its size was given in 64 bits


class Bytes(Protocol):
    def __getitem__(self, span: slice, /) -> bytes: ...


def chunks(content: Bytes, at: int, dialect: Dialect = WAV) -> Iterator[Chunk]:
    """Yields the chunks from byte `at` on, for as long as there is a whole header."""
    long_size = None
    while len(header := content[at : at + dialect.header.size]) == dialect.header.size:
        (name, size), body = dialect.header.unpack(header), at + dialect.header.size
        stop = max((at if dialect.size_has_header else body) + size, body)
        if name == b"ds64":  # RF64 keeps the size of its samples here
            long_size = int.from_bytes(content[body + 8 : body + 16], "little")
        elif name == dialect.samples and long_size is not None:
            stop = body + long_size
        at = stop + -(stop - at) % dialect.alignment
        yield Chunk(name, body, stop, at, long_size is not None or dialect.header.size > 8)


def find_samples(content: mmap | bytes, origin: int = 0) -> Samples | None:
    """Returns where the samples of the file at `origin` lie, or None for another format or an unreadable header."""
    magic = content[origin : origin + 4]
    if magic == b".snd" and len(content) >= origin + 12:
        start, size = struct.unpack_from(">II", content, origin + 4)
        return _check_length(content, origin, origin + start, origin + start + size, WAV, size >= UNKNOWN_LENGTH)
    if not (dialect := DIALECTS.get(magic)):
        return None
    for name, body, stop, _, is_long in chunks(content, origin + dialect.first_chunk, dialect):
        if name == dialect.samples:
            if is_long:
                unknown = stop >= 2**62 or stop - body in (2**31 - 1, 2**32 - 1)
            else:  # in a finished header, the size of the whole file includes the samples
                whole = next(chunks(content, origin, dialect))
                unknown = stop - body >= UNKNOWN_LENGTH or whole.stop + SLACK_BYTES < stop
            return _check_length(content, origin, body + dialect.preamble, stop, dialect, unknown)
    return None


def _check_length(
    content: mmap | bytes, origin: int, start: int, stop: int, dialect: Dialect, unknown: bool
) -> Samples:
    """Compares `stop`, the header's end of the samples, with the bytes there. `unknown` says that it is unreliable."""
    if stop > len(content):
        return Samples(start, runs_on=unknown, cut=not unknown and stop > len(content) + 1)
    padded = stop + -(stop - origin) % dialect.alignment
    magic = content[origin : origin + 4]
    for at in dict.fromkeys([padded, stop]):  # some programs forget the padding
        rest = _after_chunks(content, at, dialect, magic)
        if content[rest : rest + 4] == magic:
            return Samples(start, next_file=rest)
        if rest > at or len(content) - at <= SLACK_BYTES or content[at : at + 16].startswith(TAGS):
            return Samples(start)
    # Trailing zeros are space that a recorder reserved, unless the header states that there are no samples.
    return Samples(start, runs_on=stop <= start or bool(NOT_ZERO.search(content, stop)))


def _after_chunks(content: mmap | bytes, at: int, dialect: Dialect, magic: bytes) -> int:
    """Returns the offset at which the chunks after the samples end, or `at` itself if more samples follow."""
    here = at
    for chunk in chunks(content, at, dialect):
        if chunk.name == magic:
            return here
        if not CHUNK_NAME.fullmatch(chunk.name) or chunk.stop > len(content) + SLACK_BYTES:
            break
        here = chunk.end
    # Samples can look like a chunk by chance, so accept chunks only if they are short or end near the file's end.
    return here if here - at < 2**16 or len(content) - here < 2**16 else at
