"""The self-test of a fast path: a miniature of the network takes one step on it, and one on the plain path."""

import copy
import importlib.metadata
import inspect
import json
import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from modsed_cli import models
from modsed_cli.config.settings import Sizes
from modsed_cli.core import files, machine
from modsed_cli.core.errors import ModsedError, NeedsNewProcess, in_brief
from modsed_cli.core.hashes import digest, hash_file
from modsed_cli.core.logs import if_slow
from modsed_cli.data.clips import Batch
from modsed_cli.models.convolution import ConvStack, GatedBlock, ReluBlock
from modsed_cli.models.layers import ConvUnit, TimeConv, as_image, as_steps
from modsed_cli.models.recurrent import BiGRU, run_together
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.training.task import Task, Validation, step_scalars
from modsed_cli.training.train_step import EAGER_STEPS, KNOWN_FAULT, TrainStep

VERSION = 1
FLOAT32_ERROR, BFLOAT16_ERROR = 0.005, 0.25  # as shares of a tensor's norm
SMALL_GRADIENT = 0.05  # as a share of the largest; the gradient of a bias before a batch norm is only rounding error
CLIPS, FRAMES, BANDS, WIDTH = 4, 32, 8, 16


class FastKernels(NamedTuple):
    """The fast kernels that a network uses. Only these are compiled for its self-test."""

    gated: bool
    cells: tuple[int, ...]

    @classmethod
    def of(cls, network: nn.Module) -> "FastKernels":
        cells = {module.hidden_size for module in network.modules() if isinstance(module, BiGRU)}
        gated = any(isinstance(module, GatedBlock) for module in network.modules())
        return cls(gated, tuple(sorted(cells)))


class _Miniature(Task):
    runtime: Runtime

    def __init__(self, parts: FastKernels) -> None:
        super().__init__()
        block = GatedBlock if parts.gated else ReluBlock
        self.stack = ConvStack(block, (1, 8, 16), BANDS, Sizes(strided=not parts.gated), dropout=0, time_pool=2)
        self.unit = ConvUnit(TimeConv(self.stack.width, WIDTH))
        self.grus = nn.ModuleList(BiGRU(WIDTH, cells) for cells in parts.cells for _ in range(2))
        self.output = nn.Linear(WIDTH + 4 * sum(parts.cells), 4)
        for norm in (module for module in self.modules() if isinstance(module, nn.BatchNorm2d)):
            nn.init.constant_(norm.bias, 2)  # near a ReLU's corner, rounding alone turns a gradient on or off
        self.clips = {"mels": torch.randn(CLIPS, 1, FRAMES, BANDS), "targets": torch.randn(CLIPS, FRAMES // 2, 4)}

    def batch(self, step: int, validation_scores: Sequence[float]) -> Batch:
        return self.clips | step_scalars(step, learning_rate=0, ema=0)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        grus = [module for module in self.grus if isinstance(module, BiGRU)]
        with self.runtime.autocast():
            steps = as_steps(self.unit(as_image(self.stack(batch["mels"]))))
            states = [each for at in range(0, len(grus), 2) for each in run_together(grus[at : at + 2], [steps] * 2)]
            outputs = self.output(torch.cat([steps, *states], -1)).float()
        return {"loss": (outputs - batch["targets"]).square().mean(), "outputs": outputs}

    def validate(self, step: int) -> Validation:
        return Validation(0, {}, self)


def _step(miniature: _Miniature, runtime: Runtime) -> tuple[Tensor, list[Tensor]]:
    """Returns a step's outputs and gradients. The learning rate is 0, so a CUDA graph's warm-up changes no weights."""
    task = copy.deepcopy(miniature)
    # Several processes train without a graph, and could not start anew alone if its capture failed.
    task.runtime, task.capturable = runtime, int(os.environ.get("WORLD_SIZE", 1)) == 1
    train_step = TrainStep(task, runtime, Distributed())
    for step in range(EAGER_STEPS + 1 if train_step.graphed else 1):
        outputs = train_step(task.batch(step, []))["outputs"]
    return outputs.cpu(), [(torch.zeros_like(p) if p.grad is None else p.grad).cpu() for p in task.parameters()]


@if_slow("Compiling the fast path and trying it against the plain one. This is done once.")
def errors_of(runtime: Runtime, parts: FastKernels) -> dict[str, float]:
    """Returns the relative errors of the fast path's outputs and worst gradient, against the plain path."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        miniature = _Miniature(parts)
        outputs, gradients = _step(miniature, Runtime(runtime.device, plain=True))
        fast_outputs, fast_gradients = _step(miniature, runtime)
    norms = torch.stack([each.norm() for each in gradients])
    gaps = torch.stack([(fast - plain).norm() for fast, plain in zip(fast_gradients, gradients, strict=True)])
    return {
        "outputs": float((fast_outputs - outputs).norm() / outputs.norm()),
        "gradients": float((gaps / norms.clamp(min=SMALL_GRADIENT * norms.max())).max()),
    }


def _result_path(runtime: Runtime, parts: FastKernels) -> Path:
    device, versions = runtime.device, [platform.python_version(), torch.__version__]
    for package in ("numba", "triton"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(importlib.metadata.version(package))
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    hardware = [platform.node(), platform.platform(), torch.backends.cpu.get_cpu_capability(), card, runtime.triton]
    folders = Path(models.__file__).parent, Path(inspect.getfile(Runtime)).parent
    sources = [hash_file(path) for folder in folders for path in sorted(folder.rglob("*.py"))]
    return (
        machine.state_folder()
        / "fast-paths"
        / f"{digest([VERSION, hardware, versions, sources, parts, runtime.bf16])}.json"
    )


def fast_path_fault(runtime: Runtime, parts: FastKernels, remember: bool = True) -> str | None:
    """Returns why the fast path must not be used, or None.

    The result of a comparison is cached. An exception is not, since its cause may be temporary or get fixed.
    """
    if known := os.environ.get(KNOWN_FAULT):
        return known
    if runtime.bf16 != "off":  # the miniature has no wide layers
        runtime = replace(runtime, bf16="network")
    path = _result_path(runtime, parts)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads(path.read_bytes())["fault"]
    try:
        errors = errors_of(runtime, parts)
    except NeedsNewProcess:
        raise
    except Exception as error:  # compilers and drivers raise anything
        return f"it failed in its self-test ({in_brief(error)})"
    allowed = BFLOAT16_ERROR if runtime.bf16 != "off" else FLOAT32_ERROR
    wrong = [
        f"its {name} were off by {error:.0%} in its self-test" for name, error in errors.items() if not error < allowed
    ]
    fault = wrong[0] if wrong else None
    if remember:
        with suppress(ModsedError):  # a home folder may be read-only
            files.write(path, json.dumps({"version": VERSION, "fault": fault}))
    return fault
