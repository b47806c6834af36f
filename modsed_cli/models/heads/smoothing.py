"""From one class's frame scores to smoothed scores."""

import numpy as np
from scipy.ndimage import median_filter

from modsed_cli.config.decoding import ClassDecoding, Decoding
from modsed_cli.config.settings import Method


def median(scores: np.ndarray, frames: int) -> np.ndarray:
    reach = frames // 2
    if len(scores) > frames:
        return median_filter(scores, frames, mode="reflect")
    return median_filter(np.pad(scores, reach, "symmetric"), frames)[reach : reach + len(scores)]


def smooth_class(scores: np.ndarray, tuned: ClassDecoding, boxes: bool) -> np.ndarray:
    scores = np.ascontiguousarray(scores, np.float32)
    if not boxes:
        return median(scores, tuned.median_frames)
    from modsed_cli.models.heads.boxes import box_scores

    return box_scores(scores, tuned.step_frames, float(tuned.merge_difference), float(tuned.merge_ratio))


def smooth(scores: np.ndarray, decoding: Decoding, column: int, method: Method) -> np.ndarray:
    """`median` is the papers' one filter for all classes; `tuned` and `boxes` use the class's own settings."""
    if method == "median":
        return median(scores, decoding.postprocess.median_frames)
    return smooth_class(scores, decoding.classes[column], method == "boxes")
