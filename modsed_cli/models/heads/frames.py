"""The papers' head: an independent score for each frame and class, smoothed and cut at a threshold."""

from torch import nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.models.heads import HEADS, Head, Prediction
from modsed_cli.models.layers import Maps, Widths, side_by_side

RARE_LOGIT = -2.5


@HEADS.register("frames")
class FramesHead(Head):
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
