"""Decodes files to [sample, channel] blocks: with libsndfile where the header is right, and otherwise with FFmpeg."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from modsed_cli.audio.blocks import Block
from modsed_cli.audio.containers import parts_of

BLOCK_SECONDS = 12
BLOCK_VALUES = 2**22


class Undecodable(Exception):
    """A file cannot be decoded. The message gives the reason, worded to follow the file's name."""


class Truncated(Exception):
    """A file ends early: the blocks yielded so far are all that is left of a longer recording."""


def block_length(rate: int, channels: int) -> int:
    return max(min(rate * BLOCK_SECONDS, BLOCK_VALUES // max(channels, 1)), 1)


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Returns False, since soundfile otherwise seeks after each read, which is slow in a compressed file."""
        return False


def decode(path: Path) -> Iterator[Block]:
    """Yields a file's blocks. The format is recognised from the content, never from the extension."""
    if not path.is_file():
        raise Undecodable("there is no such file")
    try:
        str(path).encode()  # a name that is not UTF-8 could not be written to a table
        parts = parts_of(path) if path.stat().st_size else []
    except UnicodeEncodeError as error:
        raise Undecodable("its name is not UTF-8; rename it") from error
    except OSError as error:
        raise Undecodable(f"it cannot be read ({error.strerror})") from error
    for part in parts:
        if len(parts) == 1 and part.is_plain and (file := _open(path)):
            yield from _read(file)
        else:
            from modsed_cli.audio import ffmpeg

            yield from ffmpeg.read(path, part)
        if part.cut:
            raise Truncated


def _open(path: Path) -> soundfile.SoundFile | None:
    if path.suffix.lower() == ".mp3":  # libsndfile would try it as an MP3, and complain on stderr
        return None
    try:
        file = _Sequential(path)
    except (soundfile.LibsndfileError, TypeError):  # a name that ends in .raw gives a TypeError
        return None
    if file.subtype.startswith("MPEG"):  # libsndfile would stop at a length that it guesses from the first frame
        file.close()
        return None
    return file


def _read(file: soundfile.SoundFile) -> Iterator[Block]:
    size, samples = block_length(file.samplerate, file.channels), 0
    as_stored = file.subtype == "PCM_16"  # numpy converts these to floats faster than libsndfile does
    with file:
        try:
            while len(block := file.read(size, "int16" if as_stored else "float32", always_2d=True)):
                samples += len(block)
                yield Block(block * np.float32(2**-15) if as_stored else block, file.samplerate)
        except soundfile.LibsndfileError as error:
            raise Undecodable(f"it is damaged or truncated ({error.error_string.strip('. ')})") from error
        if samples < file.frames < 2**62:
            raise Truncated
