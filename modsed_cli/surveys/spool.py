"""Buffers a recording's frame scores on disk, so that memory does not grow with its length times its classes."""

import io
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

IN_MEMORY_BYTES = 2**20


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._blocks: list[tuple[int, int]] = []  # byte offset and frames
        self.classes = self.frames = 0

    def append(self, block: np.ndarray) -> None:
        self._blocks.append((self._file.seek(0, io.SEEK_END), len(block)))
        self._file.write(block.astype(np.float32).tobytes())
        self.classes, self.frames = block.shape[1], self.frames + len(block)

    def blocks(self) -> Iterator[np.ndarray]:
        for offset, frames in self._blocks:
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(4 * frames * self.classes), np.float32).reshape(frames, self.classes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
