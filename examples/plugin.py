"""A plug-in with a branch, a loss term and a metric, and a model that uses the first two.

modsed finetune --plugin examples/plugin.py --model example --set plugins.flux.width=16
modsed score --plugin examples/plugin.py
"""

from collections import Counter
from collections.abc import Sequence

from torch import Tensor, nn

from modsed_cli.plugins import (
    BRANCHES,
    LOSSES,
    METRICS,
    MODELS,
    Architecture,
    Branch,
    BranchOutput,
    Evidence,
    Inputs,
    Metric,
    ModelSpec,
    Statistic,
    Step,
)


@BRANCHES.register("flux")
class SpectralFlux(Branch):
    """How much each band has just risen, which marks onsets. Keyword-only parameters are a part's settings."""

    def __init__(self, architecture: Architecture, *, width: int = 8) -> None:
        super().__init__()
        self.pool = architecture.grid.pool  # mel frames in one output frame
        self.project = nn.Linear(architecture.features.n_mels, width)
        self.widths = {1: width}  # one map, with a step for every output frame

    def forward(self, inputs: Inputs) -> BranchOutput:
        mels = inputs.standardised[:, 0]  # [clip, mel frame, band]
        rises = mels.diff(dim=1, prepend=mels[:, :1]).relu()
        return BranchOutput({1: self.project(rises.unflatten(1, (-1, self.pool)).mean(2))})


@LOSSES.register("steadiness")
def steadiness(step: Step, *, weight: float = 0.1) -> Tensor:
    """Penalises scores that change from one frame to the next."""
    return weight * step.prediction.frames.diff(dim=1).abs().mean()


@METRICS.register("count-ratio")
class CountRatio(Metric):
    """Detected events over labelled events. At 1, a count is right even if some of its events are wrong."""

    statistics = (Statistic("count_ratio", "count ratio", ".2f"),)

    def __init__(self, evidence: Evidence) -> None:
        self.true = Counter(event.label for each in evidence.recordings for event in each.truth)
        self.found = Counter(event.label for each in evidence.recordings for event in each.found)

    def of(self, labels: Sequence[str]) -> tuple[float | None]:
        true, found = (sum(counts[label] for label in labels) for counts in (self.true, self.found))
        return (found / true if true else None,)


# The default detector, with one more branch and one more loss term.
MODELS.add(
    "example", ModelSpec(("spectrum", "residual", "flux"), join="pyramid", losses=("steadiness",), attention=True)
)
