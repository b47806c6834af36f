"""Devices, and the trial that a fast path must pass."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import FIXTURES, modsed, new_project, same_weights, weights
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import modsed_cli
from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus
from modsed_cli.experiments.cost import untrained_task
from modsed_cli.models.kernels import gate_cpu, scan_cpu
from modsed_cli.runtime import devices, runtime
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage.identity import Identity
from modsed_cli.training import self_test
from modsed_cli.training.job import Job, JobOptions
from modsed_cli.training.self_test import FastKernels, fast_path_fault
from modsed_cli.training.train_step import TrainStep

FIXTURE = FIXTURES / "format-1"
RUN, WAVE = FIXTURE / "work" / "runs" / "finished", FIXTURE / "strong" / "strong_0.wav"
FAST, KERNELS = Runtime(devices.CPU), FastKernels(gated=True, cells=(8,))


@pytest.fixture
def old_card(monkeypatch):
    def no_kernel(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice")

    card = {"is_available": True, "device_count": 1, "get_device_name": "GTX 1080", "get_device_capability": (6, 1)}
    for name, answer in (card | {"get_arch_list": ["sm_75", "sm_80"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(devices, "_run_a_kernel", no_kernel)


def test_a_card_without_kernels_gives_way_to_the_cpu_unless_it_was_asked_for(old_card):
    chosen, asked = modsed("detect", WAVE, "--run", RUN), modsed("detect", WAVE, "--run", RUN, "--device", "cpu")
    assert chosen.out == asked.out and "CPU" not in asked.err
    assert "Running on the CPU" in chosen.err and "GTX 1080 (sm_61), only for sm_75, sm_80" in chosen.err
    assert "sm_61" in modsed("detect", WAVE, "--run", RUN, "--device", "cuda", status=1).err
    with pytest.raises(modsed_cli.ModsedError, match="there is no cuda:1"):
        modsed_cli.load(RUN, device="cuda:1")


@pytest.mark.parametrize(
    "command", ["pretrain", "finetune", "score", "detect x.wav", "report", "experiment table1", "ripple-probe", "demo"]
)
def test_every_command_that_runs_a_network_reads_its_device(here, command):
    shutil.copyfile(FIXTURE / "modsed.toml", here / "modsed.toml")
    assert "not 'gpu'" in modsed(*command.split(), "--device", "gpu", status=2).err
    assert [path.name for path in here.iterdir()] == ["modsed.toml"]


class _NoFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        tensors = [each for each in tree_leaves([arguments, result]) if isinstance(each, torch.Tensor)]
        assert all(each.dtype != torch.float64 for each in tensors), operation
        return result


@pytest.mark.parametrize(
    ("stage", "choices"),
    [("pretrain", {}), ("finetune", {"recipe": "auto"}), ("finetune", {"recipe": "best", "strf": True, "pcen": True})],
)
def test_steps_and_validation_need_no_float64_which_mps_lacks(here, stage, choices):
    project = Project.open(new_project(here, strong=4, weak=2, validation=2))
    corpus, _ = Corpus.compute(project.overridden({"finetune": {"init": "random", **choices}}))
    options = JobOptions(Runtime(devices.CPU, plain=True))
    task = untrained_task(corpus, stage, Job(here, "", Identity("", ""), 0, options))
    batch = task.batch(0, [])
    with _NoFloat64():
        TrainStep(task, options.runtime, options.distributed)(batch)
        with torch.no_grad():
            task.eval().validate(1)


def test_tf32_is_off_only_for_the_while():
    switches = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul
    before = [switch.fp32_precision for switch in switches]
    with Runtime(torch.device("cuda"), plain=True).precision():
        assert [switch.fp32_precision for switch in switches] == ["ieee"] * 3
    assert [switch.fp32_precision for switch in switches] == before and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("capabilities", [{"architecture": "arm64", "bf16": True}, None])
def test_arm_and_an_older_torch_train_in_float32(monkeypatch, capabilities):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    if capabilities:
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert not FAST.supports_bf16


def test_triton_needs_pythons_headers(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr("sysconfig.get_path", lambda *_: tmp_path)
    assert "Python.h" in runtime.what_triton_lacks.__wrapped__()
    (tmp_path / "Python.h").touch()
    assert runtime.what_triton_lacks.__wrapped__() is None


@pytest.mark.parametrize("parts", [KERNELS, FastKernels(False, ()), FastKernels(True, (128,))])
def test_a_sound_fast_path_passes_once_and_leaves_the_random_state(monkeypatch, parts):
    before, fast = torch.get_rng_state(), FAST.with_bf16(torch.nn.Identity(), whole=parts != KERNELS)
    assert fast_path_fault(fast, parts) is None and torch.get_rng_state().equal(before)
    monkeypatch.setattr(self_test, "errors_of", lambda *_: {"outputs": 1})
    assert fast_path_fault(fast, parts) is None
    monkeypatch.setattr(torch, "__version__", "99")
    assert "off by 100%" in fast_path_fault(FAST, parts)


def spoil(monkeypatch, module, name, factor):
    """The kernel's last result is scaled."""
    launch = module.launch

    def spoilt(kernel, *arguments):
        launch(kernel, *arguments)
        if kernel is getattr(module, name):
            arguments[-1].mul_(factor)

    monkeypatch.setattr(module, "launch", spoilt)


