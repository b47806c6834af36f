"""Chooses what to label next: uncertain stretches of rare classes that are unlike those already chosen."""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, tee
from typing import NamedTuple

import numpy as np

from modsed_cli.analysis.unlabelled_time import UnlabelledSpans
from modsed_cli.annotations.events import Event
from modsed_cli.audio.blocks import row_excerpts
from modsed_cli.audio.finding import AudioFile
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.core.spans import Span
from modsed_cli.inference.embeddings import extractor_for
from modsed_cli.inference.run import Run

JUDGES = 2000  # the most stretches that say how well a choice stands for them
AT_ONCE = 128


class Suggestion(NamedTuple):
    recording: AudioFile
    span: Span
    uncertainty: np.ndarray  # for each class, from 0 (sure throughout) to 1 (a score of 0.5 throughout)
    peaks: np.ndarray  # each class's highest score
    embedding: np.ndarray = np.zeros(0)  # near for stretches that sound alike
    rank: int = 0  # how many stretches of its recording and class are more doubtful
    events: Sequence[Event] = ()  # the model's that reach into the span
    top_hz: float = 0

    @property
    def column(self) -> int:
        """The class that is most in doubt."""
        return int(self.uncertainty.argmax())


def uncertainty_of(scores: np.ndarray) -> np.ndarray:
    """From [frame, class]. Silence and sure events give nothing, and a sound shared among classes gives the most."""
    return np.mean(4 * scores * (1 - scores), axis=0)


def embedding_of(decibels: np.ndarray) -> np.ndarray:
    """From [mel frame, band]: what rises over the background, how each band changes, and the background's shape."""
    background, loud = np.percentile(decibels, [20, 95], axis=0)
    change = np.abs(decibels[4:] - decibels[:-4]).sum(0) / max(len(decibels) - 4, 1)
    return np.concatenate([loud - background, 3 * change, 0.3 * (background - background.mean())], dtype=np.float32)


def shortlist(stretches: Iterable[Suggestion], room: int) -> list[Suggestion]:
    """The most doubtful of each class, best first, in bounded memory. No class or recording crowds out the rest."""
    heaps: dict[int, list[tuple[float, int, Suggestion]]] = defaultdict(list)
    for number, each in enumerate(stretches):
        heap = heaps[each.column]
        entry = float(each.uncertainty.sum()) / (1 + each.rank), -number, each
        (heapq.heappush if len(heap) < room else heapq.heappushpop)(heap, entry)
    return [each for *_, each in sorted((entry for heap in heaps.values() for entry in heap), reverse=True)]


class _FacilityLocation:
    """How much nearer each stretch would bring all the doubtful sound to a chosen one."""

    def __init__(self, embeddings: np.ndarray, weights: np.ndarray) -> None:
        self.embeddings, self.weights = embeddings - embeddings.mean(0), weights
        self.squares = np.square(self.embeddings).sum(1)
        self.nearest = np.full(len(embeddings), 2 * np.sqrt(self.squares.max()))  # as far as any two can be apart
        self.judges = np.arange(0, len(embeddings), -(-len(embeddings) // JUDGES))
        self._for_others = self._savings(self.judges)

    def _distances(self, others: np.ndarray) -> np.ndarray:
        products = self.embeddings @ self.embeddings[others].T
        return np.sqrt((self.squares[:, None] + self.squares[others] - 2 * products).clip(min=0))

    def _savings(self, judges: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.embeddings))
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


def pick(stretches: Sequence[Suggestion], examples: Sequence[float], seconds: float) -> list[Suggestion]:
    """One at a time, while any fits into `seconds`. `examples` counts each class's labelled events."""
    if not stretches:
        return []
    uncertainty, counts = np.stack([each.uncertainty for each in stretches]), np.array(examples, float)
    coverage = _FacilityLocation(np.stack([each.embedding for each in stretches]), uncertainty.sum(1))
    leanings = uncertainty / np.sqrt(
        uncertainty.sum(1, keepdims=True).clip(min=1e-12)
    )  # the gains hold the doubt once already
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


class Shortlist(NamedTuple):
    stretches: list[Suggestion]
    events: Counter[str]  # in all of the recording
    failure: str = ""


def tiles(spans: Iterable[Span], seconds: float) -> Iterator[Span]:
    """End to end, on whole milliseconds. The end of a span gets one if it is half as long."""
    step = round(seconds * 1000)
    for start, stop in spans:
        last = stop if stop == math.inf else math.floor(stop * 1000 + 1e-6)
        for first in count(math.ceil(start * 1000 - 1e-6), step):
            if last - first < step / 2:
                break
            yield first / 1000, min(first + step, last) / 1000


def _rows_in(spans: Iterable[Span], blocks: Iterator[np.ndarray], rate: float) -> Iterator[tuple[Span, np.ndarray]]:
    """Yields each span that has any rows, with them. The spans must not overlap. It reads the blocks to their end."""
    spans, again = tee(spans)
    in_rows = ((round(start * rate), round(stop * rate)) for start, stop in again)
    for span, (_, rows) in zip(spans, row_excerpts(blocks, in_rows), strict=False):
        if len(rows):
            yield span, rows
    deque(blocks, maxlen=0)


def shortlist_recording(run: Run, opening: UnlabelledSpans, seconds: float, room: int) -> Shortlist:
    """`seconds` is a stretch's length, and `room` the most stretches to keep for each class."""
    sound, stream, rate = Sound(opening.recording.path), run.event_stream(), run.grid.rate
    events: list[Event] = []

    def blocks() -> Iterator[np.ndarray]:
        for outputs in run.score_blocks(sound):
            events.extend(stream.push(outputs))
            yield outputs[:, : len(run.classes)].clip(0, 1)

    stretches = (
        Suggestion(opening.recording, span, uncertainty_of(scores), scores.max(0))
        for span, scores in _rows_in(tiles(opening.spans, seconds), blocks(), rate)
        if span[0] == 0 or len(scores) + 1 >= seconds * rate / 2  # a short recording counts, but no short remainder
    )
    try:
        best = shortlist(stretches, room)
        mels = extractor_for(run.grid.features, run.runtime).rows(Sound(opening.recording.path))
        heard = _rows_in(sorted(each.span for each in best), mels, rate * run.grid.pool)
        embeddings = {span: embedding_of(decibels) for span, decibels in heard}
    except BadAudio as error:
        return Shortlist([], Counter(), str(error))
    events = sorted(events + stream.finish(sound.seconds))
    top_hz, end = min(sound.rate / 2, run.grid.features.top_hz), math.floor(sound.seconds * 1000 + 1e-6) / 1000
    kept, ranks = [], Counter[int]()
    for each in best:
        if (span := (each.span[0], min(each.span[1], end)))[1] > span[0] and each.span in embeddings:
            inside = [event for event in events if event.onset < span[1] and event.offset > span[0]]
            embedding, rank = embeddings[each.span], ranks[each.column]
            kept.append(each._replace(span=span, embedding=embedding, rank=rank, events=inside, top_hz=top_hz))
            ranks[each.column] += 1
    return Shortlist(kept, Counter(event.label for event in events))
