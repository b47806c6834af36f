"""Times each fast path against its reference, in one run. Run it on an idle machine.

    python benchmarks/speed.py [CASE ...] [--desed-task CHECKOUT]

Each side runs in a process of its own, so that its peak memory is its own. Times leave out one-off compilation
and, but for whole commands, imports. `--desed-task` names a checkout of DESED_task, whose CRNN is then timed too.
Each row is printed as it ends. One that fails does not stop the others, and makes the exit status 1.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import workloads

from modsed_cli.core.caller import command_line


class Case(NamedTuple):
    title: str
    reference: str
    ours: str
    target: float
    gpu: bool = False
    at_most: bool = False  # whether the target bounds how much longer ours takes


CASES = {
    "gpu-step": Case("paper finetune step / --plain", "step paper finetune plain", "step paper finetune fast", 4, True),
    "gpu-vae": Case("ModVAE step / --plain", "step paper pretrain plain", "step paper pretrain fast", 3, True),
    "step": Case("small finetune step / --plain", "step small finetune plain", "step small finetune fast", 2),
    "detect": Case("detect, paper model, an hour / --plain", "detect plain", "detect fast", 5),
    "features": Case("features / librosa loop", "librosa_loop", "features", 3),
    "psds": Case("PSDS1 and PSDS2 / sed_scores_eval", "psds plain", "psds fast", 1.5),
    "together": Case(
        "two commands at once / in turn", "two_commands in-turn", "two_commands at-once", 1.2, at_most=True
    ),
}
AGAINST_DESED = "paper finetune step / DESED_task's step", "desed_task_step", "step paper finetune fast"


class RowFailed(Exception):
    pass


def in_own_process(work, folder, *more, gpu=False):
    command = [sys.executable, __file__, "--worker", str(folder), *work.split(), *more]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=workloads.environment(gpu))
    if done.returncode:
        raise RowFailed(f"`{work}` ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def work(folder, name, *arguments):
    with command_line():  # as the commands run, with their setting of malloc
        result = getattr(workloads, name)(Path(folder), *arguments)
    print(json.dumps(result | {"gb": workloads.peak_gb(Path("/proc/self/status").read_text())}))


def compared(case, folder, *more):
    def cost(result):
        return f"{result['seconds']:.4g} s, {result['gb']:.1f} GB" + result.get("note", "")

    reference = in_own_process(case.reference, folder, *more, gpu=case.gpu)
    ours = in_own_process(case.ours, folder, gpu=case.gpu)
    pairs = zip(ours.get("values", ()), reference.get("values", ()), strict=True)
    if not all(abs(a - b) <= ours.get("tolerance", 1e-4) for a, b in pairs):
        raise RowFailed(f"the two sides disagree: {reference['values']} and {ours['values']}")
    ratio = reference["seconds"] / ours["seconds"]
    verdict = f"{1 / ratio:.2f} times as long (at most" if case.at_most else f"{ratio:.2f} times faster (target"
    return f"{verdict} {case.target}): {cost(ours)} against {cost(reference)}"


def rows(folder, gpu, checkout):
    """By name: a row's title, whether it needs a GPU, and what measures it."""

    def row(case, *more):
        return f"{'GPU' if case.gpu else 'CPU'}: {case.title}", case.gpu, partial(compared, case, folder, *more)

    found = {name: row(case) for name, case in CASES.items()}
    if checkout:
        found["desed-task"] = row(Case(*AGAINST_DESED, 1 if gpu else 3, gpu), checkout)
    found["clips"] = "CPU: a step with 8,000 clips / 800", False, lambda: in_own_process("many_clips", folder)["note"]
    found["gpu-run"] = "GPU: a whole finetune", True, lambda: in_own_process("whole_run", folder, gpu=True)["note"]
    found["floors"] = "The paper finetune step", False, lambda: in_own_process("floors", folder, gpu=gpu)["note"]
    return found


def main():
    names = [*CASES, "desed-task", "clips", "gpu-run", "floors"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(names))
    parser.add_argument("--desed-task", metavar="CHECKOUT")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"unknown case(s): {', '.join(sorted(unknown))}")
    from modsed_cli.runtime.devices import choose_device

    gpu, wanted, failed = choose_device().type == "cuda", [*(arguments.cases or names), "desed-task"], False
    with tempfile.TemporaryDirectory() as folder:
        workloads.write_clips(Path(folder))
        for name, (title, needs_gpu, measure) in rows(folder, gpu, arguments.desed_task).items():
            if name in wanted:
                try:
                    result = "not measured" if needs_gpu and not gpu else measure()
                except RowFailed as error:
                    result, failed = f"FAILED, {error}", True
                print(f"{title}: {result}", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main()
