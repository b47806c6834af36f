"""Arithmetic on spans of time, which are (start, stop) pairs in seconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter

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


def overlapping(span: Span, others: Sequence[Span]) -> Sequence[Span]:
    """Returns the others that overlap a span. They must be in order, and not overlap one another."""
    return others[bisect_right(others, span[0], key=itemgetter(1)) : bisect_left(others, span[1], key=itemgetter(0))]


def overlap(span: Span, others: Sequence[Span]) -> float:
    """Returns the seconds that a span shares with others, which must be as for `overlapping`."""
    return sum(min(span[1], stop) - max(span[0], start) for start, stop in overlapping(span, others))


def shared(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """Returns the intersection of two sets of spans."""
    spans = list(spans)
    return without(spans, without(spans, others))


def length(spans: Iterable[Span]) -> float:
    return sum(stop - start for start, stop in spans)


def true_spans(active: np.ndarray) -> np.ndarray:
    """Returns a row of (start, stop) indices for each run of True."""
    padded = np.zeros(len(active) + 2, bool)
    padded[1:-1] = active
    return (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2)
