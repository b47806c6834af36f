"""The layers that the residual branch and the pyramid join are made of."""

from torch import Tensor, nn


class Unit(nn.Module):
    """Convolution, batch norm and ReLU over [clip, channel, time, band]."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.Module = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()


class Residual(Unit):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def in_time(before: int, after: int, taps: int = 3, dilation: int = 1) -> nn.Conv2d:
    """Two-dimensional, since CPUs have their fast kernels for those."""
    return nn.Conv2d(before, after, (taps, 1), padding=(dilation * (taps // 2), 0), dilation=(dilation, 1), bias=False)


def as_image(steps: Tensor) -> Tensor:
    """[clip, step, width] as [clip, width, step, 1]. With channels last, neither this nor `as_steps` copies."""
    return steps[:, :, None].permute(0, 3, 1, 2)


def as_steps(image: Tensor) -> Tensor:
    """[clip, channel, step, band] as [clip, step, band and channel]."""
    return image.permute(0, 2, 3, 1).flatten(2)
