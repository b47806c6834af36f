"""Times each fast path against its reference, in one run. Run it on an idle machine.

    python benchmarks/speed.py [CASE ...] [--avx2] [--recordings FOLDER] [--against CHECKOUT] [--desed-task CHECKOUT]

Each side runs in a process of its own, so that its peak memory is its own. Times leave out one-off compilation
and, but for whole commands, imports. The default detector's rows are whole commands, in core-seconds.
Each row is printed as it ends. One that fails does not stop the others, and makes the exit status 1.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import workloads
from default_detector import Side
from processes import AVX2, Failed, peak_gb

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
DEFAULT_DETECTOR = {
    "default-finetune": ("finetune", Side.finetune, 2),
    "default-detect": ("detect, half an hour without start-up", Side.field, 2.5),
    "one-clip": ("detect, a clip of 5 s", Side.clip, 2),
}
AGAINST_DESED = "paper finetune step / DESED_task's step", "desed_task_step", "step paper finetune fast"


def in_own_process(work, folder, *more, gpu=False):
    command = [sys.executable, __file__, "--worker", str(folder), *work.split(), *map(str, more)]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=workloads.environment(gpu))
    if done.returncode:
        raise Failed(f"`{work}` ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def work(folder, name, *arguments):
    with command_line():  # as the commands run, with their setting of malloc
        result = getattr(workloads, name)(Path(folder), *arguments)
    print(json.dumps(result | {"gb": peak_gb()}))


def verdict(ours, reference, target, at_most=False):
    def cost(result):
        return f"{result['seconds']:.4g} s, {result['gb']:.1f} GB" + result.get("note", "")

    ratio = reference["seconds"] / ours["seconds"]
    words = f"{1 / ratio:.2f} times as long" if at_most else f"{ratio:.2f} times faster"
    aim = f" ({'at most' if at_most else 'target'} {target})" if target else ""
    return f"{words}{aim}: {cost(ours)} against {cost(reference)}"


def compared(case, folder, *more):
    reference = in_own_process(case.reference, folder, *more, gpu=case.gpu)
    ours = in_own_process(case.ours, folder, gpu=case.gpu)
    pairs = zip(ours.get("values", ()), reference.get("values", ()), strict=True)
    if not all(abs(a - b) <= ours.get("tolerance", 1e-4) for a, b in pairs):
        raise Failed(f"the two sides disagree: {reference['values']} and {ours['values']}")
    return verdict(ours, reference, case.target, case.at_most)


def default_detector_rows(folder, recordings, checkout):
    ours = Side(folder / "default-ours", recordings)
    reference = Side(folder / "default-reference", recordings, checkout, () if checkout else ["--plain"])

    def row(title, measure, target):
        title = f"CPU: default detector, {title} / {checkout.name if checkout else '--plain'}"
        return title, False, lambda: verdict(measure(ours), measure(reference), checkout and target)

    others = {"commands": ("CPU: the other commands", False, ours.other_commands)}
    return {name: row(*case) for name, case in DEFAULT_DETECTOR.items()} | others


def rows(folder, gpu, arguments):
    """By name: a row's title, whether it needs a GPU, and what measures it."""

    def row(case, *more):
        return f"{'GPU' if case.gpu else 'CPU'}: {case.title}", case.gpu, partial(compared, case, folder, *more)

    found = {name: row(case) for name, case in CASES.items()}
    found |= default_detector_rows(folder, arguments.recordings, arguments.against)
    if arguments.desed_task:
        found["desed-task"] = row(Case(*AGAINST_DESED, 2 if gpu else 1.5, gpu), arguments.desed_task)
    found["clips"] = "CPU: a step with 8,000 clips / 800", False, lambda: in_own_process("many_clips", folder)["note"]
    found["gpu-run"] = "GPU: a whole finetune", True, lambda: in_own_process("whole_run", folder, gpu=True)["note"]
    found["floors"] = "The paper finetune step", False, lambda: in_own_process("floors", folder, gpu=gpu)["note"]
    return found


def main():
    names = [*CASES, *DEFAULT_DETECTOR, "commands", "desed-task", "clips", "gpu-run", "floors"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(names))
    parser.add_argument("--avx2", action="store_true", help="use only what an ordinary x86 processor has")
    for flag, metavar, text in [
        ("--recordings", "FOLDER", "train/ and test/ of FLAC files with Audacity tracks, in place of generated calls"),
        ("--against", "CHECKOUT", "another version of modsed, in place of --plain, for the default detector's rows"),
        ("--desed-task", "CHECKOUT", "DESED_task, whose CRNN is then timed too"),
    ]:
        parser.add_argument(flag, metavar=metavar, type=lambda text: Path(text).resolve(), help=text)
    arguments = parser.parse_args()
    os.environ.update(AVX2 if arguments.avx2 else {})
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"unknown case(s): {', '.join(sorted(unknown))}")
    from modsed_cli.runtime.devices import choose_device

    gpu, wanted, failed = choose_device().type == "cuda", [*(arguments.cases or names), "desed-task"], False
    with tempfile.TemporaryDirectory() as folder:
        workloads.write_clips(Path(folder))
        for name, (title, needs_gpu, measure) in rows(Path(folder), gpu, arguments).items():
            if name in wanted:
                try:
                    result = "not measured" if needs_gpu and not gpu else measure()
                except Failed as error:
                    result, failed = f"FAILED, {error}", True
                print(f"{title}: {result}", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main()
