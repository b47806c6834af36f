"""Sound event bounding boxes by change detection (Ebbers et al., 2024).

A frame threshold decides both whether there is an event and how long it is. Boxes separate the two: the scores'
steepest rises and falls give the extent, and the mean score within gives the confidence. A gap is bridged if the
peaks on both sides exceed its lowest score by less than a difference or a ratio.
"""

import numba
import numpy as np

from modsed_cli.config.decoding import ClassDecoding
from modsed_cli.postprocess.per_class import PerClassMethod

# The state that `_scan` carries from one block to the next. A piece runs from a steepest rise to the next steepest
# fall, and a box is one or more merged pieces. Positions are frame edges; `_sum` is the sum of the scores before one.
STATE = np.dtype(
    [
        (name, float)
        for names in (
            "change falling",  # the step filter's last value, and whether a piece has begun
            "level level_sum level_high level_low",  # since when that value holds, and the scores' range since then
            "piece piece_sum peak valley",  # the piece under way, and the lowest score in the gap before it
            "waiting onset onset_sum offset offset_sum last_peak",  # the box that the next piece may yet join
        )
        for name in names.split()
    ]
)


@numba.njit(inline="always")
def _release(now: np.void, boxes: np.ndarray, count: int) -> int:
    """Writes the waiting box into row `count` of `boxes`, and returns the new count."""
    mean = (now["offset_sum"] - now["onset_sum"]) / (now["offset"] - now["onset"])
    boxes[count, 0], boxes[count, 1], boxes[count, 2] = now["onset"], now["offset"], np.float32(mean)
    now["waiting"] = 0
    return count + 1


@numba.njit(inline="always")
def _end_piece(now: np.void) -> None:
    """Ends the current piece, and adds it to the waiting box or starts a box with it.

    Where the step filter's extreme is a plateau, the edge is the plateau's end nearer to the event's middle.
    """
    if not now["waiting"]:
        now["waiting"], now["onset"], now["onset_sum"] = 1, now["piece"], now["piece_sum"]
    now["offset"], now["offset_sum"], now["last_peak"] = now["level"], now["level_sum"], now["peak"]
    now["falling"], now["peak"], now["valley"] = 0, -np.inf, now["level_low"]


@numba.njit(cache=True, nogil=True)
def _scan(
    state: np.ndarray,
    scores: np.ndarray,
    sums: np.ndarray,
    base: int,
    first: int,
    ended: bool,
    step: int,
    difference: float,
    ratio: float,
) -> np.ndarray:
    """Returns the boxes that these scores complete, as rows of onset, offset and confidence.

    The arrays begin at frame edge `base`, and `first` is the next edge to examine.
    """
    now, frames = state[0], len(scores)
    boxes, count = np.empty((frames // 2 + 3, 3)), 0
    for at in range(first - base, frames + 1 - (0 if ended else step)):
        # The mean of the next `step` frames minus that of the previous ones. Beyond the ends, scores count as 0.
        change = np.rint((sums[min(at + step, frames)] - 2 * sums[at] + sums[max(at - step, 0)]) * 1e9)
        if at:
            score = scores[at - 1]
            if change < now["change"] and not now["falling"]:
                now["falling"], now["piece"], now["piece_sum"] = 1, base + at - 1, sums[at - 1]
                now["level_high"] = -np.inf
            now["level_high"], now["level_low"] = max(now["level_high"], score), min(now["level_low"], score)
            if not now["falling"]:
                now["valley"] = min(now["valley"], score)
            elif change > now["change"]:
                _end_piece(now)
            elif change < now["change"]:
                now["peak"] = max(now["peak"], now["level_high"])
            if change != now["change"]:
                now["level"], now["level_sum"] = base + at, sums[at]
                now["level_high"], now["level_low"] = -np.inf, np.inf
            # The peak can only rise and the valley only fall, so a gap that is too deep to bridge stays too deep.
            peak, valley = max(now["peak"], now["last_peak"]), now["valley"]
            if now["waiting"] and np.float32(peak - valley) >= difference and peak >= ratio * valley:
                count = _release(now, boxes, count)
        now["change"] = change
    if ended and now["falling"]:
        _end_piece(now)
    if ended and now["waiting"]:
        count = _release(now, boxes, count)
    return boxes[:count]


class BoxDecoder:
    """Finds one class's boxes above a threshold, from scores that arrive in blocks."""

    def __init__(self, step: int, difference: float, ratio: float, threshold: float) -> None:
        self._settings, self._threshold = (step, float(difference), float(ratio)), np.float32(threshold)
        self._state, self._scores, self._sums = np.zeros(1, STATE), np.zeros(0, np.float32), np.zeros(1)
        self._state["peak"] = -np.inf
        self._base = self._next = 0

    def push(self, scores: np.ndarray, ended: bool) -> list[list[float]]:
        step = self._settings[0]
        new_sums = np.append(self._sums[-1], scores).cumsum()
        sums = np.concatenate([self._sums[:-1], new_sums])
        scores = np.concatenate([self._scores, scores], dtype=np.float32)
        boxes = _scan(self._state, scores, sums, self._base, self._next, ended, *self._settings)
        self._next = max(self._base + len(scores) + 1 - step, 0)
        spent = max(self._next - step, 0) - self._base
        self._scores, self._sums, self._base = scores[spent:], sums[spent:], self._base + spent
        return boxes[boxes[:, 2] > self._threshold].tolist()

    @property
    def open_from(self) -> float:
        now = self._state[0]
        if now["waiting"]:
            return float(now["onset"])
        if now["falling"]:
            return float(now["piece"])
        return float(self._next - 1)


@numba.njit(cache=True, nogil=True)
def box_scores(scores: np.ndarray, step: int, merge_difference: float, merge_ratio: float) -> np.ndarray:
    """Returns one class's frame scores with each box at its confidence, and zero between boxes."""
    state, sums, painted = np.zeros(1, STATE), np.zeros(len(scores) + 1), np.zeros(len(scores), np.float32)
    state[0]["peak"], sums[1:] = -np.inf, np.cumsum(scores.astype(np.float64))
    for onset, offset, confidence in _scan(state, scores, sums, 0, 0, True, step, merge_difference, merge_ratio):
        painted[int(onset) : int(offset)] = confidence
    return painted


class Boxes(PerClassMethod):
    NAME = "boxes"
    THRESHOLD = "box_threshold"
    PARAMETERS = "step_frames", "merge_difference", "merge_ratio", THRESHOLD
    CANDIDATES = tuple(
        {"step_frames": step, "merge_difference": difference, "merge_ratio": ratio}
        for step in (2, 3, 4, 6, 10)
        for difference, ratio in ((0.15, 0), (0.3, 0), (0, 1.5), (0, 2), (0, 3), (0, 5))
    )

    def smooth_class(self, scores: np.ndarray, parameters: ClassDecoding) -> np.ndarray:
        merging = float(parameters.merge_difference), float(parameters.merge_ratio)
        return box_scores(scores, parameters.step_frames, *merging)

    def class_decoder(self, parameters: ClassDecoding, threshold: float) -> BoxDecoder:
        return BoxDecoder(parameters.step_frames, parameters.merge_difference, parameters.merge_ratio, threshold)
