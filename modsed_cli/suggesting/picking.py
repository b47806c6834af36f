"""Chooses among stretches: those that stand for much doubtful sound, in rare classes, unlike those already chosen."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.events import Event
from modsed_cli.audio.finding import AudioFile
from modsed_cli.core.spans import Span

JUDGES = 2000  # the most stretches that say how well a choice stands for them
AT_ONCE = 128


class Stretch(NamedTuple):
    recording: AudioFile
    span: Span
    doubts: np.ndarray  # for each class, from 0 (sure throughout) to 1 (a score of 0.5 throughout)
    peaks: np.ndarray  # each class's highest score
    timbre: np.ndarray = np.zeros(0)  # near for stretches that sound alike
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


def timbre_of(decibels: np.ndarray) -> np.ndarray:
    """From [mel frame, band]: what rises over the background, how each band changes, and the background's shape."""
    background, loud = np.percentile(decibels, [20, 95], axis=0)
    change = np.abs(decibels[4:] - decibels[:-4]).sum(0) / max(len(decibels) - 4, 1)
    return np.concatenate([loud - background, 3 * change, 0.3 * (background - background.mean())], dtype=np.float32)


def shortlist(stretches: Iterable[Stretch], room: int) -> list[Stretch]:
    """The most doubtful of each class, best first, in bounded memory. No class or recording crowds out the rest."""
    heaps: dict[int, list[tuple[float, int, Stretch]]] = defaultdict(list)
    for number, each in enumerate(stretches):
        heap = heaps[each.column]
        entry = float(each.doubts.sum()) / (1 + each.rank), -number, each
        (heapq.heappush if len(heap) < room else heapq.heappushpop)(heap, entry)
    return [each for *_, each in sorted((entry for heap in heaps.values() for entry in heap), reverse=True)]


class _Coverage:
    """How much nearer each stretch would bring all the doubtful sound to a chosen one."""

    def __init__(self, timbres: np.ndarray, weights: np.ndarray) -> None:
        self.timbres, self.weights = timbres - timbres.mean(0), weights
        self.squares = np.square(self.timbres).sum(1)
        self.nearest = np.full(len(timbres), 2 * np.sqrt(self.squares.max()))  # as far as any two can be apart
        self.judges = np.arange(0, len(timbres), -(-len(timbres) // JUDGES))
        self._for_others = self._savings(self.judges)

    def _distances(self, others: np.ndarray) -> np.ndarray:
        products = self.timbres @ self.timbres[others].T
        return np.sqrt((self.squares[:, None] + self.squares[others] - 2 * products).clip(min=0))

    def _savings(self, judges: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.timbres))
        for some in np.split(judges, range(AT_ONCE, len(judges), AT_ONCE)):
            total += (self.nearest[some] - self._distances(some)).clip(min=0) @ self.weights[some]
        return total

    @property
    def gains(self) -> np.ndarray:
        """Never zero, so that doubt decides among stretches that sound the same."""
        return self._for_others.clip(min=0) + (self.nearest + 1) * self.weights

    def add(self, chosen: int) -> None:
        distances = self._distances(np.array([chosen]))[:, 0]
        served = self.judges[distances[self.judges] < self.nearest[self.judges]]
        self._for_others -= self._savings(served)
        self.nearest = np.minimum(self.nearest, distances)
        self._for_others += self._savings(served)


def pick(stretches: Sequence[Stretch], examples: Sequence[float], seconds: float) -> list[Stretch]:
    """One at a time, while any fits into `seconds`. `examples` counts each class's labelled events."""
    if not stretches:
        return []
    doubts, counts = np.stack([each.doubts for each in stretches]), np.array(examples, float)
    coverage = _Coverage(np.stack([each.timbre for each in stretches]), doubts.sum(1))
    leanings = doubts / np.sqrt(doubts.sum(1, keepdims=True).clip(min=1e-12))  # the gains hold the doubt once already
    lengths = np.array([each.span[1] - each.span[0] for each in stretches])
    left, chosen = np.ones(len(lengths), bool), []
    while (left := left & (lengths <= seconds + 1e-6)).any():
        worth = coverage.gains * (leanings @ (1 + counts) ** -0.5)
        best = int(np.where(left, worth, -1).argmax())
        chosen.append(stretches[best])
        left[best], seconds = False, seconds - lengths[best]
        counts += stretches[best].peaks
        coverage.add(best)
    return chosen
