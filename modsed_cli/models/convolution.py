"""Convolution stacks from [clip, channel, mel frame, band] to [clip, frame, width]."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import functional

from modsed_cli.config.settings import Sizes
from modsed_cli.models.layers import cpu_bfloat16

Pool = tuple[int, int]
NO_POOL = (1, 1)
PART_VALUES = 2**22
WIDE_CHANNELS = 64  # with this many channels or more, arithmetic takes most of a CPU's time


class FrequencyDynamicConv(nn.Module):
    """Frequency dynamic convolution (Nam et al., 2022).

    Each band mixes four kernels, by weights computed from its average over time.
    """

    BASES = 4
    TEMPERATURE = 31

    def __init__(self, before: int, after: int, stride: Pool) -> None:
        super().__init__()
        self.bases = nn.Conv2d(before, self.BASES * after, 3, stride, padding=1)
        hidden = max(before // 4, 4)
        self.attention = nn.Sequential(
            nn.Conv1d(before, hidden, 3, stride[1], padding=1, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Conv1d(hidden, self.BASES, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        shares = (self.attention(x.mean(2)) / self.TEMPERATURE).softmax(1)
        outputs = self.bases(x).chunk(self.BASES, 1)
        mixed = outputs[0] * shares[:, 0, None, None]
        for basis in range(1, self.BASES):
            mixed = mixed + outputs[basis] * shares[:, basis, None, None]
        return mixed


class ConvBlock(nn.Module):
    """Convolution and batch norm. With `strided`, the convolution's stride stands in for the pooling."""

    def __init__(self, before: int, after: int, pool: Pool, dropout: float, strided: bool, dynamic: bool) -> None:
        super().__init__()
        stride, self.pool = (pool, NO_POOL) if strided else (NO_POOL, pool)
        self.conv: nn.Module = (
            FrequencyDynamicConv(before, after, stride) if dynamic else nn.Conv2d(before, after, 3, stride, padding=1)
        )
        self.norm: nn.Module = nn.BatchNorm2d(after, eps=1e-3)
        self.dropout = dropout


class GatedBlock(ConvBlock):
    """The DCASE baseline's block: convolution, batch norm, gating, dropout and average pooling."""

    fused = False

    def __init__(self, before: int, after: int, pool: Pool, dropout: float, strided: bool, dynamic: bool) -> None:
        super().__init__(before, after, pool, dropout, strided, dynamic)
        self.gate = nn.Linear(after, after)

    def forward(self, x: Tensor) -> Tensor:
        if self.fused:
            return self._fused(x)
        x = self.norm(self.conv(x))
        x = self.gate(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * x.sigmoid()
        x = functional.dropout(x, self.dropout, self.training)
        return x if self.pool == NO_POOL else functional.avg_pool2d(x, self.pool)

    def _fused(self, x: Tensor) -> Tensor:
        """Computes the block with the fused CPU kernel, a few clips at a time.

        Time becomes the last axis, since a CPU's convolution needs long rows.
        """
        from modsed_cli.models.kernels.gate_cpu import norm_gate_pool

        saving: AbstractContextManager[None] = nullcontext()
        if isinstance(conv := self.conv, nn.Conv2d):
            clips = max(PART_VALUES // (conv.out_channels * x[0, 0].numel()), 1)
            inputs = _transposed(x).split(clips) if clips < len(x) else [_transposed(x)]
            weight = _transposed(conv.weight)
            makers = [partial(functional.conv2d, each, weight, conv.bias, conv.stride[::-1], 1) for each in inputs]
            parts = [make() for make in makers]
            if len(parts) > 1 and conv.in_channels == 1 and parts[0].dtype == torch.float32:
                saving = _made_again(parts, makers)  # the first block's output is the largest, and the cheapest
        else:  # a dynamic convolution's attention has a batch norm too, and so needs the whole batch
            parts = [_transposed(conv(x))]
        dropout = self.dropout if self.training else 0.0
        with saving:
            return norm_gate_pool(parts, self.norm, self.gate, dropout, self.pool[::-1]).mT


def _made_again(tensors: Sequence[Tensor], makers: Sequence[Callable[[], Tensor]]) -> AbstractContextManager[None]:
    """Returns a context in which autograd keeps none of these tensors, but calls their makers when it needs them."""
    by_id = dict(zip(map(id, tensors), makers, strict=True))
    return saved_tensors_hooks(
        lambda tensor: by_id.get(id(tensor)) or tensor.detach(), lambda kept: kept() if callable(kept) else kept
    )


def _transposed(x: Tensor) -> Tensor:
    """Returns `x` with its last two axes swapped, and channels last in memory."""
    return x.permute(0, 3, 2, 1).contiguous().permute(0, 3, 1, 2)


class ReluBlock(ConvBlock):
    """The soft-label systems' block: convolution, batch norm, ReLU, max pooling and dropout."""

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x)).relu()
        x = x if self.pool == NO_POOL else functional.max_pool2d(x, self.pool)
        return functional.dropout(x, self.dropout, self.training)


class ConvStack(nn.Module):
    cpu_bf16 = False

    def __init__(
        self,
        block: type[ConvBlock],
        channels: Sequence[int],
        bands: int,
        sizes: Sizes,
        dropout: float,
        *,
        stem: nn.Module | None = None,
        band_pools: Sequence[int] | None = None,
        time_pool: int | None = None,
        dynamic: bool = False,
    ) -> None:
        """Builds a block for each step in `channels`, which starts with the first block's input.

        The early blocks each halve the frame rate, until `time_pool` is reached.
        """
        super().__init__()
        self.stem = stem or nn.Identity()
        self.blocks = nn.Sequential()
        time_left = time_pool or sizes.time_pool
        strided = sizes.strided and band_pools is None
        for index, (before, after) in enumerate(pairwise(channels)):
            pool = min(2, time_left), min(band_pools[index] if band_pools else 2, bands)
            self.blocks.append(block(before, after, pool, dropout, strided, dynamic and index > 0))
            time_left //= pool[0]
            bands = -(-bands // pool[1]) if strided else bands // pool[1]
        self.width, self.most_channels = channels[-1] * bands, max(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        with cpu_bfloat16(self.cpu_bf16):
            x = torch.flatten(self.blocks(x).permute(0, 2, 3, 1), 2)
        return x.float() if self.cpu_bf16 else x


def is_wide(network: nn.Module) -> bool:
    return any(each.most_channels >= WIDE_CHANNELS for each in network.modules() if isinstance(each, ConvStack))


def gated_stack(inputs: int, bands: int, sizes: Sizes, dropout: float, dynamic: bool = False) -> ConvStack:
    """The DCASE baseline's CNN."""
    return ConvStack(GatedBlock, (inputs, *sizes.channels), bands, sizes, dropout, dynamic=dynamic)