@pytest.mark.parametrize("factor", [1.1, float("nan")])
@pytest.mark.parametrize(("module", "name"), [(gate_cpu, "_backward"), (scan_cpu, "_forward"), (scan_cpu, "_backward")])
def test_a_wrong_kernel_is_caught(monkeypatch, module, name, factor):
    spoil(monkeypatch, module, name, factor)
    assert "gradients were off" in fast_path_fault(FAST, KERNELS)


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_a_broken_kernel_costs_one_line_and_trains_as_plain_does(here, monkeypatch, stage):
    def broken(*_):
        raise RuntimeError("cannot compile\nand much more")

    modsed("features", "--project", new_project(here, strong=6, validation=2))
    command = ["pretrain", "--fc", "2"] if stage == "pretrain" else ["finetune", "--model", "baseline"]
    kind = "encoder" if stage == "pretrain" else "detector"
    expected = weights(modsed(*command, "--plain").out.strip(), kind)
    monkeypatch.setattr(scan_cpu, "launch", broken)
    result = modsed(*command, "--force")
    assert result.err.count("Training on the plain path") == 1 and "RuntimeError: cannot compile)" in result.err
    assert same_weights(weights(result.out.strip(), kind), expected)


@pytest.mark.parametrize("command", [["finetune", "--init", "random", "--name", "modvae-2"], ["pretrain", "--fc", 2]])
def test_a_real_step_that_fails_on_the_fast_path_is_trained_on_the_plain_one(here, monkeypatch, command):
    new_project(here, strong=6)
    modsed("features")
    kind = "detector" if command[0] == "finetune" else "encoder"
    plain, update = weights(modsed(*command, "--plain").out.strip(), kind), TrainStep._update

    def fails(step):
        if not step.runtime.plain and not isinstance(step.task, self_test._Miniature) and step.taken == 1:
            raise RuntimeError("no such kernel\nAdvice")
        return update(step)

    monkeypatch.setattr(TrainStep, "_update", fails)
    done = modsed(*command, "--force")
    assert "its first steps failed (RuntimeError: no such kernel)" in " ".join(done.err.split())
    assert same_weights(weights(done.out.strip(), kind), plain)


def test_one_of_several_processes_does_not_fall_back_to_the_cpu(old_card, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(modsed_cli.ModsedError, match="This process has no GPU, since there is no cuda:1"):
        devices.choose_device()


FAILING_CAPTURE = """
import torch
from modsed_cli.training import self_test, train_step

def broken(graph):
    torch.Tensor.backward = None  # as good as a broken allocator
    raise RuntimeError("operation not permitted when stream is capturing")

def take(step, batch, take=train_step.TrainStep._take):
    if not step.runtime.plain and isinstance(step.task, self_test._Miniature) == {in_self_test}:
        with train_step._capturing(None):
            pass
    return take(step, batch)

torch.cuda.graph, train_step.TrainStep._take = broken, take
from modsed_cli.cli import main
main()
"""


@pytest.mark.parametrize("in_self_test", [True, False])
def test_a_failed_capture_is_trained_on_the_plain_path_in_a_new_process(here, in_self_test):
    modsed("features", "--project", new_project(here, strong=6))
    command = ["finetune", "--recipe", "paper", "--model", "task4b-baseline"]
    plain = weights(modsed(*command, "--plain").out.strip())
    code = FAILING_CAPTURE.format(in_self_test=in_self_test)
    environment = os.environ | {"XDG_STATE_HOME": str(here / "state"), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    done = subprocess.run(
        [sys.executable, "-c", code, *command, "--force"], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0 and "could not be captured (RuntimeError: operation not" in " ".join(
        done.stderr.split()
    )
    assert same_weights(weights(done.stdout.strip()), plain)
