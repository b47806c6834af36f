"""The papers' equations, worked out again with NumPy and loops."""

import numpy as np
import pytest
import torch
from helpers import modsed, new_project
from scipy import signal
from torch import nn

from modsed_cli.config.grid import FrameGrid
from modsed_cli.config.project import Project
from modsed_cli.config.settings import Features, Pretrain, Sizes
from modsed_cli.data.corpus import Corpus
from modsed_cli.experiments.cost import untrained_task
from modsed_cli.models.encoder import states_of
from modsed_cli.models.modvae import ModVae
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage.identity import Identity
from modsed_cli.training.job import Job, JobOptions
from modsed_cli.training.task import Task, step_scalars
from modsed_cli.training.train_step import TrainStep

CPU = Runtime.best(plain=True)
GRID = FrameGrid(Features(n_mels=8), Sizes(channels=(2, 2, 2), cells=3, latent=2))  # 156 frames, 15.625 a second


@pytest.mark.parametrize(
    ("prior", "objective"), [("modulation", "literal"), ("modulation", "filtered"), ("standard", "filtered")]
)
@torch.no_grad()
def test_the_modvaes_loss(prior, objective):
    torch.manual_seed(0)
    vae = ModVae(GRID, Pretrain(prior=prior, objective=objective, decoder_width=5), 2.4).eval()
    for parameter in vae.parameters():  # so that the average differs, and every term is large
        parameter.normal_()
    vae.online.front.mean.fill_(3)
    vae.online.front.deviation.fill_(2)
    mels, valid = 3 + 2 * torch.randn(2, 624, 8), torch.ones(2, 156)
    valid[1, 100:] = 0

    def filtered(means):
        low, high = (signal.ellip(8, 0.1, 60, 2.4, kind, fs=15.625) for kind in ("lowpass", "highpass"))
        halves = zip((low, high), np.split(means, 2, -1), strict=True)
        return np.concatenate([signal.filtfilt(*ba, half, axis=1, method="gust") for ba, half in halves], -1)

    (state,) = states_of([vae.online.encoder], vae.online.front(mels))
    means, variances = vae.online(mels).numpy(), vae.log_variances(state).exp().numpy()
    prior_means = filtered(vae.average(mels).numpy()) if prior == "modulation" else 0
    noise = torch.randn(2, 156, 4, generator=torch.Generator().manual_seed(5)).numpy()
    latent = (filtered(means) if (prior, objective) == ("modulation", "filtered") else means) + noise * variances**0.5
    rebuilt = vae.decoder(torch.tensor(latent).float()).numpy().reshape(2, 624, 8)
    squares = (rebuilt - (mels.numpy() - 3) / 2) ** 2
    kl = 0.5 * (variances + (means - prior_means) ** 2 - 1 - np.log(variances))
    expected = (squares[0].sum() + squares[1, :400].sum()) / 256, (kl[0].sum() + kl[1, :100].sum()) / 256
    assert [float(each) for each in vae(mels, valid, torch.Generator().manual_seed(5))] == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("prior", ["modulation", "standard"])
def test_the_saved_encoder_has_the_batch_statistics_of_its_data(prior):
    torch.manual_seed(0)
    vae, mels = ModVae(GRID, Pretrain(prior=prior, decoder_width=5), 2.4), 5 + 3 * torch.randn(1, 624, 8)
    vae(mels, torch.ones(1, 156))
    block = vae.average.encoder.cnn.blocks[0]
    heard = block.conv(mels[:, None]).detach()
    torch.testing.assert_close(block.norm.running_mean, 0.1 * heard.mean((0, 2, 3)))
    torch.testing.assert_close(block.norm.running_var, 0.9 + 0.1 * heard.var((0, 2, 3)))


class Climbing(Task):
    """Its weight is 1, 2, 3 and so on after each step."""

    def __init__(self):
        super().__init__()
        self.online, self.average = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False).requires_grad_(False)
        nn.init.zeros_(self.online.weight)

    def batch(self, step, validation_scores):
        return step_scalars(step, 1, ema=0.75)

    def forward(self, batch):
        return {"loss": -self.online.weight.sum()}

    def averaged(self):
        return self.average, self.online

    def validate(self, step):
        raise AssertionError


def test_the_moving_average_is_a_plain_mean_and_then_forgets():
    task, seen = Climbing(), []
    train_step = TrainStep(task, CPU, Distributed())
    for step in range(6):
        train_step(task.batch(step, []))
        seen.append(task.average.weight.item())
    assert seen == pytest.approx([1, 1.5, 2, 2.5, 0.75 * 2.5 + 0.25 * 5, 0.75 * 3.125 + 0.25 * 6], rel=1e-4)


def test_the_detectors_whole_loss(here):
    """Equations 7, 10 and 11 of Kothinti and Elhilali, from the outputs of the student and the teacher."""
    new_project(here, strong=(4, 1.5), weak=(3, 1.5), unlabeled=(2, 1.5), validation=1)
    modsed("features")
    chosen = {"fc": [1, 2], "lags": [3, 1], "mixup": 0, "warmup": 0, "weak_weight": 0.3, "consistency": 5}
    corpus = Corpus.open(Project.open(here).overridden({"finetune": chosen | {"tcl_alphas": [0.7, 0.2]}}))
    task, outputs = untrained_task(corpus, "finetune", Job(here, "", Identity("", ""), 0, JobOptions(CPU))), []
    nn.init.normal_(task.teacher.head.scores.bias)
    nn.init.normal_(task.student.head.attention.weight, std=5)
    for network in (task.student, task.teacher):
        network.register_forward_hook(lambda _, __, output: outputs.append(output))
    batch = task.batch(0, [])
    with torch.no_grad():
        found = {name: float(value) for name, value in task(batch).items()}

    frames = int(batch["valid"][0].sum())  # the rest of each clip is padding
    assert frames < batch["valid"].shape[1] and batch["targets"].any() and batch["tags"].any()
    student, teacher = (each.frames[:, :frames].numpy() for each in outputs)
    student_tags, teacher_tags = (
        np.average(each.frames[:, :frames].numpy(), 1, each.attention[:, :frames].numpy()) for each in outputs
    )
    labels, tags = batch["targets"][:6, :frames].numpy(), batch["tags"][6:8].numpy()

    def entropy(scores, truth):
        return -np.log(np.where(truth == 1, scores, 1 - scores)).mean()

    def contrast(states, lag):
        terms = []
        for clip in range(6):
            for frame in range(lag, frames):
                changed = np.abs(labels[clip, frame] - labels[clip, frame - lag]).sum()
                moved = float((states[clip, frame] - states[clip, frame - lag]).abs().mean())
                terms.append(-0.7 * changed * moved if changed else 0.2 * moved)
        return np.mean(terms)

    expected = {
        "strong": entropy(student[:6], labels),
        "weak": 0.3 * entropy(student_tags[6:8], tags),
        "tcl": contrast(outputs[0].states[0], 3) + contrast(outputs[0].states[1], 1),
        "consistency": 5 * (((student - teacher) ** 2).mean() + ((student_tags - teacher_tags) ** 2).mean()),
    }
    assert len(student) == 10 and found == pytest.approx(expected | {"loss": sum(expected.values())}, rel=1e-4)
