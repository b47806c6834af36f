"""Chooses what to label next: uncertain segments of rare classes that are unlike those already chosen."""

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

MOST_REFERENCES = 2000  # the most segments on which coverage is measured
AT_ONCE = 128  # distances to this many references are computed together


class Suggestion(NamedTuple):
    """A segment of a recording that may be worth labelling."""

    recording: AudioFile
    span: Span
    uncertainty: np.ndarray  # for each class, from 0 (certain throughout) to 1 (a score of 0.5 throughout)
    peaks: np.ndarray  # each class's highest score
    embedding: np.ndarray = np.zeros(0)  # close together for segments that sound alike
    rank: int = 0  # how many segments of its recording and class are more uncertain
    events: Sequence[Event] = ()  # the detections that overlap the span
    top_hz: float = 0

    @property
    def column(self) -> int:
        """The index of the most uncertain class."""
        return int(self.uncertainty.argmax())


def uncertainty_of(scores: np.ndarray) -> np.ndarray:
    """Return each class's mean uncertainty, from scores of [frame, class].

    Silence and confident detections give 0, and a sound whose score is divided among classes gives the most.
    """
    return np.mean(4 * scores * (1 - scores), axis=0)


def embedding_of(decibels: np.ndarray) -> np.ndarray:
    """Return a vector that describes a segment's sound, from log-mels of [mel frame, band].

    It holds how far each band rises over the background, how much each band changes, and the background's shape.
    """
    background, loud = np.percentile(decibels, [20, 95], axis=0)
    change = np.abs(decibels[4:] - decibels[:-4]).sum(0) / max(len(decibels) - 4, 1)
    return np.concatenate([loud - background, 3 * change, 0.3 * (background - background.mean())], dtype=np.float32)


def shortlist(segments: Iterable[Suggestion], room: int) -> list[Suggestion]:
    """Return the `room` most uncertain segments of each class, best first, using bounded memory.

    Uncertainty is discounted by a segment's rank, so that no recording crowds out the rest.
    """
    heaps: dict[int, list[tuple[float, int, Suggestion]]] = defaultdict(list)
    for number, each in enumerate(segments):
        heap = heaps[each.column]
        entry = float(each.uncertainty.sum()) / (1 + each.rank), -number, each
        if len(heap) < room:
            heapq.heappush(heap, entry)
        else:
            heapq.heappushpop(heap, entry)
    entries = sorted((entry for heap in heaps.values() for entry in heap), reverse=True)
    return [each for *_, each in entries]


