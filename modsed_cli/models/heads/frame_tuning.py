"""Chooses each class's smoothing and thresholds on validation clips."""

from collections.abc import Sequence

import numpy as np

from modsed_cli.config.decoding import TALLIED, ClassDecoding, Decoding, Tally
from modsed_cli.metrics.base import THRESHOLD, class_scores, truth_of
from modsed_cli.metrics.dcase_f1 import INTERSECTION
from modsed_cli.metrics.psds import SCENARIOS, class_roc
from modsed_cli.metrics.scored import ScoredRecording, known_parts
from modsed_cli.models.heads.base import Judged
from modsed_cli.models.heads.smoothing import median, smooth_class

MEDIAN_FRAMES = (1, 3, 5, 7, 11, 15, 21, 31)
STEP_FRAMES = (2, 3, 4, 6, 10)
MERGES = ((0.15, 0), (0.3, 0), (0, 1.5), (0, 2), (0, 3), (0, 5))  # a difference or a ratio
THRESHOLDS = np.array(sorted(np.arange(1, 20) / 20, key=lambda value: abs(value - 0.5)))  # ties go to the middle


def scored_clips(scored: Sequence[Judged]) -> list[ScoredRecording]:
    return [
        part
        for seconds, grid, scores, annotation in scored
        for clip in [
            ScoredRecording(
                annotation.name, seconds, grid.edges(len(scores), seconds), scores, annotation.hard_events()
            )
        ]
        for part in known_parts(clip, annotation.known(seconds))
    ]


def intersection_f1(clips: Sequence[ScoredRecording], classes: Sequence[str], median_frames: int) -> float:
    """The DCASE baseline's measure of a model."""
    truth, reach = truth_of(clips, classes), median_frames // 2
    # Clips padded as the median would pad them and laid end to end, so that one call filters them all.
    padded = [clip._replace(scores=np.pad(clip.scores, ((reach, reach), (0, 0)), "symmetric")) for clip in clips]
    real = np.concatenate([np.pad(np.ones(len(clip.scores), bool), reach) for clip in clips])
    values = []
    for column in np.flatnonzero(truth.events).tolist():
        detected = median(class_scores(padded, column), median_frames)[real] > THRESHOLD
        values.append(truth.count(detected, column, INTERSECTION).f1_above(THRESHOLD))
    return float(np.mean(values)) if values else 0.0


def tune(clips: Sequence[ScoredRecording], classes: Sequence[str], defaults: Decoding) -> Decoding:
    """Smoothing by the class's PSDS1, then the threshold by its intersection F1. Ties keep the defaults."""
    if not clips:
        return defaults
    truth, seconds, criteria = truth_of(clips, classes), sum(clip.seconds for clip in clips), SCENARIOS["psds1"]

    def best(column: int, start: ClassDecoding, options: Sequence[dict[str, float]], boxes: bool) -> ClassDecoding:
        columns = [np.ascontiguousarray(clip.scores[:, column]) for clip in clips]

        def smoothed(candidate: ClassDecoding) -> np.ndarray:
            return np.concatenate([smooth_class(scores, candidate, boxes) for scores in columns])

        chosen = max(
            (start.model_copy(update=option) for option in [{}, *options]),
            key=lambda each: class_roc(truth.count(smoothed(each), column, criteria), seconds, criteria).area,
        )
        counts = truth.count(smoothed(chosen), column, INTERSECTION)
        threshold = float(THRESHOLDS[counts.f1_above(THRESHOLDS).argmax()])
        above = np.searchsorted(counts.thresholds, TALLIED, side="right")
        tally = Tally.of(counts.hits[above], (counts.hits + counts.false_alarms)[above])
        tallies = chosen.tallies | {"boxes" if boxes else "tuned": tally}
        return chosen.model_copy(
            update={"box_threshold" if boxes else "median_threshold": threshold, "tallies": tallies}
        )

    medians: list[dict[str, float]] = [{"median_frames": frames} for frames in MEDIAN_FRAMES]
    boxes = [
        {"step_frames": step, "merge_difference": difference, "merge_ratio": ratio}
        for step in STEP_FRAMES
        for difference, ratio in MERGES
    ]
    tuned = [
        best(column, best(column, default, medians, False), boxes, True) if truth.events[column] else default
        for column, default in enumerate(defaults.classes)
    ]
    return Decoding(postprocess=defaults.postprocess, classes=tuple(tuned))
