"""Pretraining and finetuning, through the commands."""

import json
import math
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import append, edit, modsed, new_project, same_weights, task_for, weights
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import modsed_cli
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.runtime import Runtime

RANK = """
import os, torch
from modsed_cli import cli
from modsed_cli.core import files
from modsed_cli.training.trainer import Trainer

rank, run, write = os.environ["RANK"], Trainer.run, files.write

def recorded_run(self):
    best = run(self)
    torch.save(torch.cat([parameter.flatten() for parameter in self.task.parameters()]), f"weights{rank}.pt")
    return best

def recorded_write(path, content):
    open(f"wrote{rank}", "w").close()
    write(path, content)

Trainer.run, files.write = recorded_run, recorded_write
cli.main()
"""


def finetuned(*flags):
    return Path(modsed("finetune", *flags).out.strip())


def curve(run, name):
    return [value for _, value in json.loads((run / "history.json").read_text())["curves"][name]]


def test_a_run_learns_and_keeps_its_record(project):
    result, run = modsed("score", "--json").json, project / "work" / "runs" / "good"
    assert result["intersection_f1_macro"] > 0.9 and result["psds1"] > 0.6 and result["clips"] == 12
    assert json.loads((run / "settings.json").read_text())["finetune"]["lags"] == [8, 4, 2]
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train/tcl")
    assert [event.value for event in logged] == pytest.approx(curve(run, "train/tcl"), abs=1e-6)
    assert (run / "test" / "psd-roc.png").read_bytes().startswith(b"\x89PNG")
    tables = ["--ground-truth", run / "test" / "ground_truth.tsv", "--durations", run / "test" / "durations.tsv"]
    again = modsed("score", "--json", "--scores", run / "test" / "scores", *tables).json
    assert (again["psds1"], again["psds2"]) == pytest.approx((result["psds1"], result["psds2"]))


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("--model baseline", {"Encoder": 0, "GatedBlock": 3, "BiGRU": 2}),
        ("--init random --fc 0.8,4 --lags 1,1", {"Encoder": 2}),
        ("--fc 2.4 --band high", {"Encoder": 1}),
        ("--lags 8,4,2 --strf --pcen --dynamic-conv", {"StrfConv": 1, "MultiRatePcen": 1, "FrequencyDynamicConv": 8}),
        ("--recipe best --plain", {"Encoder": 4, "StrfConv": 1}),
        ("--model task4b-baseline", {"ReluBlock": 3, "BiGRU": 1}),
    ],
)
def test_variants_train_and_score(project, flags, counts):
    untrained = weights(finetuned(*flags.split(), "--set", "finetune.learning_rate=1e-30"))
    folder = finetuned(*flags.split())
    run, trained = modsed_cli.load(folder), weights(folder)
    network = run.members[0].network
    built = Counter(type(module).__name__ for module in network.modules())
    assert {name: built[name] for name in counts} == counts
    matrices = [name for name in trained if name.endswith(("weight", "logits")) or "weight_" in name]
    assert matrices and [name for name in matrices if trained[name].equal(untrained[name])] == []
    modsed("score", "--postprocess", "median")
    written = np.loadtxt(folder / "test" / "scores" / "test_3.tsv", skiprows=1)[:, 2:]
    expected = ndimage.median_filter(run.scores("test/test_3.wav").values, (7, 1))
    np.testing.assert_allclose(written[3:-3], expected[3:-3], atol=1e-5)


def test_finetuning_starts_from_the_chosen_encoders(project):
    modsed("pretrain", "--prior", "standard", "--fc", "0.8,4")
    for kind in ("vae", "modvae"):
        run = weights(finetuned("--init", kind, "--fc", "4,0.8", "--set", "finetune.learning_rate=1e-12"))
        for index, fc in enumerate((4, 0.8)):
            encoder = weights(f"work/encoders/{kind}-{fc}", "encoder")
            torch.testing.assert_close(
                run[f"weights.branches.0.members.{index}.means.weight"], encoder["weights.encoder.means.weight"]
            )