class _FacilityLocation:
    """Tracks how much choosing each segment would cut the weighted distances from segments to their nearest choice."""

    def __init__(self, embeddings: np.ndarray, weights: np.ndarray) -> None:
        self.embeddings, self.weights = embeddings - embeddings.mean(0), weights
        self.squares = np.square(self.embeddings).sum(1)
        self.nearest = np.full(len(embeddings), 2 * np.sqrt(self.squares.max()))  # as far as any two can be apart
        self.references = np.arange(0, len(embeddings), -(-len(embeddings) // MOST_REFERENCES))
        self._for_others = self._savings(self.references)

    def _distances(self, others: np.ndarray) -> np.ndarray:
        products = self.embeddings @ self.embeddings[others].T
        return np.sqrt((self.squares[:, None] + self.squares[others] - 2 * products).clip(min=0))

    def _savings(self, references: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.embeddings))
        for some in np.split(references, range(AT_ONCE, len(references), AT_ONCE)):
            total += (self.nearest[some] - self._distances(some)).clip(min=0) @ self.weights[some]
        return total

    @property
    def gains(self) -> np.ndarray:
        """The gain from choosing each segment. Never zero, so that uncertainty decides among those that sound alike."""
        return self._for_others.clip(min=0) + (self.nearest + 1) * self.weights

    def add(self, chosen: int) -> None:
        distances = self._distances(np.array([chosen]))[:, 0]
        served = self.references[distances[self.references] < self.nearest[self.references]]
        self._for_others -= self._savings(served)
        self.nearest = np.minimum(self.nearest, distances)
        self._for_others += self._savings(served)


def pick(segments: Sequence[Suggestion], examples: Sequence[float], seconds: float) -> list[Suggestion]:
    """Choose segments greedily while any still fits into `seconds`. `examples` counts each class's labelled events."""
    if not segments:
        return []
    uncertainty, counts = np.stack([each.uncertainty for each in segments]), np.array(examples, float)
    coverage = _FacilityLocation(np.stack([each.embedding for each in segments]), uncertainty.sum(1))
    # The gains are already weighted by the total uncertainty, so its weight is reduced here.
    class_weights = uncertainty / np.sqrt(uncertainty.sum(1, keepdims=True).clip(min=1e-12))
    lengths = np.array([each.span[1] - each.span[0] for each in segments])
    left, chosen = np.ones(len(lengths), bool), []
    while (left := left & (lengths <= seconds + 1e-6)).any():
        worth = coverage.gains * (class_weights @ (1 + counts) ** -0.5)
        best = int(np.where(left, worth, -1).argmax())
        chosen.append(segments[best])
        left[best], seconds = False, seconds - lengths[best]
        counts += segments[best].peaks
        coverage.add(best)
    return chosen


class Shortlist(NamedTuple):
    stretches: list[Suggestion]
    events: Counter[str]  # detections of each class in the whole recording
    failure: str = ""


def tiles(spans: Iterable[Span], seconds: float) -> Iterator[Span]:
    """Cut the spans into tiles of `seconds`, on whole milliseconds. A remainder under half a tile is dropped."""
    step = round(seconds * 1000)
    for start, stop in spans:
        last = stop if stop == math.inf else math.floor(stop * 1000 + 1e-6)
        for first in count(math.ceil(start * 1000 - 1e-6), step):
            if last - first < step / 2:
                break
            yield first / 1000, min(first + step, last) / 1000


def _rows_in(spans: Iterable[Span], blocks: Iterator[np.ndarray], rate: float) -> Iterator[tuple[Span, np.ndarray]]:
    """Yield each span that has rows, with its rows, and then exhaust the blocks. The spans must not overlap."""
    spans, again = tee(spans)
    in_rows = ((round(start * rate), round(stop * rate)) for start, stop in again)
    for span, (_, rows) in zip(spans, row_excerpts(blocks, in_rows), strict=False):
        if len(rows):
            yield span, rows
    deque(blocks, maxlen=0)


def shortlist_recording(run: Run, unlabelled: UnlabelledSpans, seconds: float, room: int) -> Shortlist:
    """Return a recording's most uncertain unlabelled segments, `seconds` long and at most `room` for each class."""
    sound, stream, rate = Sound(unlabelled.recording.path), run.event_stream(), run.grid.rate
    events: list[Event] = []

    def blocks() -> Iterator[np.ndarray]:
        for outputs in run.score_blocks(sound):
            events.extend(stream.push(outputs))
            yield outputs[:, : len(run.classes)].clip(0, 1)

    segments = (
        Suggestion(unlabelled.recording, span, uncertainty_of(scores), scores.max(0))
        for span, scores in _rows_in(tiles(unlabelled.spans, seconds), blocks(), rate)
        if span[0] == 0 or len(scores) + 1 >= seconds * rate / 2  # a short recording counts, but no short remainder
    )
    try:
        best = shortlist(segments, room)
        mels = extractor_for(run.grid.features, run.runtime).rows(Sound(unlabelled.recording.path))
        excerpts = _rows_in(sorted(each.span for each in best), mels, rate * run.grid.pool)
        embeddings = {span: embedding_of(decibels) for span, decibels in excerpts}
    except BadAudio as error:
        return Shortlist([], Counter(), str(error))
    events = sorted(events + stream.finish(sound.seconds))
    top_hz, end = min(sound.rate / 2, run.grid.features.top_hz), math.floor(sound.seconds * 1000 + 1e-6) / 1000
    kept, ranks = [], Counter[int]()
    for each in best:
        span = each.span[0], min(each.span[1], end)
        if span[1] > span[0] and each.span in embeddings:
            inside = [event for event in events if event.onset < span[1] and event.offset > span[0]]
            embedding, rank = embeddings[each.span], ranks[each.column]
            kept.append(each._replace(span=span, embedding=embedding, rank=rank, events=inside, top_hz=top_hz))
            ranks[each.column] += 1
    return Shortlist(kept, Counter(event.label for event in events))
