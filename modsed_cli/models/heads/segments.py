"""From the events head's scores and onsets to events, in memory that does not grow with a recording's length."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modsed_cli.config.decoding import ClassDecoding, Decoding
from modsed_cli.config.grid import runs
from modsed_cli.models.heads.base import Found

FAINTEST = 0.05
SHARED_TIME = 0.3  # an event that stronger ones cover less than this is another sound


class Candidate(NamedTuple):
    event: Found
    sounds: float  # how many are on meanwhile


def find(blocks: Iterable[np.ndarray], decoding: Decoding) -> list[Found]:
    """Events of any confidence, in order of time."""
    found: list[Found] = []
    group: list[Candidate] = []
    reach = 0.0
    for candidate in sorted(_candidates(blocks, decoding)):
        if candidate.event.start >= reach:
            found += _one_label_a_sound(group)
            group = []
        group.append(candidate)
        reach = max(reach, candidate.event.stop)
    return sorted(found + _one_label_a_sound(group))


def _candidates(blocks: Iterable[np.ndarray], decoding: Decoding) -> Iterator[Candidate]:
    """Holds back only the runs of frames that are still on at a block's end."""
    classes, position = len(decoding.classes), 0
    still_on: dict[int, list[np.ndarray]] = {}

    def finish(column: int, stop: int) -> Iterator[Candidate]:
        run = np.concatenate(still_on.pop(column), 1)
        return _split(run, stop - run.shape[1], column, decoding.classes[column])

    for block in filter(len, blocks):
        on, sounds = block[:, :classes] > FAINTEST, block[:, :classes].sum(1)
        for column in [column for column in still_on if not on[0, column]]:
            yield from finish(column, position)
        for column in np.flatnonzero(on.any(0)).tolist():
            values = np.stack([block[:, column], block[:, classes + column], sounds])
            for start, stop in runs(on[:, column]).tolist():
                still_on.setdefault(column, []).append(values[:, start:stop])
                if stop < len(block):
                    yield from finish(column, position + stop)
        position += len(block)
    for column in list(still_on):
        yield from finish(column, position)


def _split(run: np.ndarray, position: int, column: int, tuned: ClassDecoding) -> Iterator[Candidate]:
    """A run is cut at its onsets. In each piece, an event lasts while the score is above half of its peak."""
    (scores, onsets, sounds), shortest = run, tuned.shortest_frames
    if len(scores) < shortest:
        return
    for left, right in pairwise([0, *_peaks(onsets, tuned.onset_threshold, shortest), len(scores)]):
        piece = scores[left:right]
        peak = float(piece.max())
        for start, stop in _bridged(runs(piece > peak / 2).tolist(), tuned.bridge_frames):
            if stop - start >= shortest:
                # A score is the share of its frame that the event covers, which places an edge within the frame.
                early = float(piece[max(start - 1, 0) : start + 1].sum()) / peak - 1
                late = float(piece[stop - 1 : stop + 1].sum()) / peak - 1
                edges = position + left + start - early, position + left + stop + late
                event = Found(*edges, column, float(piece[start:stop].mean()))
                if event.stop > event.start:
                    yield Candidate(event, float(sounds[left + start : left + stop].mean()))


def _peaks(onsets: np.ndarray, threshold: float, apart: float) -> list[int]:
    """The highest frame of each rise above the threshold. A rise ends where it has fallen to half of that."""
    peaks: list[int] = []
    for start, stop in runs(onsets > threshold / 2).tolist():
        peak = start + int(onsets[start:stop].argmax())
        if peak and onsets[peak] > threshold and (not peaks or peak - peaks[-1] >= apart):
            peaks.append(peak)
    return peaks


def _bridged(spans: list[list[int]], gap: float) -> list[list[int]]:
    kept = spans[:1]
    for start, stop in spans[1:]:
        if start - kept[-1][1] <= gap:
            kept[-1][1] = stop
        else:
            kept.append([start, stop])
    return kept


def _one_label_a_sound(group: list[Candidate]) -> list[Found]:
    """The surest come first. One that lies under others is kept only if more sounds are on than they explain."""
    if len(group) < 2:
        return [each.event for each in group]
    origin = int(min(each.event.start for each in group))
    explained, kept = np.zeros(int(max(each.event.stop for each in group)) + 2 - origin, np.int16), []
    for event, sounds in sorted(group, key=lambda each: -each.event.confidence):
        start = round(event.start) - origin
        span = explained[start : max(round(event.stop) - origin, start + 1)]
        if (covered := span.mean()) < SHARED_TIME or sounds - covered > 0.5:
            span += 1
            kept.append(event)
    return kept
