"""The cores and memory that this process may use, and where it keeps what it knows of this machine."""

import ctypes
import os
import platform
import sys
from pathlib import Path

import psutil

from modsed_cli.core import caller

GB = 10**9
PLENTY_OF_FILES = 2048
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, NEVER = -1, -3, -1


def core_numbers() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def cores() -> int:
    return len(core_numbers())


def memory_in_use() -> int:
    return psutil.Process().memory_info().rss


def spare_memory(budget_gb: float | None) -> float:
    """Bytes left of the user's budget or, without one, of the machine's memory."""
    return budget_gb * GB - memory_in_use() if budget_gb else psutil.virtual_memory().available


def open_files_allowed() -> int:
    """On macOS, only 256."""
    if sys.platform == "win32":
        return PLENTY_OF_FILES
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return PLENTY_OF_FILES if allowed == resource.RLIM_INFINITY else allowed


def state_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state) / "modsed"


def reuse_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the kernel, only to fault it in again a step later.

    It cannot be undone, so a program that only calls modsed is left alone.
    """
    if caller.is_command_line and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)


def usable_cores() -> int:
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(allowed), cores()) if allowed.isdecimal() and int(allowed) else cores()
