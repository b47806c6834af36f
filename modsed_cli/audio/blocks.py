"""Regroups streams of blocks, reads them by row, and cuts excerpts from them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from modsed_cli.core.spans import Span


class Block(NamedTuple):
    samples: np.ndarray
    rate: int


def pieces(blocks: Iterable[np.ndarray], size: int, overlap: int = 0) -> Iterator[np.ndarray]:
    """Yields a stream in pieces of `size` rows that overlap by `overlap`, and then the remaining rows."""
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            joined = np.concatenate(held)
            while len(joined) >= size:
                yield joined[:size]
                joined = joined[size - overlap :]
            held, count = [joined], len(joined)
    if count:
        yield np.concatenate(held)


class BlockReader:
    """Reads a stream of blocks by row number, and holds only the rows that are still to come."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks, self._first = iter(blocks), 0
        self._held = next(self._blocks)

    def reach(self, stop: int) -> int:
        """Reads up to row `stop`, and returns the number of rows read so far. Fewer means that the stream has ended."""
        parts, count = [self._held], self._first + len(self._held)
        while count < stop and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            count += len(block)
        self._held = np.concatenate(parts) if len(parts) > 1 else self._held
        return count

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Returns these rows, repeating the last for any past the end. Later calls cannot ask for earlier rows."""
        rows = rows.clip(max=self.reach(rows.max() + 1) - 1)
        self._held, self._first = self._held[rows.min() - self._first :], rows.min()
        return self._held[rows - self._first]


def excerpts(blocks: Iterable[Block], spans: Iterable[Span]) -> Iterator[tuple[int, list[Block]]]:
    """Yields the index and the blocks of each span, in seconds, that starts before the stream ends.

    The spans must be in order of their starts. Reading stops after the last of them.
    """
    coming, now = enumerate(spans), 0.0
    following = next(coming, None)
    begun: dict[int, tuple[Span, list[Block]]] = {}
    for samples, rate in blocks:
        end = now + len(samples) / rate
        while following and following[1][0] < end:
            begun[following[0]], following = (following[1], []), next(coming, None)
        for number, (span, parts) in list(begun.items()):
            first, last = (max(round((time - now) * rate), 0) for time in span)
            parts.append(Block(samples[first:last], rate))
            if last <= len(samples):
                yield number, begun.pop(number)[1]
        if not (following or begun):
            return
        now = end
    yield from ((number, parts) for number, (_, parts) in begun.items())


def row_excerpts(blocks: Iterable[np.ndarray], spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the index and the rows of each span, like `excerpts` but with spans counted in rows."""
    for number, parts in excerpts((Block(block, 1) for block in blocks), spans):
        yield number, np.concatenate([part.samples for part in parts])
