"""The GRU recurrence on a GPU. `models.recurrent` describes the arrays.

A program runs one direction of one GRU for 16 clips, and loads its recurrent weights once. Desktop cards have
too little shared memory to keep them `RESIDENT`, so there each product reads its weights from the cache. The products
use the weights' type (bf16 in training); the state and the gates' arithmetic are float32.
"""

import triton
import triton.language as tl
from torch import Tensor

from modsed_cli.models.kernels import shared_memory

CLIPS_PER_PROGRAM = 16


@triton.jit
def _times(
    rows: tl.tensor, held: tl.tensor, address: tl.tensor, square: tl.tensor, RESIDENT: tl.constexpr
) -> tl.tensor:
    """Returns `rows` times a gate's weights, which are `held` if `RESIDENT`, or else loaded from `address`."""
    if RESIDENT:  # noqa: SIM108
        matrix = held
    else:
        matrix = tl.load(address, square, 0.0)
    return tl.dot(rows.to(matrix.dtype), matrix)


@triton.jit
def _forward(
    inputs: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    states: tl.tensor,
    gates: tl.tensor,
    clips: int,
    FRAMES: tl.constexpr,
    CELLS: tl.constexpr,
    TILE: tl.constexpr,
    ROWS: tl.constexpr,
    RESIDENT: tl.constexpr,
) -> None:
    lane = tl.program_id(0)
    gru, way = lane // 2, lane % 2
    clip, cell = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, TILE)[None, :]
    source = tl.arange(0, TILE)[:, None]
    live, square = (clip < clips) & (cell < CELLS), (source < CELLS) & (cell < CELLS)
    transposed = weights + lane * 3 * CELLS * CELLS + cell * CELLS + source
    w_reset = tl.load(transposed, square, 0.0)
    w_update = tl.load(transposed + CELLS * CELLS, square, 0.0)
    w_new = tl.load(transposed + 2 * CELLS * CELLS, square, 0.0)
    bias = biases + lane * 3 * CELLS + cell
    b_reset = tl.load(bias, cell < CELLS, 0.0).to(tl.float32)
    b_update = tl.load(bias + CELLS, cell < CELLS, 0.0).to(tl.float32)
    b_new = tl.load(bias + 2 * CELLS, cell < CELLS, 0.0).to(tl.float32)
    state = tl.zeros((ROWS, TILE), tl.float32)
    for step in range(FRAMES):
        t = step + way * (FRAMES - 1 - 2 * step)
        row = (((gru * clips + clip) * FRAMES + t) * 2 + way).to(tl.int64)
        given, kept = inputs + row * 3 * CELLS + cell, gates + row * 4 * CELLS + cell
        narrow = state.to(w_reset.dtype)
        mixed_reset = _times(narrow, w_reset, transposed, square, RESIDENT)
        reset = tl.sigmoid(tl.load(given, live, 0.0).to(tl.float32) + mixed_reset + b_reset)
        mixed_update = _times(narrow, w_update, transposed + CELLS * CELLS, square, RESIDENT)
        update = tl.sigmoid(tl.load(given + CELLS, live, 0.0).to(tl.float32) + mixed_update + b_update)
        recurrent = _times(narrow, w_new, transposed + 2 * CELLS * CELLS, square, RESIDENT) + b_new
        new = 2 * tl.sigmoid(2 * (tl.load(given + 2 * CELLS, live, 0.0).to(tl.float32) + reset * recurrent)) - 1
        state = new + update * (state - new)
        tl.store(kept, reset, live)
        tl.store(kept + CELLS, update, live)
        tl.store(kept + 2 * CELLS, new, live)
        tl.store(kept + 3 * CELLS, recurrent, live)
        tl.store(states + row * CELLS + cell, state, live)


@triton.jit
def _backward(
    d_states: tl.tensor,
    weights: tl.tensor,
    before: tl.tensor,
    gates: tl.tensor,
    d_inputs: tl.tensor,
    d_mixed: tl.tensor,
    clips: int,
    FRAMES: tl.constexpr,
    CELLS: tl.constexpr,
    TILE: tl.constexpr,
    ROWS: tl.constexpr,
    RESIDENT: tl.constexpr,
) -> None:
    lane = tl.program_id(0)
    gru, way = lane // 2, lane % 2
    clip, cell = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, TILE)[None, :]
    source = tl.arange(0, TILE)[:, None]
    live, square = (clip < clips) & (cell < CELLS), (source < CELLS) & (cell < CELLS)
    matrix = weights + lane * 3 * CELLS * CELLS + source * CELLS + cell
    w_reset = tl.load(matrix, square, 0.0)
    w_update = tl.load(matrix + CELLS * CELLS, square, 0.0)
    w_new = tl.load(matrix + 2 * CELLS * CELLS, square, 0.0)
    carried = tl.zeros((ROWS, TILE), tl.float32)
    for step in range(FRAMES):
        t = step + (1 - way) * (FRAMES - 1 - 2 * step)
        row = (((gru * clips + clip) * FRAMES + t) * 2 + way).to(tl.int64)
        kept, single, triple = gates + row * 4 * CELLS + cell, row * CELLS + cell, row * 3 * CELLS + cell
        reset, update = tl.load(kept, live, 0.0), tl.load(kept + CELLS, live, 0.0)
        new, recurrent = tl.load(kept + 2 * CELLS, live, 0.0), tl.load(kept + 3 * CELLS, live, 0.0)
        carried += tl.load(d_states + single, live, 0.0).to(tl.float32)
        d_new = carried * (1 - update) * (1 - new * new)
        d_update = carried * (tl.load(before + single, live, 0.0).to(tl.float32) - new) * update * (1 - update)
        d_reset = d_new * recurrent * reset * (1 - reset)
        d_recurrent = d_new * reset
        tl.store(d_inputs + triple, d_reset, live)
        tl.store(d_inputs + triple + CELLS, d_update, live)
        tl.store(d_inputs + triple + 2 * CELLS, d_new, live)
        tl.store(d_mixed + triple, d_reset, live)
        tl.store(d_mixed + triple + CELLS, d_update, live)
        tl.store(d_mixed + triple + 2 * CELLS, d_recurrent, live)
        carried = carried * update + _times(d_reset, w_reset, matrix, square, RESIDENT)
        carried += _times(d_update, w_update, matrix + CELLS * CELLS, square, RESIDENT)
        carried += _times(d_recurrent, w_new, matrix + 2 * CELLS * CELLS, square, RESIDENT)


def _launch(program: triton.JITFunction, states: Tensor, *arrays: Tensor) -> None:
    grus, clips, frames, _, cells = states.shape
    tile = shared_memory.tile_for(cells)
    resident = shared_memory.needed_bytes(cells, resident=True) <= shared_memory.bytes_on(states.device)
    program[(2 * grus, triton.cdiv(clips, CLIPS_PER_PROGRAM))](
        *arrays, clips, frames, cells, tile, CLIPS_PER_PROGRAM, resident, num_warps=8, num_stages=1
    )


def forward(inputs: Tensor, weights: Tensor, biases: Tensor, states: Tensor, gates: Tensor) -> None:
    _launch(_forward, states, inputs, weights, biases, states, gates)


def backward(
    d_states: Tensor, weights: Tensor, before: Tensor, gates: Tensor, d_inputs: Tensor, d_mixed: Tensor
) -> None:
    _launch(_backward, before, d_states, weights, before, gates, d_inputs, d_mixed)
