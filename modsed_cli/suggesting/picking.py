"""Chooses among stretches: by the model's doubt, weighted towards rare classes, and unlike those already chosen."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.data.labels.events import Event
from modsed_cli.data.spans import Span
from modsed_cli.surveys.recordings import Recording

LIKENESS_POWER = 8  # so that only stretches with much the same mix of classes count as alike
SAME_RECORDING, SAME_GROUP = 1.0, 0.25  # what each chosen neighbour adds to a stretch's crowding


class Stretch(NamedTuple):
    recording: Recording
    span: Span
    doubts: np.ndarray  # for each class, from 0 (sure throughout) to 1 (a score of 0.5 throughout)
    peaks: np.ndarray  # each class's highest score
    group: str | None = None
    rank: int = 0  # how many stretches of its recording and class are more doubtful
    events: Sequence[Event] = ()  # the model's that reach into the span
    top_hz: float = 0

    @property
    def column(self) -> int:
        """The class that is most in doubt."""
        return int(self.doubts.argmax())


def doubts_in(scores: np.ndarray) -> np.ndarray:
    """From [frame, class]. Silence and sure events give nothing, and a sound shared among classes gives the most."""
    return np.mean(4 * scores * (1 - scores), axis=0)


def shortlist(stretches: Iterable[Stretch], room: int) -> list[Stretch]:
    """The most doubtful of each class, best first, in bounded memory. No class or recording crowds out the rest."""
    heaps: dict[int, list[tuple[float, int, Stretch]]] = defaultdict(list)
    for number, each in enumerate(stretches):
        heap = heaps[each.column]
        entry = float(each.doubts.sum()) / (1 + SAME_RECORDING * each.rank), -number, each
        (heapq.heappush if len(heap) < room else heapq.heappushpop)(heap, entry)
    return [each for *_, each in sorted((entry for heap in heaps.values() for entry in heap), reverse=True)]


def pick(stretches: Sequence[Stretch], examples: Sequence[float], seconds: float) -> list[Stretch]:
    """One at a time, while any fits into `seconds`. `examples` counts each class's labelled events."""
    if not stretches:
        return []
    doubts, counts = np.stack([each.doubts for each in stretches]), np.array(examples, float)
    mixes = np.sqrt(doubts / doubts.sum(1, keepdims=True).clip(min=1e-12))  # unit vectors
    lengths = np.array([each.span[1] - each.span[0] for each in stretches])
    recordings = np.unique([each.recording.name for each in stretches], return_inverse=True)[1]
    groups = np.array([each.group or "" for each in stretches])
    alike, near, left, chosen = np.zeros(len(lengths)), np.zeros(len(lengths)), np.ones(len(lengths), bool), []
    while (left := left & (lengths <= seconds + 1e-6)).any():
        # The two are multiplied, since in a project with one class every stretch has the same mix.
        worth = doubts @ (1 + counts) ** -0.5 / (np.sqrt(1 + alike) * (1 + near))
        best = int(np.where(left, worth, -1).argmax())
        chosen.append(stretches[best])
        left[best], seconds = False, seconds - lengths[best]
        counts += stretches[best].peaks
        alike += (mixes @ mixes[best]) ** LIKENESS_POWER
        in_group = (groups == groups[best]) & bool(groups[best])
        near += np.where(recordings == recordings[best], SAME_RECORDING, SAME_GROUP * in_group)
    return chosen
