"""How a run turns frame scores into events: what is tuned on validation and kept in its checkpoint."""

from collections.abc import Sequence
from statistics import fmean, median_low

from pydantic import Field

from modsed_cli.config.schema import Table
from modsed_cli.config.settings import Amount, Postprocess, Share


class ClassDecoding(Table):
    median_frames: int = Field(7, ge=1, le=1001)
    median_threshold: Share = 0.5
    step_frames: int = Field(4, ge=1, le=1001)  # each side of the change detector's step filter
    merge_difference: Amount = 0
    merge_ratio: Amount = 3
    box_threshold: Share = 0.5


class Decoding(Table):
    postprocess: Postprocess
    classes: tuple[ClassDecoding, ...]


def untuned(classes: int, postprocess: Postprocess) -> Decoding:
    default = ClassDecoding(median_frames=postprocess.median_frames)
    return Decoding(postprocess=postprocess, classes=(default,) * classes)


def consensus(decodings: Sequence[Decoding]) -> Decoding:
    """For an ensemble: each class's mean thresholds, and the middle one of its other settings."""

    def agreed(tuned: Sequence[ClassDecoding]) -> ClassDecoding:
        values = {name: [getattr(each, name) for each in tuned] for name in ClassDecoding.model_fields}
        return ClassDecoding(**{name: (fmean if "threshold" in name else median_low)(values[name]) for name in values})

    by_class = zip(*(decoding.classes for decoding in decodings), strict=True)
    return Decoding(postprocess=decodings[0].postprocess, classes=tuple(map(agreed, by_class)))
