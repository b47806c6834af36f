"""Which recordings are copies of one another: re-encoded, resampled, louder, trimmed or cut from a longer one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from modsed_cli.data.sketches import FRAME_RATE, Sketch, read_sketches, sketch_all, stored_sketches

T = TypeVar("T", bound=Hashable)
MOST_DIFFERING_BITS = 0.27  # unrelated sounds differ in half
MOST_LEVEL_DRIFT_DB = 3
LEAST_FRAMES = round(0.4 * FRAME_RATE)
AMPLE_FRAMES = round(10 * FRAME_RATE)
NEIGHBOURS = 3  # of the recordings that have a word, each is compared with so many
SHIFTS_TRIED = 4  # for a pair: those with the most words in common
LOOKED_UP_WORDS = 2**22  # beyond these, only a share of the possible words is looked up


def copies(recordings: Mapping[T, Sequence[Sketch]]) -> list[tuple[T, T]]:
    """The pairs of recordings that share their sound. Among many copies of one, enough pairs to link them all."""
    keys, sketches = list(recordings), list(recordings.values())
    found: set[tuple[int, int]] = set()
    for in_range in zip(*sketches, strict=True):
        tries: Counter[tuple[int, int]] = Counter()
        for one, other, shift in _candidates(in_range):
            tries[one, other] += 1
            open_question = (one, other) not in found and tries[one, other] <= SHIFTS_TRIED
            if open_question and _same_sound(sketches[one], sketches[other], shift):
                found.add((one, other))
    return [(keys[one], keys[other]) for one, other in sorted(found)]


def linked(things: Iterable[T], links: Iterable[Iterable[T]]) -> list[set[T]]:
    """Things in sets, so that the members of each link share one."""
    numbers = {thing: number for number, thing in enumerate(dict.fromkeys(things))}
    edges = np.array(
        [edge for link in links for edge in pairwise(numbers[each] for each in link if each in numbers)], int
    ).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(len(numbers), len(numbers)))
    sets = defaultdict(set)
    for thing, component in zip(numbers, connected_components(graph, directed=False)[1], strict=True):
        sets[component].add(thing)
    return list(sets.values())


class KnownCopies:
    """Among a project's recordings and those that it had earlier. Nothing is read until it is asked."""

    def __init__(self, work: Path, paths: Callable[[], list[Path]]) -> None:
        self.work, self.paths = work, paths

    def of(self, fingerprint: int) -> set[int]:
        """The fingerprints of a file's copies."""
        return self._pairs.get(fingerprint, set())

    @cached_property
    def _pairs(self) -> dict[int, set[int]]:
        sketches = stored_sketches(self.work)  # first, since sketching clears those of files that are gone
        store, entries, _ = sketch_all(self.work, self.paths())
        sketches |= {e.fingerprint: read_sketches(store, e) for e in entries.values() if e.fingerprint not in sketches}
        pairs = defaultdict(set)
        for one, other in copies(sketches):
            pairs[one].add(other)
            pairs[other].add(one)
        return pairs


def _candidates(sketches: Sequence[Sketch]) -> Iterator[tuple[int, int, int]]:
    """Pairs that have a word in common, with the shift between them. Sorting finds them without trying every pair."""
    one_in = min(1 + sum(len(each.words) for each in sketches) // LOOKED_UP_WORDS, 3)
    found = [np.zeros((3, 0), np.uint32)]
    for index, sketch in enumerate(sketches):
        words, frames = np.unique(sketch.words, return_index=True)
        kept = (words > 0) & (words % one_in == 0)
        found.append(np.stack([words[kept], np.full(kept.sum(), index), frames[kept]]).astype(np.uint32))
    table = np.concatenate(found, axis=1)
    words, owners, frames = table[:, np.argsort(table[0], kind="stable")]
    pairs = []
    for step in range(1, NEIGHBOURS + 1):
        at = np.flatnonzero(words[step:] == words[:-step])
        pairs.append(np.column_stack([owners[at], owners[at + step], frames[at].astype(int) - frames[at + step]]))
    distinct, votes = np.unique(np.concatenate(pairs), axis=0, return_counts=True)
    yield from map(tuple, distinct[np.argsort(-votes, kind="stable")].tolist())


def _same_sound(one: Sequence[Sketch], other: Sequence[Sketch], shift: int) -> bool:
    """Whether they agree wherever they overlap, once frame 0 of the other lies on frame `shift` of the one."""
    lengths = len(one[0].words), len(other[0].words)
    start, stop = max(shift, 0), min(lengths[0], lengths[1] + shift)
    if stop - start < min(min(lengths) / 4, AMPLE_FRAMES):
        return False
    here, there = slice(start, stop), slice(start - shift, stop - shift)
    if not any(_same_bits(a.words[here], b.words[there]) for a, b in zip(one, other, strict=True)):
        return False
    # Other sounds mixed over the same background change few bits, but they change the level.
    gains = _level(one, here) - _level(other, there)
    return bool(np.quantile(np.abs(gains - np.median(gains)), 0.95) < MOST_LEVEL_DRIFT_DB)


def _same_bits(one: np.ndarray, other: np.ndarray) -> bool:
    differing = (one ^ other)[(one | other) > 0]
    return len(differing) >= LEAST_FRAMES and np.unpackbits(differing.view(np.uint8)).mean() < MOST_DIFFERING_BITS


def _level(ranges: Sequence[Sketch], frames: slice) -> np.ndarray:
    """In dB, down to 40 under the peak: what is softer may have been rounded away in a copy."""
    decibels = np.max([each.decibels[frames] for each in ranges], axis=0).astype(float)
    return decibels.clip(min=decibels.max() - 40)
