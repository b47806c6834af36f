"""Times each fast path against its reference, in one run. Run it on an idle machine.

    python benchmarks/speed.py [CASE ...] [--desed-task CHECKOUT]

Each side runs in a process of its own, so that its peak memory is its own. Times leave out imports and one-off
compilation. `--desed-task` names a checkout of DESED_task, whose CRNN is then timed too.
Each row is printed as it ends. One that fails does not stop the others, and makes the exit status 1.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import workloads

from modsed_cli.caller import command_line

# name: what it is, the reference, ours, the target ratio, and whether it needs a GPU
CASES = {
    "gpu-step": (
        "GPU: paper finetune step / --plain",
        "step paper finetune plain",
        "step paper finetune fast",
        4,
        True,
    ),
    "gpu-vae": ("GPU: ModVAE step / --plain", "step paper pretrain plain", "step paper pretrain fast", 3, True),
    "step": ("CPU: small finetune step / --plain", "step small finetune plain", "step small finetune fast", 2, False),
    "detect": ("CPU: detect, paper model, an hour / --plain", "detect plain", "detect fast", 2, False),
    "features": ("CPU: features / librosa loop", "librosa_loop", "features", 3, False),
    "psds": ("CPU: PSDS1 and PSDS2 / sed_scores_eval", "psds plain", "psds fast", 1.5, False),
}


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


def compared(reference, ours, target):
    def cost(result):
        return f"{result['seconds']:.3f} s, {result['gb']:.1f} GB" + result.get("note", "")

    if "values" in ours and max(abs(a - b) for a, b in zip(ours["values"], reference["values"], strict=True)) > 1e-4:
        raise RowFailed(f"the two sides disagree: {reference['values']} and {ours['values']}")
    ratio = reference["seconds"] / ours["seconds"]
    return f"{ratio:.2f} times faster (target {target}): {cost(ours)} against {cost(reference)}"


def rows(folder, gpu, checkout):
    """By name: a row's title, whether it needs a GPU, and what measures it."""

    def sides(reference, ours, target, on_gpu, *more):
        theirs = in_own_process(reference, folder, *more, gpu=on_gpu)
        return compared(theirs, in_own_process(ours, folder, gpu=on_gpu), target)

    found = {name: (title, case[-1], partial(sides, *case)) for name, (title, *case) in CASES.items()}
    if checkout:
        against = partial(sides, "desed_task_step", "step paper finetune fast", 1, gpu, checkout)
        found["desed-task"] = f"{'GPU' if gpu else 'CPU'}: paper finetune step / DESED_task's step", False, against
    found["gpu-run"] = "GPU: a whole finetune", True, lambda: in_own_process("whole_run", folder, gpu=True)["note"]
    found["floors"] = "The paper finetune step", False, lambda: in_own_process("floors", folder, gpu=gpu)["note"]
    return found


def main():
    names = [*CASES, "gpu-run", "floors"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(names))
    parser.add_argument("--desed-task", metavar="CHECKOUT")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"unknown case(s): {', '.join(sorted(unknown))}")
    from modsed_cli.models.devices import choose_device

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
