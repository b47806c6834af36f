"""The papers' head: an independent score for each frame and class, smoothed and cut at a threshold."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Method
from modsed_cli.models.heads import smoothing
from modsed_cli.models.heads.base import Decoder, Head, Judged, Prediction
from modsed_cli.models.heads.frame_decoding import FrameDecoder
from modsed_cli.models.layers import Maps, Widths, side_by_side
from modsed_cli.models.losses import cross_entropy, masked_mean

RARE_LOGIT = -2.5


class FramesHead(Head):
    METHODS = ("median", "tuned", "boxes")

    def __init__(self, architecture: Architecture, widths: Widths) -> None:
        super().__init__(architecture, widths)
        width, classes, dcase = sum(widths.values()), len(architecture.classes), architecture.spec.attention
        self.hidden = nn.Dropout(architecture.dropout) if dcase else nn.Linear(width, width // 2)
        self.scores = nn.Linear(width if dcase else width // 2, classes)
        # A softmax over one class is constant, so there, and in the soft-label systems, scores weight themselves.
        self.attention = nn.Linear(width, classes) if dcase and classes > 1 else None
        self.linear_output = architecture.linear_output
        if not self.linear_output:
            # Events are rare. Starting from scores of 0.5, the GRUs would saturate just to pull them down.
            nn.init.constant_(self.scores.bias, RARE_LOGIT)

    def forward(self, joined: Maps) -> Prediction:
        hidden = self.hidden(side_by_side([joined], joined[1].shape[1]))
        frames = self.scores(hidden) if self.linear_output else self.scores(hidden).sigmoid()
        attention = self.attention(hidden).softmax(-1) if self.attention else frames
        return Prediction(frames, attention.clamp(min=1e-7))

    @staticmethod
    def targets(grid: FrameGrid, events: np.ndarray, start: int, classes: int) -> np.ndarray:
        return grid.paint(events.tolist(), start, classes)

    def loss(self, output: Prediction, targets: Tensor, valid: Tensor, soft: bool) -> Tensor:
        errors = (output.frames - targets).square().mean(-1) if soft else cross_entropy(output.frames, targets)
        return masked_mean(errors, valid)

    @staticmethod
    def validation_figures(scored: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> dict[str, float]:
        from modsed_cli.models.heads.frame_tuning import intersection_f1, scored_clips  # slow to import

        return {"intersection_f1": intersection_f1(scored_clips(scored), classes, untuned.postprocess.median_frames)}

    @staticmethod
    def tune(scored: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> Decoding:
        from modsed_cli.models.heads.frame_tuning import scored_clips, tune

        return tune(scored_clips(scored), classes, untuned)

    @staticmethod
    def decoder(decoding: Decoding, method: Method, limits: Sequence[float]) -> Decoder:
        return FrameDecoder(decoding, method, limits)

    @staticmethod
    def smooth(outputs: np.ndarray, decoding: Decoding, method: Method) -> np.ndarray:
        columns = range(len(decoding.classes))
        return np.stack([smoothing.smooth(outputs[:, column], decoding, column, method) for column in columns], 1)
