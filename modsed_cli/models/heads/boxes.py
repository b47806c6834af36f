"""Sound event bounding boxes by change detection (Ebbers et al., 2024).

A frame threshold decides both whether there is an event and how long it is. Boxes part the two: the scores'
steepest rises and falls give the extent, and the mean score within gives the confidence.
"""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def box_scores(scores: np.ndarray, step: int, merge_difference: float, merge_ratio: float) -> np.ndarray:
    """One class's scores with each box at its confidence, and zero between boxes.

    A gap is bridged if the peaks on both sides exceed its lowest score by less than the difference or the ratio.
    """
    frames = len(scores)
    sums = np.zeros(frames + 1)
    sums[1:] = np.cumsum(scores.astype(np.float64))
    # At each edge, the mean of the next `step` frames less that of the last; silence lies beyond the ends.
    change = np.empty(frames + 1)
    for edge in range(frames + 1):
        change[edge] = np.rint((sums[min(edge + step, frames)] - 2 * sums[edge] + sums[max(edge - step, 0)]) * 1e9)

    turns = np.empty(frames + 2, np.int64)  # onsets and offsets, alternating
    count, rising, level_since = 0, True, 0
    for edge in range(1, frames + 1):
        if change[edge] != change[edge - 1]:
            if (change[edge] > change[edge - 1]) != rising:
                # On a plateau, the event lies towards its inner end.
                turns[count] = edge - 1 if rising else level_since
                count, rising = count + 1, not rising
            level_since = edge
    if not rising:
        turns[count] = level_since
        count += 1

    boxes, onset = np.zeros(frames, np.float32), -1
    for index in range(0, count, 2):
        onset, offset = turns[index] if onset < 0 else onset, turns[index + 1]
        if index + 2 < count:
            valley = scores[offset : turns[index + 2]].min()
            peak = max(scores[turns[index] : offset].max(), scores[turns[index + 2] : turns[index + 3]].max())
            if peak - valley < merge_difference or peak < merge_ratio * valley:
                continue
        boxes[onset:offset] = (sums[offset] - sums[onset]) / (offset - onset)
        onset = -1
    return boxes
