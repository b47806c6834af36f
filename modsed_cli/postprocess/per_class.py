"""The base of the median filters and the boxes, which smooth, decode and tune each class by itself."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from modsed_cli.config.decoding import TALLIED, ClassDecoding, Decoding, Tally
from modsed_cli.config.settings import Method
from modsed_cli.postprocess.base import FrameEvent, PostProcessor, ValidationSet

THRESHOLDS = np.array(sorted(np.arange(1, 20) / 20, key=lambda value: abs(value - 0.5)))  # ties go to the middle


class ClassDecoder(Protocol):
    """Decodes one class's scores, which arrive in blocks."""

    def push(self, scores: np.ndarray, ended: bool) -> list[list[float]]:
        """Returns rows of start, stop and confidence."""

    @property
    def open_from(self) -> float: ...


class PerClassDecoder:
    def __init__(self, decoders: list[ClassDecoder]) -> None:
        self._decoders = decoders

    def push(self, block: np.ndarray, ended: bool = False) -> list[FrameEvent]:
        return [
            FrameEvent(int(start), int(stop), column, confidence)
            for column, decoder in enumerate(self._decoders)
            for start, stop, confidence in decoder.push(block[:, column], ended)
        ]

    def finish(self) -> list[FrameEvent]:
        return self.push(np.zeros((0, len(self._decoders)), np.float32), ended=True)

    def open_from(self, column: int) -> float:
        return self._decoders[column].open_from


class PerClassMethod(PostProcessor):
    NAME: ClassVar[Method]
    THRESHOLD: ClassVar[str]  # its field of `ClassDecoding`
    CANDIDATES: ClassVar[Sequence[dict[str, float]]]  # the other parameters' values that tuning tries

    def smooth_class(self, scores: np.ndarray, parameters: ClassDecoding) -> np.ndarray:
        raise NotImplementedError

    def class_decoder(self, parameters: ClassDecoding, threshold: float) -> ClassDecoder:
        raise NotImplementedError

    def class_parameters(self, decoding: Decoding) -> Sequence[ClassDecoding]:
        return decoding.classes

    def thresholds(self, decoding: Decoding) -> list[float]:
        return [getattr(each, self.THRESHOLD) for each in self.class_parameters(decoding)]

    def decoder(self, decoding: Decoding, thresholds: Sequence[float]) -> PerClassDecoder:
        return PerClassDecoder(list(map(self.class_decoder, self.class_parameters(decoding), thresholds)))

    def smooth(self, outputs: np.ndarray, decoding: Decoding) -> np.ndarray:
        columns = np.ascontiguousarray(outputs.T, np.float32)
        return np.stack(list(map(self.smooth_class, columns, self.class_parameters(decoding))), 1)

    def tune(self, validation: ValidationSet, decoding: Decoding) -> Decoding:
        """Chooses each class's smoothing by its PSDS1, then its threshold by intersection F1. Ties keep defaults."""
        # These are slow to import, and detection needs none of them.
        from modsed_cli.metrics.base import truth_of
        from modsed_cli.metrics.dcase_f1 import INTERSECTION
        from modsed_cli.metrics.psds import SCENARIOS, class_roc

        clips = [part for each in validation.recordings for part in each.labelled_parts()]
        if not clips:
            return decoding
        truth, criteria = truth_of(clips, validation.classes), SCENARIOS["psds1"]
        seconds = sum(clip.seconds for clip in clips)

        def tuned(column: int, start: ClassDecoding) -> ClassDecoding:
            columns = [np.ascontiguousarray(clip.scores[:, column], np.float32) for clip in clips]

            def smoothed(parameters: ClassDecoding) -> np.ndarray:
                return np.concatenate([self.smooth_class(scores, parameters) for scores in columns])

            chosen = max(
                (start.model_copy(update=candidate) for candidate in [{}, *self.CANDIDATES]),
                key=lambda each: class_roc(truth.count(smoothed(each), column, criteria), seconds, criteria).area,
            )
            counts = truth.count(smoothed(chosen), column, INTERSECTION)
            threshold = float(THRESHOLDS[counts.f1_above(THRESHOLDS).argmax()])
            above = np.searchsorted(counts.thresholds, TALLIED, side="right")
            tally = Tally.of(counts.hits[above], (counts.hits + counts.false_alarms)[above])
            return chosen.model_copy(update={self.THRESHOLD: threshold, "tallies": chosen.tallies | {self.NAME: tally}})

        classes = [tuned(at, each) if truth.events[at] else each for at, each in enumerate(decoding.classes)]
        return decoding.model_copy(update={"classes": tuple(classes)})
