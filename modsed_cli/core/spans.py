"""Arithmetic on spans of time, which are (start, stop) pairs in seconds."""

from collections.abc import Iterable

import numpy as np

Span = tuple[float, float]


def joined(spans: Iterable[Span]) -> list[Span]:
    """Returns the spans in order, with those that overlap or touch merged."""
    kept: list[Span] = []
    for start, stop in sorted(spans):
        if kept and start <= kept[-1][1]:
            kept[-1] = kept[-1][0], max(kept[-1][1], stop)
        elif stop > start:
            kept.append((start, stop))
    return kept


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    kept, ahead = [], joined(holes)[::-1]
    for start, stop in joined(spans):
        while ahead and ahead[-1][1] <= stop:
            hole = ahead.pop()
            kept.append((start, hole[0]))
            start = max(start, hole[1])
        kept.append((start, min(stop, ahead[-1][0]) if ahead else stop))
    return [(start, stop) for start, stop in kept if stop > start]


def overlap(span: Span, others: Iterable[Span]) -> float:
    """Returns the seconds that a span shares with others, which must not overlap one another."""
    return sum(max(min(span[1], stop) - max(span[0], start), 0) for start, stop in others)


def shared(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """Returns the intersection of two sets of spans."""
    spans = list(spans)
    return without(spans, without(spans, others))


def length(spans: Iterable[Span]) -> float:
    return sum(stop - start for start, stop in spans)


def true_spans(active: np.ndarray) -> np.ndarray:
    """Returns a row of (start, stop) indices for each run of True."""
    return np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2)
