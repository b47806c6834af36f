"""The heads, on cases worked out on paper."""

import math

import pytest
import torch

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.settings import Features, Sizes
from modsed_cli.models.heads import Prediction
from modsed_cli.models.heads.events import EventsHead

DESIGN = Architecture(
    features=Features(sample_rate=1000, window_length=16, hop_length=10),
    sizes=Sizes(time_pool=1, clip_seconds=1),
    classes=("a", "b", "c"),
)


def test_the_loss_of_one_frame():
    head, shares = EventsHead(DESIGN, {1: 4}), torch.tensor([[[0.5, 0.25, 0.25]] * 2]).log()
    output = Prediction(
        torch.empty(0), torch.empty(0), (torch.zeros(1, 2, 3), shares, torch.full((1, 2, 3), math.log(3)))
    )
    targets = torch.tensor([[[1.0, 0, 0, 1, 0, 0], [0, 1, 1, 0, 1, 1]]])  # the second frame is not valid
    count, onset = 3 * math.log(2), -math.log(0.75)
    which = (0.95 + 0.05 / 3) * math.log(2) + 2 * 0.05 / 3 * math.log(4)
    loss = head.loss(output, targets, torch.tensor([[1.0, 0]]), soft=False)
    assert float(loss) == pytest.approx(2 * count + which + 2 * onset, rel=1e-4)
