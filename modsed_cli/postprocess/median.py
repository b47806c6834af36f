"""Median filtering, as in the papers: `median` has one filter for all classes, and `tuned` one for each."""

import numpy as np
from scipy.ndimage import median_filter

from modsed_cli.config.decoding import ClassDecoding, Decoding
from modsed_cli.core.spans import true_spans
from modsed_cli.postprocess.base import ValidationSet
from modsed_cli.postprocess.per_class import PerClassMethod


def median(scores: np.ndarray, frames: int) -> np.ndarray:
    """Returns one class's median-filtered scores. They are mirrored at their ends for the filter."""
    reach = frames // 2
    if len(scores) > frames:
        return median_filter(scores, frames, mode="reflect")
    return median_filter(np.pad(scores, reach, "symmetric"), frames)[reach : reach + len(scores)]


class MedianDecoder:
    """Finds one class's events by median filtering, from scores that arrive in blocks.

    An event lasts while the median is above the threshold, and its confidence is the mean of that median.
    """

    def __init__(self, frames: int, threshold: float) -> None:
        self._frames, self._threshold = frames, threshold
        self._held, self._done = np.zeros(0, np.float32), 0  # scores from half a filter before frame `_done`
        self._start: int | None = None
        self._sum = 0.0

    def push(self, scores: np.ndarray, ended: bool) -> list[list[float]]:
        reach, held = self._frames // 2, np.concatenate([self._held, scores], dtype=np.float32)
        first = min(self._done, reach)
        last = max(len(held) - (0 if ended else reach), first)
        position, found = self._done, []
        self._done += last - first
        self._held = held[max(last - reach, 0) :]
        smooth = held[first:last]
        if len(smooth) and held.max() > self._threshold:  # otherwise no median is above it either
            smooth = median(held, self._frames)[first:last]
        on = smooth > self._threshold
        open_event_ends = not on[0] if len(on) else ended
        if self._start is not None and open_event_ends:
            found.append(self._close(self._start, position))
        for start, stop in true_spans(on).tolist():
            if self._start is None:
                self._start = position + start
            self._sum += float(smooth[start:stop].sum(dtype=float))
            if ended or stop < len(on):
                found.append(self._close(self._start, position + stop))
        return found

    def _close(self, start: int, stop: int) -> list[float]:
        confidence = float(np.float32(self._sum / (stop - start)))
        self._start, self._sum = None, 0.0
        return [start, stop, confidence]

    @property
    def open_from(self) -> float:
        return self._done if self._start is None else self._start


class TunedMedian(PerClassMethod):
    NAME = "tuned"
    THRESHOLD = "median_threshold"
    PARAMETERS = "median_frames", THRESHOLD
    CANDIDATES = tuple({"median_frames": frames} for frames in (1, 3, 5, 7, 11, 15, 21, 31))

    def smooth_class(self, scores: np.ndarray, parameters: ClassDecoding) -> np.ndarray:
        return median(scores, parameters.median_frames)

    def class_decoder(self, parameters: ClassDecoding, threshold: float) -> MedianDecoder:
        return MedianDecoder(parameters.median_frames, threshold)


class FixedMedian(TunedMedian):
    """The DCASE baseline's post-processing: one filter length, and a threshold of 0.5."""

    def class_parameters(self, decoding: Decoding) -> list[ClassDecoding]:
        return [ClassDecoding(median_frames=decoding.postprocess.median_frames)] * len(decoding.classes)

    def tune(self, validation: ValidationSet, decoding: Decoding) -> Decoding:
        return decoding

    def validation_figures(self, validation: ValidationSet, decoding: Decoding) -> dict[str, float]:
        """Returns the intersection F1, by which the DCASE baseline chooses its model."""
        # These are slow to import, and detection needs none of them.
        from modsed_cli.metrics.base import THRESHOLD, truth_of
        from modsed_cli.metrics.dcase_f1 import INTERSECTION

        clips = [part for each in validation.recordings for part in each.labelled_parts()]
        truth, frames = truth_of(clips, validation.classes), decoding.postprocess.median_frames
        # Clips are padded as the median would pad them and laid end to end, so that one call filters them all.
        padded = [np.pad(clip.scores, ((frames // 2, frames // 2), (0, 0)), "symmetric") for clip in clips]
        real = np.concatenate([np.pad(np.ones(len(clip.scores), bool), frames // 2) for clip in clips])
        values = []
        for column in np.flatnonzero(truth.events).tolist():
            detected = median(np.concatenate([scores[:, column] for scores in padded]), frames)[real] > THRESHOLD
            values.append(truth.count(detected, column, INTERSECTION).f1_above(THRESHOLD))
        return {"intersection_f1": float(np.mean(values)) if values else 0.0}
