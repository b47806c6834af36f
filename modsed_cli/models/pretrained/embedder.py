"""A pretrained audio model's layers, step by step, as the rows that a feature store caches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli.audio.blocks import pieces
from modsed_cli.audio.sound import Sound
from modsed_cli.config.architecture import Embedding
from modsed_cli.models.pretrained.base import RATE, AudioModel
from modsed_cli.models.runtime import Runtime

PIECE_SECONDS = 10
LEVEL = 0.1  # every piece is brought to this RMS, so that gain does not matter
LARGEST = 6e4  # what float16 holds


class Embedder(nn.Module):
    def __init__(self, model: AudioModel, embedding: Embedding, runtime: Runtime) -> None:
        super().__init__()
        self.model, self.embedding, self.runtime = model.eval().to(runtime.device), embedding, runtime
        self.identity, self.width = embedding.identity, embedding.width
        self.row_samples = round(embedding.row_seconds * RATE)
        self.piece_rows = min(PIECE_SECONDS * RATE, model.most_steps * model.hop) // self.row_samples

    def forward(self, piece: Tensor) -> Tensor:
        """From [row, sample] to [row, layer and width]."""
        wave = piece.flatten() - piece.mean()
        states = self.model(wave * (LEVEL / (wave.square().mean() + 1e-20).sqrt()), self.embedding.layers - 1)
        rows = [
            state.float().reshape(piece.shape[0], self.row_samples // self.model.hop, -1).mean(1) for state in states
        ]
        return torch.cat(rows, 1).clamp(-LARGEST, LARGEST)

    def rows(self, sound: Sound) -> Iterator[np.ndarray]:
        for piece in pieces(sound.blocks(RATE, steady_ends=True), self.piece_rows * self.row_samples):
            whole = np.pad(piece, (0, -len(piece) % self.row_samples), "edge").reshape(-1, self.row_samples)
            with torch.no_grad(), self.runtime.autocast(on_cpu=True), self.runtime.precision():
                rows = self(torch.from_numpy(whole).to(self.runtime.device))
            yield rows.cpu().numpy()
