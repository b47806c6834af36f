"""The papers' head: an independent score for each frame and class, smoothed and cut at a threshold."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import Decoding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.settings import Method
from modsed_cli.models.heads import smoothing
from modsed_cli.models.heads.base import Decoder, Head, Judged, Output
from modsed_cli.models.heads.frame_decoding import FrameDecoder
from modsed_cli.models.losses import cross_entropy, masked_mean
from modsed_cli.models.maps import Maps, Widths, side_by_side

RARE_LOGIT = -2.5


class FramesHead(Head):
    METHODS = ("median", "tuned", "boxes")

    def __init__(self, design: Architecture, widths: Widths) -> None:
        super().__init__(design, widths)
        width, classes, dcase = sum(widths.values()), len(design.classes), design.blueprint.attention
        self.hidden = nn.Dropout(design.dropout) if dcase else nn.Linear(width, width // 2)
        self.scores = nn.Linear(width if dcase else width // 2, classes)
        # A softmax over one class is constant, so there, and in the soft-label systems, scores weight themselves.
        self.attention = nn.Linear(width, classes) if dcase and classes > 1 else None
        self.linear_output = design.linear_output
        if not self.linear_output:
            # Events are rare. Starting from scores of 0.5, the GRUs would saturate just to pull them down.
            nn.init.constant_(self.scores.bias, RARE_LOGIT)

    def forward(self, joined: Maps) -> Output:
        hidden = self.hidden(side_by_side([joined], joined[1].shape[1]))
        frames = self.scores(hidden) if self.linear_output else self.scores(hidden).sigmoid()
        attention = self.attention(hidden).softmax(-1) if self.attention else frames
        return Output(frames, attention.clamp(min=1e-7))

    @staticmethod
    def targets(grid: FrameGrid, events: np.ndarray, start: int, classes: int) -> np.ndarray:
        return grid.paint(events.tolist(), start, classes)

    def loss(self, output: Output, targets: Tensor, valid: Tensor, soft: bool) -> Tensor:
        errors = (output.frames - targets).square().mean(-1) if soft else cross_entropy(output.frames, targets)
        return masked_mean(errors, valid)

    @staticmethod
    def validation_figures(judged: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> dict[str, float]:
        from modsed_cli.models.heads.frame_tuning import intersection_f1, scored_clips  # slow to import

        return {"intersection_f1": intersection_f1(scored_clips(judged), classes, untuned.postprocess.median_frames)}

    @staticmethod
    def tune(judged: Sequence[Judged], classes: Sequence[str], untuned: Decoding) -> Decoding:
        from modsed_cli.models.heads.frame_tuning import scored_clips, tune

        return tune(scored_clips(judged), classes, untuned)

    @staticmethod
    def decoder(decoding: Decoding, method: Method, limits: Sequence[float]) -> Decoder:
        return FrameDecoder(decoding, method, limits)

    @staticmethod
    def smooth(planes: np.ndarray, decoding: Decoding, method: Method) -> np.ndarray:
        columns = range(len(decoding.classes))
        return np.stack([smoothing.smooth(planes[:, column], decoding, column, method) for column in columns], 1)
