"""Turns features into frame scores by sliding overlapping windows over them and cross-fading their scores."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from modsed_cli.audio.blocks import BlockReader
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.grid import FrameGrid
from modsed_cli.models.detector import Detector
from modsed_cli.runtime.devices import true_float32
from modsed_cli.runtime.turns import turn


def fade_in(grid: FrameGrid) -> np.ndarray:
    return ((np.arange(grid.overlap_frames, dtype=np.float32) + 0.5) / grid.overlap_frames)[:, None]


def stitch(grid: FrameGrid, windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield a recording's scores, cross-faded where windows overlap. The last window must end with the recording."""
    tail, fade = None, fade_in(grid)
    for window in windows:
        if tail is not None:
            window = np.concatenate([tail + fade * (window[: len(fade)] - tail), window[len(fade) :]])
        yield window[: grid.stride_frames]
        tail = window[grid.stride_frames :]
    if tail is not None:
        yield tail


def window_scores(network: Detector, mels: Tensor, embeddings: Tensor | None, live: bool = False) -> np.ndarray:
    with torch.no_grad(), true_float32(mels.device), nullcontext() if live else turn(mels.device):
        return network.outputs(mels, embeddings).cpu().numpy()


def stream_scores(
    network: Detector,
    architecture: Architecture,
    mels: BlockReader,
    embeddings: BlockReader | None,
    batch: int,
    live: bool = False,
) -> Iterator[np.ndarray]:
    """Return blocks of scores, [frame, class], for a recording of any length, in constant memory.

    Live audio is scored one window at a time, without waiting for a full batch or for other commands.
    """
    grid, device, batch = architecture.grid, network.front.mean.device, 1 if live else batch

    def windows() -> Iterator[np.ndarray]:
        done = 0
        while True:
            # One row past the batch's last window shows that the recording does not end within it.
            seen = mels.reach(((done + batch - 1) * grid.stride_frames + grid.clip_frames) * grid.pool + 1)
            frames = grid.frames(seen)
            starts = grid.window_starts(frames)[done : done + batch]
            if not starts:
                return
            inputs = torch.from_numpy(mels.take(np.stack([grid.window_rows(start, seen) for start in starts])))
            extra = None
            if embeddings and architecture.cached_embedding:
                rows = architecture.cached_embedding.rows_at(
                    np.add.outer(starts, np.arange(grid.clip_frames)), grid.rate
                )
                extra = torch.from_numpy(embeddings.take(rows)).float().to(device)
            for start, scores in zip(starts, window_scores(network, inputs.to(device), extra, live), strict=True):
                yield scores[: frames - start]
            done += len(starts)

    return stitch(grid, windows())
