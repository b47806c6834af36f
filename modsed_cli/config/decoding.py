"""A run's post-processing values, which are tuned on validation data and kept in its checkpoint."""

from collections.abc import Sequence
from statistics import fmean, median_low
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from modsed_cli.config.schema import StrictModel
from modsed_cli.config.settings import Amount, Method, Postprocess, Share

TALLIED = np.arange(1, 20) / 20  # the thresholds at which validation's detections are counted
PerThreshold = Annotated[tuple[NonNegativeInt, ...], Field(min_length=len(TALLIED), max_length=len(TALLIED))]


class Tally(StrictModel):
    """The number of a class's validation detections above each threshold, and how many of them were right."""

    right: PerThreshold
    detected: PerThreshold

    @classmethod
    def of(cls, right: np.ndarray, detected: np.ndarray) -> Self:
        return cls(right=right.round().astype(int).tolist(), detected=detected.round().astype(int).tolist())

    @classmethod
    def pooled(cls, tallies: Sequence[Self]) -> Self:
        return cls.of(*np.sum([(each.right, each.detected) for each in tallies], 0))


class ClassDecoding(StrictModel):
    median_frames: int = Field(7, ge=1, le=1001)
    median_threshold: Share = 0.5
    step_frames: int = Field(4, ge=1, le=1001)  # the length of each half of the change detector's step filter
    merge_difference: Amount = 0
    merge_ratio: Amount = 3
    box_threshold: Share = 0.5
    event_threshold: Share = 0.35
    onset_threshold: Share = 0.4
    shortest_frames: Amount = 1
    bridge_frames: Amount = 0
    context_frames: int = Field(0, ge=0, le=10_000)  # the same for all classes
    tallies: dict[Method, Tally] = Field(default_factory=dict)


class Decoding(StrictModel):
    postprocess: Postprocess
    classes: tuple[ClassDecoding, ...]

    @property
    def detection_method(self) -> Method:
        """The post-processing method for detection. "median" becomes "tuned", so that each class's own values apply."""
        return "tuned" if self.postprocess.method == "median" else self.postprocess.method

    def with_all(self, **changes: float) -> "Decoding":
        return self.model_copy(update={"classes": tuple(each.model_copy(update=changes) for each in self.classes)})


def untuned(lengths: Sequence[Sequence[float]], postprocess: Postprocess) -> Decoding:
    """Returns a decoding that needs no validation, from the lengths in frames of each class's training events."""

    def default(own: Sequence[float]) -> ClassDecoding:
        short, usual = np.percentile(own, [10, 50]).tolist() if own else (4, 4)
        shortest, bridge = max(min(short / 2, usual / 3), 1), short / 4
        return ClassDecoding(median_frames=postprocess.median_frames, shortest_frames=shortest, bridge_frames=bridge)

    return Decoding(postprocess=postprocess, classes=tuple(map(default, lengths)))


def consensus(decodings: Sequence[Decoding]) -> Decoding:
    """Returns an ensemble's decoding: each class's mean thresholds, pooled tallies, and the median of other values."""

    def agreed(tuned: Sequence[ClassDecoding]) -> ClassDecoding:
        values = {name: [getattr(each, name) for each in tuned] for name in ClassDecoding.model_fields}
        tallies = values.pop("tallies")
        pooled = {
            method: Tally.pooled([each[method] for each in tallies if method in each])
            for method in set().union(*tallies)
        }
        settings = {name: (fmean if "threshold" in name else median_low)(values[name]) for name in values}
        return ClassDecoding(**settings, tallies=pooled)

    by_class = zip(*(decoding.classes for decoding in decodings), strict=True)
    return Decoding(postprocess=decodings[0].postprocess, classes=tuple(map(agreed, by_class)))
