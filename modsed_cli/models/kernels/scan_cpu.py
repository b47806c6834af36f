"""The GRU recurrence on a CPU. `models.recurrent` describes the arrays."""

import numpy as np
from numba import prange
from torch import Tensor

from modsed_cli.models.kernels.cpu_math import ONE, TWO, inlined, kernel, launch, sigmoid

GROUP = 4  # clips that run side by side, so that each weight is fetched once for all of them


@inlined
def _four(vectors: np.ndarray, clip: int, k: int) -> tuple[np.float32, ...]:
    return vectors[clip, k], vectors[clip, k + 1], vectors[clip, k + 2], vectors[clip, k + 3]


@inlined
def _weighted(by: tuple[np.float32, ...], matrix: np.ndarray, k: int, j: int) -> np.float32:
    return by[0] * matrix[k, j] + by[1] * matrix[k + 1, j] + by[2] * matrix[k + 2, j] + by[3] * matrix[k + 3, j]


@inlined
def _add_product(totals: np.ndarray, vectors: np.ndarray, matrix: np.ndarray) -> None:
    """Adds `vectors @ matrix` to `totals`, eight matrix rows at a time. BLAS is several times slower at this size."""
    whole = len(matrix) // 8 * 8
    for k in range(0, whole, 8):
        for clip in range(len(totals)):
            upper, lower = _four(vectors, clip, k), _four(vectors, clip, k + 4)
            for j in range(totals.shape[1]):
                totals[clip, j] += _weighted(upper, matrix, k, j) + _weighted(lower, matrix, k + 4, j)
    for k in range(whole, len(matrix)):
        for clip in range(len(totals)):
            for j in range(totals.shape[1]):
                totals[clip, j] += vectors[clip, k] * matrix[k, j]


@inlined
def _forward_gates(given: np.ndarray, mixed: np.ndarray, state: np.ndarray, kept: np.ndarray, out: np.ndarray) -> None:
    cells = len(state)
    for j in range(2 * cells):
        kept[j] = sigmoid(given[j] + mixed[j])
    given_new, mixed_new = given[2 * cells :], mixed[2 * cells :]
    update, new, recurrent = kept[cells:], kept[2 * cells :], kept[3 * cells :]
    for j in range(cells):
        new[j] = TWO * sigmoid(TWO * (given_new[j] + kept[j] * mixed_new[j])) - ONE
    for j in range(cells):
        recurrent[j] = mixed_new[j]
    for j in range(cells):
        state[j] = new[j] + update[j] * (state[j] - new[j])
    for j in range(cells):
        out[j] = state[j]


@kernel
def _forward(
    inputs: np.ndarray, weights_t: np.ndarray, biases: np.ndarray, states: np.ndarray, gates: np.ndarray
) -> None:
    grus, clips, frames, _, cells = states.shape
    groups = -(-clips // GROUP)
    for job in prange(grus * 2 * groups):
        gru, way, first = job // (2 * groups), job // groups % 2, job % groups * GROUP
        size = min(GROUP, clips - first)
        state, mixed = np.zeros((size, cells), np.float32), np.empty((size, 3 * cells), np.float32)
        for step in range(frames):
            t = frames - 1 - step if way else step
            for row in range(size):
                for j in range(3 * cells):
                    mixed[row, j] = biases[gru, way, j]
            _add_product(mixed, state, weights_t[gru, way])
            for row in range(size):
                at = gru, first + row, t, way
                _forward_gates(inputs[at], mixed[row], state[row], gates[at], states[at])


@inlined
def _backward_gates(
    d_state: np.ndarray,
    before: np.ndarray,
    kept: np.ndarray,
    carried: np.ndarray,
    d_given: np.ndarray,
    d_mix: np.ndarray,
) -> None:
    cells = len(carried)
    update, new, recurrent = kept[cells:], kept[2 * cells :], kept[3 * cells :]
    d_update, d_new, d_recurrent = d_given[cells:], d_given[2 * cells :], d_mix[2 * cells :]
    for j in range(cells):
        carried[j] += d_state[j]
    for j in range(cells):
        d_new[j] = carried[j] * (ONE - update[j]) * (ONE - new[j] * new[j])
    for j in range(cells):
        d_update[j] = carried[j] * (before[j] - new[j]) * update[j] * (ONE - update[j])
    for j in range(cells):
        d_given[j] = d_new[j] * recurrent[j] * kept[j] * (ONE - kept[j])
    for j in range(2 * cells):
        d_mix[j] = d_given[j]
    for j in range(cells):
        d_recurrent[j] = d_new[j] * kept[j]
    for j in range(cells):
        carried[j] *= update[j]


@kernel
def _backward(
    d_states: np.ndarray,
    weights: np.ndarray,
    before: np.ndarray,
    gates: np.ndarray,
    d_inputs: np.ndarray,
    d_mixed: np.ndarray,
) -> None:
    grus, clips, frames, _, cells = before.shape
    groups = -(-clips // GROUP)
    for job in prange(grus * 2 * groups):
        gru, way, first = job // (2 * groups), job // groups % 2, job % groups * GROUP
        size = min(GROUP, clips - first)
        carried = np.zeros((size, cells), np.float32)
        for step in range(frames):
            t = step if way else frames - 1 - step
            for row in range(size):
                at = gru, first + row, t, way
                _backward_gates(d_states[at], before[at], gates[at], carried[row], d_inputs[at], d_mixed[at])
            _add_product(carried, d_mixed[gru, first : first + size, t, way], weights[gru, way])


def forward(inputs: Tensor, weights: Tensor, biases: Tensor, states: Tensor, gates: Tensor) -> None:
    launch(_forward, inputs, weights.mT.contiguous(), biases, states, gates)


def backward(
    d_states: Tensor, weights: Tensor, before: Tensor, gates: Tensor, d_inputs: Tensor, d_mixed: Tensor
) -> None:
    launch(_backward, d_states, weights, before, gates, d_inputs, d_mixed)
