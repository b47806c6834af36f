"""Chooses the device that a network runs on, and controls the precision of float32 there."""

import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from modsed_cli.core.errors import ModsedError, UsageError, first_line
from modsed_cli.core.logs import log

CPU = torch.device("cpu")


def choose_device(name: str | None = None) -> torch.device:
    """Returns the named device, which must work. Without a name, returns a CUDA GPU that works, or else the CPU."""
    if name is None:
        if not torch.cuda.is_available():
            return CPU
        if fault := fault_of(device := _own_gpu()):
            if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # the other processes would wait for it in vain
                raise ModsedError(f"This process has no GPU, since {fault}. Start as many processes as GPUs work.")
            log.warning(f"Running on the CPU, since {fault}.")
            return CPU
    elif not (parts := re.fullmatch(r"cpu|mps|cuda(?::([0-9]{1,2}))?", name := name.strip().lower())):
        raise UsageError(f"A device is cpu, cuda, cuda:N or mps; not '{name}'.")
    else:
        if parts[1]:
            device = torch.device("cuda", int(parts[1]))
        elif name == "cuda":
            device = _own_gpu()
        else:
            device = torch.device(name)
        if fault := fault_of(device):
            raise ModsedError(f"Cannot run on {name}, since {fault}.")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def working_devices(name: str | None) -> list[str]:
    """Returns the devices that worker processes can share: the named one, or every GPU that works, or else the CPU.

    Another process tries the GPUs. This one would keep a context on each, and in exclusive mode shut the workers out.
    """
    wanted = (name or "cuda").strip().lower()
    if wanted.startswith("cuda") and torch.cuda.is_available():
        tried = subprocess.run([sys.executable, "-m", __name__, wanted], capture_output=True, text=True)
        if gpus := re.findall(r"^cuda:\d+$", tried.stdout, re.M):
            return gpus
    return [str(choose_device(name))]


def _own_gpu() -> torch.device:
    """Returns this process's GPU. Under torchrun, each process has its own."""
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def fault_of(device: torch.device) -> str | None:
    """Returns why the device cannot be used, worded to follow "since" in a message, or None if it works."""
    if device.type == "cpu":
        return None
    if device.type == "mps":
        return None if torch.backends.mps.is_available() else "torch finds no Apple GPU here"
    if not torch.cuda.is_available():
        return "torch finds no CUDA GPU here" if torch.backends.cuda.is_built() else "this torch was built without CUDA"
    if device.index >= (count := torch.cuda.device_count()):
        return f"there is no {device}: this machine has {count} GPU(s), counted from 0"
    with warnings.catch_warnings(action="ignore"):  # torch's own advice on an old card is a page long
        try:
            _run_a_kernel(device)
        except RuntimeError as error:
            if "no kernel image" not in str(error):
                return f"{device} does not work ({first_line(error)})"
            major, minor = torch.cuda.get_device_capability(device)
            return (
                f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
                f"(sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}"
            )
    return None


def _run_a_kernel(device: torch.device) -> None:
    torch.ones(2, device=device).sum().item()


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Turns TF32 off inside the block. By default, cuDNN rounds float32 to TF32, which has a 10-bit mantissa."""
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn] if device.type == "cuda" else []
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


if __name__ == "__main__":  # for `working_devices`
    for index in range(torch.cuda.device_count()):
        if sys.argv[1] in ("cuda", f"cuda:{index}") and not fault_of(torch.device("cuda", index)):
            print(f"cuda:{index}")
