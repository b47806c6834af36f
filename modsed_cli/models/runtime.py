"""Where and how a network runs: the plain reference path, or the fastest one that the hardware has."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from modsed_cli.machine import reuse_freed_memory
from modsed_cli.models.convolution import Block, ConvStack, GatedBlock
from modsed_cli.models.devices import choose_device
from modsed_cli.models.recurrent import BiGRU
from modsed_cli.models.units import Unit

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    plain: bool = False

    @classmethod
    def best(cls, plain: bool = False, device: str | None = None) -> Self:
        return cls(choose_device(device), plain)

    @property
    def fast_gpu(self) -> bool:
        return self.device.type == "cuda" and not self.plain

    @property
    def bf16(self) -> bool:
        return self.fast_gpu and torch.cuda.is_bf16_supported(including_emulation=False)

    @property
    def triton(self) -> bool:
        """Triton needs a recent card, which bf16 implies, and a C compiler for its launchers."""
        return self.bf16 and bool(importlib.util.find_spec("triton") and shutil.which(os.environ.get("CC", "gcc")))

    @property
    def cpu_bf16(self) -> bool:
        """Only where the processor multiplies them itself; elsewhere they are slower than float32."""
        return self.device.type == "cpu" and not self.plain and torch.cpu._is_avx512_bf16_supported()

    @property
    def fuses(self) -> bool:
        return not self.plain

    def autocast(self, on_cpu: bool = False) -> torch.autocast:
        # Cached casts would outlive the capture of a CUDA graph.
        enabled = self.bf16 or (on_cpu and self.cpu_bf16)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)

    @contextmanager
    def validating(self) -> Iterator[None]:
        """Validation's batch sizes are not worth compiling for."""
        with self.autocast(), torch.compiler.set_stance("force_eager") if self.triton else nullcontext():
            yield

    @staticmethod
    def scan_shared_bytes(cells: int) -> int:
        """The shared memory that the Triton scan needs: a GRU's bf16 weights, padded to a tile, and working space."""
        tile = max(1 << (cells - 1).bit_length(), 16)
        return 3 * tile * tile * 2 + 128 * tile

    def _place(self, model: M) -> M:
        model.to(self.device)
        if self.plain:
            return model
        reuse_freed_memory()
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
            elif isinstance(module, GatedBlock):
                module.fused = self.device.type == "cpu"
            elif isinstance(module, BiGRU) and self.device.type == "cpu":
                module.kernels = "cpu"
        return model

    def for_training(self, model: M) -> M:
        self._place(model)
        if self.fast_gpu:
            torch.backends.cudnn.benchmark = True
        if self.triton:
            torch._dynamo.config.recompile_limit = 64  # each kind of stack compiles for student and teacher
            card = torch.cuda.get_device_properties(self.device)
            shared = getattr(card, "shared_memory_per_block_optin", card.shared_memory_per_block)  # AMD's lack it
            for module in model.modules():
                if isinstance(module, ConvStack):
                    module.compile(dynamic=False)
                elif isinstance(module, BiGRU) and self.scan_shared_bytes(module.hidden_size) <= shared:
                    module.kernels = "triton"
        return model

    def for_inference(self, model: M) -> M:
        """Stays in float32. The fast path folds batch norm into the convolutions, so the model cannot train on."""
        model.eval().requires_grad_(False)
        for block in list(model.modules()):
            if not self.plain and isinstance(block, Block | Unit) and isinstance(block.conv, nn.Conv2d):
                assert isinstance(block.norm, nn.BatchNorm2d)
                block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
        return self._place(model)
