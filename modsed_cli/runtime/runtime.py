"""Where and how a network runs: the plain reference path, or the fastest one that the hardware has."""

import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, Self, TypeVar

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from modsed_cli.core.logs import log
from modsed_cli.core.machine import reuse_freed_memory
from modsed_cli.models.convolution import ConvBlock, ConvStack, GatedBlock, is_wide
from modsed_cli.models.kernels.shared_memory import scan_fits
from modsed_cli.models.layers import ConvUnit
from modsed_cli.models.recurrent import BiGRU
from modsed_cli.runtime.devices import choose_device, true_float32

M = TypeVar("M", bound=nn.Module)


@cache
def what_triton_lacks() -> str | None:
    """Returns why Triton cannot run here, or None. It needs the tools to build its launchers as Python extensions."""
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "Triton needs a C compiler"
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's own has no headers
    if not Path(sysconfig.get_path("include", scheme), "Python.h").is_file():
        return "Triton needs Python.h (from a package such as python3-dev)"
    return None


def _cpu_multiplies_bf16() -> bool:
    """Whether the CPU multiplies bfloat16 itself, and torch may use that. False where torch does not report it."""
    capabilities: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    allowed = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return allowed and bool(capabilities.get("avx512_bf16"))


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    plain: bool = False
    bf16: Literal["off", "wide layers", "network"] = "off"  # what computes in bfloat16; `with_bf16` decides

    @classmethod
    def best(cls, plain: bool = False, device: str | None = None) -> Self:
        return cls(choose_device(device), plain)

    @property
    def fast_gpu(self) -> bool:
        return self.device.type == "cuda" and not self.plain

    @property
    def supports_bf16(self) -> bool:
        """Whether the hardware multiplies bfloat16 itself. Elsewhere it is slower than float32."""
        if self.fast_gpu:
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.device.type == "cpu" and not self.plain and _cpu_multiplies_bf16()

    @property
    def triton(self) -> bool:
        """Whether Triton's kernels are used. They need a recent GPU, which support for bfloat16 implies."""
        return self.fast_gpu and self.supports_bf16 and not what_triton_lacks()

    @property
    def fuses(self) -> bool:
        return not self.plain

    def with_bf16(self, network: nn.Module, whole: bool = False) -> Self:
        """Returns this runtime with bfloat16 switched on where it pays.

        That is the whole network on a GPU. On a CPU it is the layers of a wide CRNN, unless `whole` is asked for.
        """
        if self.supports_bf16 and (self.fast_gpu or whole):
            return replace(self, bf16="network")
        return replace(self, bf16="wide layers" if self.supports_bf16 and is_wide(network) else "off")

    def autocast(self) -> torch.autocast:
        # Cached casts would outlive the capture of a CUDA graph.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16 == "network", cache_enabled=False)

    def precision(self) -> AbstractContextManager[None]:
        return true_float32(self.device) if self.plain else nullcontext()

    @contextmanager
    def validating(self) -> Iterator[None]:
        """Runs a network uncompiled, since validation's batch sizes vary, and on a CPU as detection would."""
        with (
            self.autocast() if self.fast_gpu else nullcontext(),
            self.precision(),
            torch.compiler.set_stance("force_eager") if self.triton else nullcontext(),
        ):
            yield

    def _place(self, model: M) -> M:
        model.to(self.device)
        if self.plain or self.device.type == "mps":  # MPS convolutions have memory layouts of their own
            return model
        reuse_freed_memory()
        bf16 = self.bf16 == "wide layers"
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
            elif isinstance(module, ConvStack):
                module.cpu_bf16 = bf16
            elif isinstance(module, GatedBlock):
                module.fused = self.device.type == "cpu"
            elif isinstance(module, BiGRU) and self.device.type == "cpu":
                module.kernels, module.cpu_bf16 = "cpu", bf16
        return model

    def for_training(self, model: M) -> M:
        self._place(model)
        if self.fast_gpu:
            torch.backends.cudnn.benchmark = True
        if self.fast_gpu and self.supports_bf16 and not self.triton:
            log.info(f"{what_triton_lacks()}, so nothing is compiled, and training is slower.")
        if self.triton:
            torch._dynamo.config.recompile_limit = 64  # each kind of stack compiles for student and teacher
            for module in model.modules():
                if isinstance(module, ConvStack):
                    module.compile(dynamic=False)
                elif isinstance(module, BiGRU) and scan_fits(module.hidden_size, self.device):
                    module.kernels = "triton"
        return model

    def for_inference(self, model: M, trained_in_bf16: bool = False) -> M:
        """Returns the model, changed in place for inference on this device.

        The fast path folds batch norm into the convolutions, so the model cannot be trained further.
        It runs in float32, except for a wide network on a CPU that was trained in bfloat16.
        """
        model.eval().requires_grad_(False)
        for block in list(model.modules()):
            if not self.plain and isinstance(block, ConvBlock | ConvUnit) and isinstance(block.conv, nn.Conv2d):
                assert isinstance(block.norm, nn.BatchNorm2d)
                block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
        return (self.with_bf16(model) if trained_in_bf16 else self)._place(model)
