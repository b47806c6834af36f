"""One optimisation step: forward, backward, the optimisers and the moving average. On a GPU it becomes a CUDA graph."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, NeedsNewProcess, in_brief
from modsed_cli.data.clips import Batch
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage.checkpoints import Tensors, prefixed, under
from modsed_cli.training.task import Task

EAGER_STEPS = 3  # compilation, cuDNN's search and Adam's state must all be done before the capture
KNOWN_FAULT = "MODSED_FAST_PATH_FAULT"  # the variable that tells a new process why to take the plain path


class FastStepFailed(ModsedError):
    """The real step has parts that the self-test's miniature lacks, so its first steps are a test too."""

    def __init__(self, cause: Exception) -> None:
        self.reason = f"its first steps failed ({in_brief(cause)})"
        super().__init__(f"The fast path cannot be used: {self.reason}. Pass {option('plain', True)}.")


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """Captures a CUDA graph. A failure can leave torch's stream, generator and allocator unusable in this process."""
    try:
        with torch.cuda.graph(graph):
            yield
    except Exception as error:
        reason = f"its CUDA graph could not be captured ({in_brief(error)})"
        message = f"The fast path cannot be used: {reason}. Start Python anew, and pass {option('plain', True)}."
        raise NeedsNewProcess(message, {KNOWN_FAULT: reason}) from error


def _in_parallel(task: Task) -> nn.Module:
    """Returns the task wrapped for distributed training, in which each process keeps its own batch-norm statistics."""
    # The option's name depends on the version of torch.
    newer = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    option: dict[str, Any] = {"forward_sync_buffers" if newer else "broadcast_buffers": False}
    return DistributedDataParallel(task, **option)


class TrainStep:
    def __init__(self, task: Task, runtime: Runtime, distributed: Distributed) -> None:
        self.task, self.runtime = runtime.for_training(task), runtime
        self.graphed = runtime.fast_gpu and distributed.size == 1 and task.capturable
        self.optimizers = task.optimizers(runtime, self.graphed)
        self.groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        if self.graphed:
            for group in self.groups:
                group["lr"] = torch.tensor(0.0, device=runtime.device)
        self.losses: nn.Module = _in_parallel(task) if distributed.size > 1 else task
        pair = task.averaged()
        self.average: list[Tensor] = list(pair[0].parameters()) if pair else []
        self.followed: list[Tensor] = list(pair[1].parameters()) if pair else []
        self.taken = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: Batch = {}
        self.outputs: dict[str, Tensor] = {}

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        """Takes one step and returns its losses. They stay on the device, and are valid until the next call."""
        try:
            return self._take(batch)
        except (ModsedError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # compilers and drivers raise anything
            if self.runtime.plain or self.taken > EAGER_STEPS or "can't allocate memory" in str(error):
                raise
            raise FastStepFailed(error) from error

    def _take(self, batch: Batch) -> dict[str, Tensor]:
        self._upload(batch)
        if not self.graphed:
            self.outputs = self._update()
        elif self.taken < EAGER_STEPS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self.outputs = self._update()
            torch.cuda.current_stream().wait_stream(side)
        else:
            if self.graph is None:
                self.graph = torch.cuda.CUDAGraph()
                with _capturing(self.graph):
                    self.outputs = self._update()
            self.graph.replay()
        self.taken += 1
        return self.outputs

    def _upload(self, batch: Batch) -> None:
        if not self.graphed:
            for group in self.groups:
                group["lr"] = float(batch["learning_rate"]) * group.get("scale", 1)
            self.inputs = {name: value.to(self.runtime.device) for name, value in batch.items()}
            return
        # A CUDA graph reads fixed addresses, so each batch is copied into the same tensors.
        self.inputs = self.inputs or {name: value.to(self.runtime.device) for name, value in batch.items()}
        for name, value in batch.items():
            self.inputs[name].copy_(value.pin_memory(), non_blocking=True)
        for group in self.groups:
            group["lr"].copy_(self.inputs["learning_rate"] * group.get("scale", 1))

    def _update(self) -> dict[str, Tensor]:
        self.task.zero_grad()
        with self.runtime.precision():
            losses = self.losses(self.inputs)
            losses["loss"].backward()
        for optimizer in self.optimizers:
            optimizer.step()
        if self.average:
            with torch.no_grad():
                # The weight is a tensor so that it can change between replays; lerp's number would be fixed at capture.
                moves = torch._foreach_sub(self.followed, self.average)
                torch._foreach_mul_(moves, 1 - self.inputs["ema"])
                torch._foreach_add_(self.average, moves)
        return {name: value.detach() for name, value in losses.items()}

    def _states(self) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
        """Returns the name, the tensor and the optimiser state of each trained parameter."""
        owners = {p: each for each in self.optimizers for group in each.param_groups for p in group["params"]}
        return ((name, p, owners[p].state[p]) for name, p in self.task.named_parameters() if p in owners)

    def state(self) -> Tensors:
        tensors = prefixed("task", self.task.state_dict())
        for name, _, state in self._states():
            tensors |= prefixed(f"adam.{name}", state)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        self.task.load_state_dict(under("task", tensors))
        for name, parameter, state in self._states():
            for key, value in under(f"adam.{name}", tensors).items():
                # Fused Adam needs its moments in the parameter's own memory layout.
                step_device = self.runtime.device if self.runtime.fuses else "cpu"
                template = value.to(step_device) if key == "step" else parameter
                state[key] = torch.empty_like(template).copy_(value)
