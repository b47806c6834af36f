"""Runs a whole command and measures its cost."""

import os
import subprocess
import sys
import tempfile
import time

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


def cost_of(command, folder, **options):
    """The command's output, and its seconds, core-seconds and peak memory."""
    command, began = [str(word) for word in command], time.perf_counter()
    with tempfile.TemporaryFile("w+") as out:
        process = subprocess.Popen(command, cwd=folder, stdout=out, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)[-200:]} failed in {folder}")
        out.seek(0)
        seconds = {"seconds": time.perf_counter() - began, "core_seconds": usage.ru_utime + usage.ru_stime}
        return out.read(), seconds | {"gb": usage.ru_maxrss / 1e6}


def modsed(folder, *arguments):
    return cost_of([sys.executable, "-m", "modsed_cli", *arguments], folder)
