"""Holds the length in a WAV, RF64, W64, AIFF, CAF or AU header against the bytes that the file has."""

import re
import struct
from mmap import mmap
from typing import NamedTuple

UNKNOWN_LENGTH = 0x7F000000  # a program that writes to a pipe declares about 2 or 4 GB
TAGS = (b"ID3\2", b"ID3\3", b"ID3\4", b"APETAGEX", b"LYRICSBEGIN")
CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}|\(c\) ")
NOT_ZERO = re.compile(rb"[^\0]")
SLACK_BYTES = 128  # an ID3v1 tag, or padding


class Dialect(NamedTuple):
    first_chunk: int
    header: struct.Struct  # a chunk's name and size
    samples: bytes  # the name of the chunk that holds them
    preamble: int = 0  # bytes in that chunk before the first sample
    alignment: int = 2
    size_has_header: bool = False


_WAV = Dialect(12, struct.Struct("<4sI"), b"data")
DIALECTS = {
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"BW64": _WAV,
    b"RIFX": Dialect(12, struct.Struct(">4sI"), b"data"),
    b"FORM": Dialect(12, struct.Struct(">4sI"), b"SSND", preamble=8),
    b"riff": Dialect(40, struct.Struct("<4s12xQ"), b"data", alignment=8, size_has_header=True),
    b"caff": Dialect(8, struct.Struct(">4sQ"), b"data", preamble=4, alignment=1),
}


class Samples(NamedTuple):
    """Where a file's samples begin, and how its header is wrong about their end, if it is."""

    start: int
    runs_on: bool = False  # they go on to the end of the file
    cut: bool = False
    next_file: int | None = None  # where another file was joined on


def _chunk(content: mmap | bytes, at: int, dialect: Dialect) -> tuple[bytes, int, int]:
    """Its name, and where its body starts and stops."""
    name, size = dialect.header.unpack_from(content, at)
    body = at + dialect.header.size
    return name, body, max((at if dialect.size_has_header else body) + size, body)


def find_samples(content: mmap | bytes, origin: int = 0) -> Samples | None:
    """None for other formats, and for a header that is past understanding."""
    magic = content[origin : origin + 4]
    if magic == b".snd" and len(content) >= origin + 12:
        start, size = struct.unpack_from(">II", content, origin + 4)
        return _judge(content, origin, origin + start, origin + start + size, _WAV, size >= UNKNOWN_LENGTH)
    if not (dialect := DIALECTS.get(magic)):
        return None
    at, long_size = origin + dialect.first_chunk, None
    while at + dialect.header.size <= len(content):
        name, body, stop = _chunk(content, at, dialect)
        if name == b"ds64":
            long_size = int.from_bytes(content[body + 8 : body + 16], "little")
        if name == dialect.samples:
            stop = stop if long_size is None else body + long_size
            if long_size is not None or dialect.header.size > 8:
                unknown = stop >= 2**62 or stop - body in (2**31 - 1, 2**32 - 1)
            else:  # a finished header gives the whole file a size that holds the samples
                unknown = stop - body >= UNKNOWN_LENGTH or _chunk(content, origin, dialect)[2] + SLACK_BYTES < stop
            return _judge(content, origin, body + dialect.preamble, stop, dialect, unknown)
        at = stop + -(stop - origin) % dialect.alignment
    return None


def _judge(content: mmap | bytes, origin: int, start: int, stop: int, dialect: Dialect, unknown: bool) -> Samples:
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
    # Zeros alone are room that a recorder set aside, unless the header admits to no samples at all.
    return Samples(start, runs_on=stop <= start or bool(NOT_ZERO.search(content, stop)))


def _after_chunks(content: mmap | bytes, at: int, dialect: Dialect, magic: bytes) -> int:
    """Where the chunks that follow the samples end; `at` itself if what follows is more samples."""
    here = at
    while here + dialect.header.size <= len(content):
        name, _, stop = _chunk(content, here, dialect)
        if name == magic:
            return here
        if not CHUNK_NAME.fullmatch(name) or stop > len(content) + SLACK_BYTES:
            break
        here = stop + -(stop - here) % dialect.alignment
    # Samples can look like a chunk by chance, but hardly like one that ends where a file's metadata could.
    return here if here - at < 2**16 or len(content) - here < 2**16 else at