@pytest.mark.parametrize("splits", [{"strong": (5, 7.3)}, {"strong": (12, 0.7)}, {"weak": 12}, {"strong": (1, 9)}])
@pytest.mark.parametrize("one_class", [False, True])
def test_any_one_labelled_split_is_enough(here, splits, one_class):
    new_project(here, **splits)
    if one_class:
        edit(next(here.glob("*.tsv")), '<b>&"', "hum")
    modsed("features")
    run = finetuned("--init", "random", "--fc", "1")
    scores = modsed_cli.load(run).scores(next(here.glob("*/*.wav")))
    assert scores.values.shape[1] == 2 - one_class and scores.values.min() > 0 and scores.values.max() < 1
    assert math.isfinite(curve(run, "train/loss")[-1])


def test_the_paper_preset_takes_real_steps(here):
    new_project(here, strong=(3, 10), weak=(3, 10), unlabeled=(2, 10))
    text = (here / "modsed.toml").read_text()
    batches = "[pretrain]\nbatch = 2\n[finetune]\nbatch_strong = 1\nbatch_weak = 1\nbatch_unlabeled = 1\n"
    (here / "modsed.toml").write_text(batches + text[text.index("[splits") :])
    modsed("features")
    modsed("pretrain", "--fc", "0.8", "--steps", "3", "--objective", "literal")
    errors = curve(here / "work" / "encoders" / "modvae-0.8", "validation/reconstruction")
    assert errors[-1] < errors[0]
    run = finetuned("--lags", "8", "--steps", "2")
    assert weights(run)["weights.branches.0.members.0.means.weight"].shape == (200, 256)
    assert all(map(math.isfinite, curve(run, "train/loss")))


def test_the_mean_teachers_schedule(project):
    task = task_for(project, "finetune", fc=[1], steps=1000, warmup=0.2, learning_rate=1e-3, ema=0.999)
    for step, ramp, ema in [(0, math.exp(-5), 0), (100, math.exp(-1.25), 100 / 101), (999, 1, 0.999)]:
        batch = task.batch(step, [])
        assert [float(batch[key]) for key in ("learning_rate", "consistency", "ema")] == pytest.approx(
            [ramp / 1000, 2 * ramp, ema]
        )
    plans = [task.batch(step, []) for step in range(200)]
    assert 80 < sum(not batch["partner"].equal(torch.arange(10)) for batch in plans) < 120
    assert all(batch["partner"][:6].max() == 5 and batch["partner"][8:].tolist() == [8, 9] for batch in plans)
    assert task.sampler.steps_per_epoch == 3  # 6 weak clips in batches of 2 run out first


def test_the_modvaes_schedule(project):
    schedule = {"steps": 100, "epochs": 10, "anneal_epochs": 4, "halve_epochs": 3, "learning_rate": 8, "kl_weight": 1}
    for power, weights_by_step in {1: [0.25, 0.25, 0.5, 1, 1], 2: [0.0625, 0.0625, 0.25, 1, 1]}.items():
        task = task_for(project, "pretrain", fc=[1], anneal_power=power, **schedule)
        assert [float(task.batch(step, [])["kl_weight"]) for step in (0, 9, 10, 35, 99)] == weights_by_step
    assert [
        task.learning_rate(validation_scores) for validation_scores in ([], [1, 2], [1, 2, 3], [2, 1], [2, 1, 3, 2.5])
    ] == [8, 8, 4, 4, 1]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("finetune --lags 8,4", 2, "2 lag(s) for 3 encoder(s)"),
        ("finetune --lags eight", 2, "such as 8,4,2"),
        ("finetune --lag 8", 2, "--lags"),
        ("finetune --model baseline --lags 8", 2, "multi-crnn"),
        ("finetune --fc 1.6", 1, "Run `modsed pretrain --fc 1.6`"),
        ("finetune --init vae", 1, "--prior standard"),
        ("finetune --name ../out", 2, "cannot name a run"),
        ("finetune --set finetune.mixups=0", 2, "nearest known one is 'mixup'"),
        ("finetune --name good", 1, "--force"),
        ("finetune --init random --set model.cells=8000", 1, "the limit is"),
        ("finetune --memory 0.1", 1, "more than --memory"),
        ("pretrain --fc 7.8125", 2, "Nyquist"),
        ("pretrain --fc 0.8 --steps 3", 1, "--force"),
        ("score --run nothing", 1, "Finished runs: good"),
        ("score --scores x", 2, "--ground-truth"),
        ("features --project elsewhere", 1, "modsed init"),
    ],
)
def test_mistakes_get_a_message(project, command, status, message):
    assert message in modsed(*command.split(), status=status).err


