"""Runs a whole command and measures its cost."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ONE_CORE = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}  # numba would widen the pool that it shares with torch
# Holds torch, oneDNN, MKL, OpenBLAS, numba and numpy to what an ordinary x86 processor has.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
MODSED = """
import atexit, shutil
atexit.register(shutil.copyfile, "/proc/self/status", {status!r})
{first}
from modsed_cli.cli import main
main()
"""


class Failed(SystemExit):
    """Ends a benchmark with its message, unless that carries on with other rows."""


def peak_gb(status="/proc/self/status"):
    """From Linux's status file. getrusage would count the memory of the process that started this one."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(status).read_text())[1]) * 1024 / 1e9


def cost_of(command, folder, check=True, **options):
    """The command's output, and its seconds, core-seconds and status."""
    command, began = [str(word) for word in command], time.perf_counter()
    with tempfile.TemporaryFile("w+") as out:
        process = subprocess.Popen(command, cwd=folder, stdout=out, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if status and check:
            raise Failed(f"{' '.join(command).rpartition('main()')[2][:200].strip()} failed in {folder}")
        out.seek(0)
        seconds = {"seconds": time.perf_counter() - began, "core_seconds": usage.ru_utime + usage.ru_stime}
        return out.read(), seconds | {"status": status}


def modsed(folder, *arguments, first="", **options):
    """As `cost_of`, with the peak memory too. `first` is Python code that runs before the command."""
    with tempfile.NamedTemporaryFile() as status:
        program = MODSED.format(status=status.name, first=first)
        out, cost = cost_of([sys.executable, "-c", program, *arguments], folder, **options)
        return out, cost | {"gb": peak_gb(status.name)}
