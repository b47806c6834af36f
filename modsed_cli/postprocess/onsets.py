"""The post-processing method `events`, which cuts scores at predicted onsets and is tuned by event F1."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modsed_cli.config.decoding import TALLIED, Decoding, Tally
from modsed_cli.postprocess.base import Decoder, PostProcessor, ValidationSet
from modsed_cli.postprocess.context import WithContext
from modsed_cli.postprocess.onset_decoder import OnsetDecoder

TRIED = slice(1, 17)  # of the tallied thresholds, those that tuning may choose
THRESHOLDS = TALLIED[TRIED]
ONSET_THRESHOLDS = (0.4, 0.25, 0.6, 1.0)  # 1 never splits
CONTEXT_FRAMES = 200  # on each side
EVENTS_TO_TUNE = 20  # with fewer events, the best threshold is a matter of chance
KEPT, MOST_RAISED = 0.99, 0.65  # a higher threshold would lose the events of noisier recordings
PULL = 0.3  # a penalty on distance from the default threshold, so that the nearer of two similar ones wins


class ThresholdCounts(NamedTuple):
    """Counts of hits and detections, each [class, tallied threshold], and of each class's true events."""

    hits: np.ndarray
    detected: np.ndarray
    true: np.ndarray

    def f1(self, columns: slice | list[int] = slice(None)) -> np.ndarray:
        total = self.detected[columns].sum(0) + self.true[columns].sum()
        return (2 * self.hits[columns].sum(0) / np.maximum(total, 1))[TRIED]

    def best_threshold(self, default: float, columns: slice | list[int] = slice(None)) -> float:
        """Returns the threshold with the best F1, or `default` if there are too few events.

        The F1 curve is smoothed first, since its peak is mostly noise.
        """
        if (events := self.true[columns].sum()) < EVENTS_TO_TUNE:
            return default
        curve = np.convolve(np.pad(self.f1(columns), 2, "edge"), [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "valid")
        penalty = PULL * np.abs(THRESHOLDS - default) / np.sqrt(events)
        return float(THRESHOLDS[np.argmax(curve - penalty)])

    def raised(self, threshold: float) -> float:
        """Returns the highest threshold from this one up that loses next to no events, as far as MOST_RAISED.

        Validation holds little other sound, so it does not show the false alarms that a lower one lets through.
        """
        hits = self.hits.sum(0)[TRIED]
        as_good = hits >= KEPT * np.interp(threshold, THRESHOLDS, hits)
        return max([threshold, *THRESHOLDS[as_good & (THRESHOLDS <= MOST_RAISED)].tolist()])


class Onsets(PostProcessor):
    CHANNELS = 2  # scores and onsets
    PARAMETERS = "event_threshold", "onset_threshold", "shortest_frames", "bridge_frames", "context_frames"

    def thresholds(self, decoding: Decoding) -> list[float]:
        return [each.event_threshold for each in decoding.classes]

    def decoder(self, decoding: Decoding, thresholds: Sequence[float]) -> Decoder:
        decoder, reach = OnsetDecoder(decoding, thresholds), decoding.classes[0].context_frames
        return WithContext(decoder, len(decoding.classes), reach) if reach else decoder

    def smooth(self, outputs: np.ndarray, decoding: Decoding) -> np.ndarray:
        scores = np.zeros((len(outputs), len(decoding.classes)), np.float32)
        decoder = self.decoder(decoding, [0] * len(decoding.classes))
        for start, stop, column, confidence in sorted(decoder.push(outputs) + decoder.finish()):
            scores[round(start) : round(stop), column] = confidence
        return scores

    def validation_figures(self, validation: ValidationSet, decoding: Decoding) -> dict[str, float]:
        return {"event_f1": float(self._count(validation, decoding).f1().max())}

    def tune(self, validation: ValidationSet, decoding: Decoding) -> Decoding:
        """Chooses the context and thresholds for all classes. A class with enough events gets its own threshold."""
        options = [decoding.with_all(onset_threshold=threshold) for threshold in ONSET_THRESHOLDS]
        counted = [self._count(validation, option) for option in options]
        if (events := counted[0].true.sum()) < EVENTS_TO_TUNE:
            return _with_tallies(decoding, self._count(validation, decoding))
        ratings = [counts.f1().max() for counts in counted]
        ratings[0] += 2 / events  # the default gives way only to a gain of more than an event or two
        chosen, counts = options[np.argmax(ratings)], counted[np.argmax(ratings)]
        in_context = chosen.with_all(context_frames=CONTEXT_FRAMES)
        if (counts_in_context := self._count(validation, in_context)).f1().max() > counts.f1().max() + 1 / events:
            chosen, counts = in_context, counts_in_context
        common = counts.raised(counts.best_threshold(decoding.classes[0].event_threshold))
        tuned = [
            each.model_copy(update={"event_threshold": counts.best_threshold(common, [column])})
            for column, each in enumerate(chosen.classes)
        ]
        return _with_tallies(chosen.model_copy(update={"classes": tuple(tuned)}), counts)

    def _count(self, validation: ValidationSet, decoding: Decoding) -> ThresholdCounts:
        columns = {label: column for column, label in enumerate(validation.classes)}
        hits, detected = np.zeros((2, len(columns), len(TALLIED)), int)
        true: Counter[str] = Counter()
        for each in validation.compare(self, decoding, threshold=0):
            true.update(event.label for event in each.truth)
            matched = {at for _, at in each.pairs}
            for at, event in enumerate(each.found):
                above = event.confidence > TALLIED
                detected[columns[event.label]] += above
                if at in matched:
                    hits[columns[event.label]] += above
        return ThresholdCounts(hits, detected, np.array([true[label] for label in columns]))


def _with_tallies(decoding: Decoding, counts: ThresholdCounts) -> Decoding:
    if not counts.true.any():
        return decoding
    tallied = [
        each.model_copy(update={"tallies": {"events": Tally.of(hits, detected)}})
        for each, hits, detected in zip(decoding.classes, counts.hits, counts.detected, strict=True)
    ]
    return decoding.model_copy(update={"classes": tuple(tallied)})
