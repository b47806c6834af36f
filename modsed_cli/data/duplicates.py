"""Finds recordings that are copies of one another: re-encoded, resampled, louder, trimmed or cut from a longer one.

An acoustic fingerprint captures a recording's fine detail. It survives a change of format, rate or gain, and no other
take shares it.

Each frame has a 32-bit word, with a bit for each pair of neighbouring bands: whether their difference in level has just
grown (after Haitsma and Kalker, 2002). The bands are low, where every sample rate and codec keeps even the background
noise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, sparse

from modsed_cli.annotations.events import Annotation
from modsed_cli.audio.blocks import pieces
from modsed_cli.audio.sound import Sound
from modsed_cli.data.extraction import Extraction, extract, workers_within
from modsed_cli.data.store import FeatureStore, StoreEntry

FOLDER = ".sketches"
RATE, WINDOW, HOP, LAG = 4000, 512, 64, 4
FRAME_RATE = RATE / HOP
# Band edges in bins, for two fingerprints: 60 to 320 Hz (a stethoscope may record no more), and 320 to 1700 Hz.
RANGES = [np.arange(8, 42), np.geomspace(41, 220, 34).round().astype(int)]
SILENCE = 1e-14  # far below a 24-bit file's rounding noise
PIECE_FRAMES = 1024
ROUND_MS, TELLING_TIMES = 50, 3  # so many times that are not round cannot agree by chance
T = TypeVar("T", bound=Hashable)
MOST_DIFFERING_BITS = 0.27  # unrelated sounds differ in half
MOST_LEVEL_DRIFT_DB = 3
LEAST_FRAMES = round(0.4 * FRAME_RATE)
AMPLE_FRAMES = round(10 * FRAME_RATE)
NEIGHBOURS = 3  # each recording is compared with this many others that have the same word
SHIFTS_TRIED = 4  # time shifts for each pair, starting with those that align the most words
LOOKED_UP_WORDS = 2**22  # beyond these, only a share of the possible words is looked up


class AcousticFingerprint(NamedTuple):
    words: np.ndarray  # uint32, and 0 in digital silence
    decibels: np.ndarray


class Fingerprinter:
    """Computes fingerprints as rows for the feature store: for each range, a frame's four bytes and its level."""

    width = 5 * len(RANGES)

    def __init__(self) -> None:
        self.identity: dict[str, Any] = {"kind": "sketch", "version": 1}
        self.window = np.hanning(WINDOW).astype(np.float32)

    def rows(self, sound: Sound) -> Iterator[np.ndarray]:
        reach = WINDOW + LAG * HOP
        for piece in pieces(sound.blocks(RATE), reach + (PIECE_FRAMES - 1) * HOP, overlap=reach - HOP):
            if len(piece) >= reach:
                power = np.abs(fft.rfft(sliding_window_view(piece, WINDOW)[::HOP] * self.window)) ** 2
                yield np.hstack([_rows_of(np.add.reduceat(power, edges, axis=1)[:, :-1]) for edges in RANGES])


def _rows_of(bands: np.ndarray) -> np.ndarray:
    bands = bands.clip(min=SILENCE)
    slopes = np.diff(np.log(bands), axis=1)
    bits = np.packbits(slopes[LAG:] > slopes[:-LAG], axis=1)
    return np.column_stack([bits, 10 * np.log10(bands[LAG:].sum(axis=1))])


def read_fingerprints(store: FeatureStore, entry: StoreEntry) -> list[AcousticFingerprint]:
    """Return a recording's acoustic fingerprints, one for each frequency range."""
    rows = store.read(entry) if entry.rows else np.zeros((0, Fingerprinter.width), np.float16)
    parts = np.split(rows, len(RANGES), axis=1)
    return [AcousticFingerprint(part[:, :4].astype(np.uint8).view("<u4").ravel(), part[:, 4].copy()) for part in parts]


def fingerprint_all(work: Path, paths: Sequence[Path]) -> Extraction:
    """Compute and store the acoustic fingerprints that are missing.

    Each entry of the result also has the recording's length, sample rate and file hash.
    """
    return extract(work / FOLDER, Fingerprinter(), paths, workers_within(None))


def stored_fingerprints(work: Path, file_hashes: Container[int] | None = None) -> dict[int, list[AcousticFingerprint]]:
    """Return the stored acoustic fingerprints by file hash, including those of files that are gone."""
    store = FeatureStore(work / FOLDER, Fingerprinter().identity)
    wanted = (entry for entry in store.entries if file_hashes is None or entry.file_hash in file_hashes)
    return {entry.file_hash: read_fingerprints(store, entry) for entry in wanted}


