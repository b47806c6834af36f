"""Gives an encoder's latent means, or a detector's features, for each frame of a recording."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from modsed_cli.audio.blocks import BlockReader
from modsed_cli.audio.sound import Sound
from modsed_cli.inference.bandwidth_extension import BandwidthExtension
from modsed_cli.inference.embeddings import rows_of
from modsed_cli.inference.windows import batch_size, stream_windows, window_values
from modsed_cli.models.checkpoints import DetectorCheckpoint, EncoderCheckpoint
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import checkpoints


class Latents:
    """One network, which hears a recording through the same windows as in detection."""

    def __init__(self, checkpoint: Path, runtime: Runtime) -> None:
        self.runtime, self.pretrained = runtime, None
        with torch.random.fork_rng([]):
            if checkpoints.is_encoder(checkpoint):
                stored = EncoderCheckpoint.load(checkpoint)
                encoder = runtime.for_inference(stored.network)
                self.grid, self.front, self.names = stored.header.grid, encoder.front, ["low", "high"]
                self._compute = partial(window_values, lambda decibels, _: encoder(decibels), runtime.device)
            else:
                member = DetectorCheckpoint.load(checkpoint)
                detector, architecture = runtime.for_inference(member.network), member.header.architecture
                self.grid, self.front, self.names = architecture.grid, detector.front, ["features"]
                self.pretrained = None if architecture.is_fused else architecture.cached_embedding
                self._compute = partial(window_values, detector.features, runtime.device)

    def blocks(self, sound: Sound) -> Iterator[dict[str, np.ndarray]]:
        """Yields blocks of frames: a [frame, dimension] array for each of `names`."""
        grid, runtime, pretrained = self.grid, self.runtime, self.pretrained
        extension = BandwidthExtension(sound, grid, self.front.usual_db(), cleans=True)
        mels = BlockReader(extension.extended(rows_of(sound, grid.features, runtime, None)))
        embeddings = (pretrained, BlockReader(rows_of(sound, pretrained, runtime, None))) if pretrained else None
        for block in stream_windows(self._compute, grid, mels, embeddings, batch_size(grid, runtime)):
            yield dict(zip(self.names, np.split(block, len(self.names), 1), strict=True))