def test_an_encoder_of_another_front_end_is_refused(project):
    edit(project / "modsed.toml", "n_mels = 24", "n_mels = 24\nf_min = 100")
    modsed("features")
    assert "another front end or size (f_min 0" in modsed("finetune", status=1).err


def test_a_finished_run_is_kept_and_new_labels_make_a_new_one(project):
    run = finetuned()
    written = (run / "model.safetensors").stat().st_mtime_ns
    assert finetuned() == run and (run / "model.safetensors").stat().st_mtime_ns == written
    append(project / "strong.tsv", "strong_0.wav\t0\t2\thum\n")
    assert finetuned() != run
    finetuned("--name", run.name, "--force")
    assert (run / "model.safetensors").stat().st_mtime_ns > written


def test_streaming_from_disk_gives_the_same_weights(project, monkeypatch):
    resident = finetuned("--name", "resident")
    monkeypatch.setattr("modsed_cli.core.machine.spare_memory", lambda _: 0)
    assert "streamed" in modsed("finetune", "--name", "streamed").err
    assert same_weights(weights(resident), weights("work/runs/streamed"))


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_a_step_never_reads_a_value_back(project, stage):
    """Tensors on the meta device have no values, so whatever would break a CUDA graph by waiting for one fails."""
    everything = {
        "recipe": "best",
        "lags": [2],
        "pcen": True,
        "time_shift": 0.1,
        "time_mask": 0.1,
        "frequency_mask": 0.1,
    }
    task = task_for(project, stage, fc=[1], **everything if stage == "finetune" else {})
    task.reader.features["mels"].table = task.reader.features["mels"].table.to("meta")
    with mock.patch("torch.autocast", lambda *_, **__: nullcontext()):  # which has no meta mode
        task.to("meta")({name: value.to("meta") for name, value in task.batch(0, []).items()})["loss"].backward()
    assert all(parameter.grad.is_meta for parameter in task.parameters() if parameter.requires_grad)


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_bf16_keeps_losses_in_float32_and_near_the_plain_ones(project, stage):
    task, losses = (
        task_for(project, stage, fc=[1], **{"lags": [2], "strf": True, "dropout": 0} if stage == "finetune" else {}),
        [],
    )
    for bf16 in ("off", "network"):
        task.runtime = Runtime(torch.device("cpu"), bf16=bf16)
        torch.manual_seed(0)
        losses.append(task(task.batch(3, []))["loss"])
    assert not losses[0].equal(losses[1])
    torch.testing.assert_close(*losses, rtol=0.02, atol=0)


def test_ranks_get_different_clips(project):
    clips = [
        task_for(project, "finetune", Distributed(rank, 2), fc=[1]).sampler.pools["strong"].clips(0, 5)
        for rank in (0, 1)
    ]
    assert len({clip.recording.name for share in clips for clip in share}) == 6


@pytest.mark.parametrize("command", ["finetune --lags 8,4,2", "pretrain --fc 1"])
def test_two_processes_end_equal_and_one_writes(project, command, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (project / "rank.py").write_text(RANK)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run([*torchrun, "rank.py", *command.split()], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert (Path(done.stdout.strip()) / "model.safetensors").exists()
    assert torch.load("weights0.pt").equal(torch.load("weights1.pt"))
    assert [path.name for path in project.glob("wrote*")] == ["wrote0"]
