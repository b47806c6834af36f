"""DCASE's event-based F1, in which both ends of a detection must lie near the label's."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from modsed_cli.core.spans import true_spans
from modsed_cli.evaluation.metrics.base import THRESHOLD, Evidence, Figure, Metric, Value, mean, ratio
from modsed_cli.evaluation.scored import ScoredClip

COLLAR, OFFSET_COLLAR_SHARE = 0.2, 0.2


def _counts(clips: Sequence[ScoredClip], label: str, column: int) -> tuple[int, int]:
    """Matches, and detections plus true events. A match has both ends within their collars."""
    matches = total = 0
    for clip in clips:
        found = clip.edges[true_spans(clip.scores[:, column] > THRESHOLD)]
        true = [event for event in clip.events if event.label == label]
        total += len(found) + len(true)
        pairs = [
            (row, index)
            for row, (onset, offset, *_) in enumerate(true)
            for index in range(*np.searchsorted(found[:, 0], [onset - 2 * COLLAR, onset + 2 * COLLAR]))
            if round(abs(found[index, 0] - onset) - COLLAR, 6) <= 0
            and round(abs(found[index, 1] - offset) - max(COLLAR, OFFSET_COLLAR_SHARE * (offset - onset)), 6) <= 0
        ]
        if pairs:
            graph = csr_array((np.ones(len(pairs)), np.array(pairs, np.int32).T))
            matches += int((maximum_bipartite_matching(graph) >= 0).sum())
    return matches, total


class CollarF1(Metric):
    figures = (Figure("collar_f1_macro", "collar F1"), Figure("collar_f1_micro", "collar F1 micro", by_class=False))

    def __init__(self, evidence: Evidence) -> None:
        self.counts = {label: _counts(evidence.clips, label, column) for label, column in evidence.present.items()}

    def of(self, labels: Sequence[str]) -> tuple[Value, ...]:
        counts = [self.counts[label] for label in labels if label in self.counts]
        return (
            mean(2 * matches / total for matches, total in counts),
            ratio(2 * sum(matches for matches, _ in counts), sum(total for _, total in counts)),
        )
