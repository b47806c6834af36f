"""Splits one long recording in time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from modsed_cli.annotations.events import Annotation
from modsed_cli.core.spans import Span, joined, length, shared, without
from modsed_cli.project_setup.stratify import Subset

GAP_SECONDS = 1  # at least this much audio between two splits is used by neither
LONG_SECONDS = 30


def labels_stop_early(annotation: Annotation, seconds: float) -> float | None:
    """Return the time at which the labels stop, if the rest is too long to be one more pause, and otherwise None."""
    if annotation.labelled or not annotation.events:
        return None
    busy = joined([*(event[:2] for event in annotation.events), *annotation.ignored]) or [annotation.events[-1][:2]]
    end = busy[-1][1]
    longest_pause = max((stop - start for start, stop in without([(0, end)], busy)), default=0)
    return end if seconds - end > max(LONG_SECONDS, seconds / 3, 3 * longest_pause) and len(busy) > 2 else None


class TimeSplitter:
    """Finds the times at which a cut divides no event or, where some sound never stops, the fewest events."""

    def __init__(self, annotation: Annotation, seconds: float) -> None:
        self.seconds = seconds
        self.known = shared(annotation.known(seconds), [(0, labels_stop_early(annotation, seconds) or seconds)])
        self.onsets = sorted(event.onset for event in annotation.events)
        self.offsets = sorted(event.offset for event in annotation.events)
        self.edges = sorted({*self.onsets, *self.offsets})

    def pieces(self, piece_seconds: float) -> list[Span]:
        """Return consecutive spans that each hold about `piece_seconds` of labelled time."""
        total = length(self.known)
        count = max(round(total / piece_seconds), 1)
        if count == 1:
            return [(self.known[0][0], self.known[-1][1])] if self.known else []
        passed = np.cumsum([0, *(stop - start for start, stop in self.known)])
        times = np.interp(np.arange(1, count) * total / count, passed.repeat(2)[1:-1], np.ravel(self.known))
        reach = piece_seconds / 2
        first, last = self.known[0][0], self.known[-1][1]
        cuts = {self._quietest(time, max(time - reach, first), min(time + reach, last)) for time in times.tolist()}
        return list(pairwise(sorted({first, *cuts, last})))

    def spans(self, pieces: Mapping[Span, Subset]) -> dict[Subset, list[Span]]:
        """Return the spans that each split may use. Training gets all that is neither held out nor in a gap."""
        test, validation = (
            joined(span for span in pieces if pieces[span] == subset) for subset in ("test", "validation")
        )
        validation = without(validation, self._widened(test))
        training = without([(0.0, math.ceil(self.seconds * 1000) / 1000)], self._widened(test + validation))
        spans: dict[Subset, list[Span]] = {"training": training, "validation": validation, "test": test}
        return {subset: kept for subset, each in spans.items() if (kept := [s for s in each if length([s]) > 0.1])}

    def _widened(self, spans: Sequence[Span]) -> list[Span]:
        return [
            (
                self._quietest(start - GAP_SECONDS, start - GAP_SECONDS - (stop - start), start - GAP_SECONDS),
                self._quietest(stop + GAP_SECONDS, stop + GAP_SECONDS, stop + GAP_SECONDS + (stop - start)),
            )
            for start, stop in spans
        ]

    def _quietest(self, wanted: float, earliest: float, latest: float) -> float:
        """Return the time in a range that divides the fewest events, as near to `wanted` as possible."""
        edges = [earliest, *self.edges[bisect_right(self.edges, earliest) : bisect_left(self.edges, latest)], latest]
        # Between each two event edges, try the time nearest to `wanted` that keeps clear of both.
        margins = [min((stop - start) / 2, 0.25) for start, stop in pairwise(edges)]
        times = [
            round(min(max(wanted, start + margin), stop - margin), 4)
            for (start, stop), margin in zip(pairwise(edges), margins, strict=True)
        ]
        return min(times + edges[1:-1], key=lambda time: (self._parted(time), time not in times, abs(time - wanted)))

    def _parted(self, time: float) -> int:
        return bisect_left(self.onsets, time) - bisect_right(self.offsets, time)