def duplicate_pairs(recordings: Mapping[T, Sequence[AcousticFingerprint]]) -> list[tuple[T, T]]:
    """Return pairs of recordings that share audio. For many copies of one, there are enough pairs to link them all."""
    keys, fingerprints = list(recordings), list(recordings.values())
    found: set[tuple[int, int]] = set()
    for in_range in zip(*fingerprints, strict=True):
        tries: Counter[tuple[int, int]] = Counter()
        for one, other, shift in _candidates(in_range):
            tries[one, other] += 1
            open_question = (one, other) not in found and tries[one, other] <= SHIFTS_TRIED
            if open_question and _same_sound(fingerprints[one], fingerprints[other], shift):
                found.add((one, other))
    return [(keys[one], keys[other]) for one, other in sorted(found)]


def with_same_track(recordings: Mapping[T, tuple[Annotation, float]]) -> list[list[T]]:
    """Return the sets of recordings that have the same events and length, from each one's annotation and seconds.

    They are copies, however they were filtered. Round times, or times that most recordings share, follow a protocol.
    """
    by_track = defaultdict(list)
    for key, (annotation, seconds) in recordings.items():
        times = sorted(round(1000 * time) for event in annotation.events for time in event[:2])
        if sum(time % ROUND_MS != 0 for time in times) >= TELLING_TIMES:
            by_track[round(seconds, 1), *times].append(key)
    return [keys for keys in by_track.values() if 1 < len(keys) <= len(recordings) / 2]


def linked(things: Iterable[T], links: Iterable[Iterable[T]]) -> list[set[T]]:
    """Return the connected components of `things`, where each link joins all of its members."""
    numbers = {thing: number for number, thing in enumerate(dict.fromkeys(things))}
    edges = np.array(
        [edge for link in links for edge in pairwise(numbers[each] for each in link if each in numbers)], int
    ).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(len(numbers), len(numbers)))
    sets = defaultdict(set)
    for thing, component in zip(numbers, sparse.csgraph.connected_components(graph, directed=False)[1], strict=True):
        sets[component].add(thing)
    return list(sets.values())


class KnownDuplicates:
    """The duplicates among a project's present and earlier recordings. Nothing is read until the first look-up."""

    def __init__(self, work: Path, paths: Callable[[], list[Path]]) -> None:
        self.work, self.paths = work, paths

    def of(self, file_hash: int) -> set[int]:
        """Return the file hashes of a file's duplicates."""
        return self._pairs.get(file_hash, set())

    @cached_property
    def _pairs(self) -> dict[int, set[int]]:
        # Read these first, since fingerprint_all deletes the fingerprints of files that are gone.
        fingerprints = stored_fingerprints(self.work)
        store, entries, _ = fingerprint_all(self.work, self.paths())
        fingerprints |= {
            e.file_hash: read_fingerprints(store, e) for e in entries.values() if e.file_hash not in fingerprints
        }
        pairs = defaultdict(set)
        for one, other in duplicate_pairs(fingerprints):
            pairs[one].add(other)
            pairs[other].add(one)
        return pairs


def _candidates(fingerprints: Sequence[AcousticFingerprint]) -> Iterator[tuple[int, int, int]]:
    """Yield the pairs of indices whose fingerprints share a word, each with its shift in frames.

    Those that share the most words come first. Sorting the words finds them without trying every pair.
    """
    one_in = min(1 + sum(len(each.words) for each in fingerprints) // LOOKED_UP_WORDS, 3)
    found = [np.zeros((3, 0), np.uint32)]
    for index, fingerprint in enumerate(fingerprints):
        words, frames = np.unique(fingerprint.words, return_index=True)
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


def _same_sound(one: Sequence[AcousticFingerprint], other: Sequence[AcousticFingerprint], shift: int) -> bool:
    """Whether two recordings agree wherever they overlap, with frame 0 of `other` on frame `shift` of `one`."""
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


def _level(ranges: Sequence[AcousticFingerprint], frames: slice) -> np.ndarray:
    """Return each frame's level in dB, floored at 40 under the peak, since a copy may round softer sound away."""
    decibels = np.max([each.decibels[frames] for each in ranges], axis=0).astype(float)
    return decibels.clip(min=decibels.max() - 40)
