"""The numba settings, arithmetic and launcher that the CPU kernels share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload

# Reordering is off: a fresh kernel and its cached copy would round differently, and a resumed training would drift.
FAST_MATH = {"contract"}
kernel = numba.njit(parallel=True, cache=True, fastmath=FAST_MATH, error_model="numpy")
inlined = numba.njit(inline="always", fastmath=FAST_MATH, error_model="numpy")
f32, u32 = np.float32, np.uint32
ONE, TWO = f32(1), f32(2)
# Eleven terms of Lambert's continued fraction for tanh(x / 2) / 2, in powers of x squared.
NUMERATOR = tuple(f32(c / 4**n) for n, c in enumerate([13749310575, 1964187225, 64324260, 675675, 2145, 1]))
DENOMINATOR = tuple(f32(4 * c / 4**n) for n, c in enumerate([13749310575, 6547290750, 413513100, 7567560, 45045, 66]))
SATURATED = f32(15.24)  # the x at which that fraction reaches 0.5


@inlined
def _polynomial(x: np.float32, c: tuple[np.float32, ...]) -> np.float32:
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5]))))


@inlined
def sigmoid(x: np.float32) -> np.float32:
    """Returns the sigmoid to within 1e-6. Unlike exp, plain arithmetic compiles to vector instructions."""
    x = -SATURATED if x < -SATURATED else SATURATED if x > SATURATED else x
    return f32(0.5) + x * _polynomial(x * x, NUMERATOR) / _polynomial(x * x, DENOMINATOR)


def widened(value: Any) -> np.float32:
    """Converts a float32, or a bfloat16 that numba sees as a uint16, to float32. It works only inside a kernel."""
    raise NotImplementedError


def put(array: np.ndarray, index: int | np.uint64, value: np.float32) -> None:
    """Stores a value in a float32 or bfloat16 array. It works only inside a kernel."""
    raise NotImplementedError


@overload(widened)
def _widened(value: Any) -> Callable[..., np.float32]:
    def whole(value: Any) -> np.float32:
        return value

    def half(value: Any) -> np.float32:
        return u32(u32(value) << u32(16)).view(f32)

    return whole if value == numba.float32 else half


@overload(put)
def _put(array: Any, index: Any, value: Any) -> Callable[..., None]:
    def whole(array: Any, index: Any, value: Any) -> None:
        array[index] = value

    def rounded(array: Any, index: Any, value: Any) -> None:
        array[index] = u32(f32(value).view(u32) + u32(0x8000)) >> u32(16)

    return whole if array.dtype == numba.float32 else rounded


def _array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def launch(compiled: Callable[..., None], *arguments: object) -> None:
    """Runs a kernel on the tensors' own memory, with as many threads as torch uses."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    compiled(*(_array(each) if isinstance(each, torch.Tensor) else each for each in arguments))
    if torch.get_num_threads() != threads:  # numba's first launch resets the OpenMP pool that both share
        torch.set_num_threads(threads)
