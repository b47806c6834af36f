"""The work that speed.py times. Each function returns `seconds`, and perhaps `values` to compare and a `note`."""

import copy
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np
import soundfile

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.project import Project
from modsed_cli.core.errors import ModsedError

RATE, CLIPS, CLASSES = 16_000, 600, "abcdefghij"
ROLES = "strong", "weak", "unlabeled", "validation"


def environment(gpu):
    return os.environ | ({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})


def timed(work, repeats=1):
    """The median time, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def write_clips(folder, clips=CLIPS):
    """Noise with random labels: speed does not depend on what is heard."""
    random, text = np.random.default_rng(0), ""
    for role in ROLES:
        (folder / role).mkdir()
        rows = ["filename\tonset\toffset\tevent_label"]
        for number in range(clips // 4):
            soundfile.write(folder / role / f"{role}{number}.wav", random.normal(0, 0.1, 10 * RATE), RATE)
            rows.append(f"{role}{number}\t{number % 7}\t{number % 7 + 2}\t{CLASSES[number % 10]}")
        (folder / f"{role}.tsv").write_text("\n".join(rows))
        text += f'[splits.{role}]\nrole = "{role}"\naudio = "{role}"\nlabels = "{role}.tsv"\n'
    for preset in ("paper", "small"):
        (folder / preset).mkdir()
        (folder / preset / "modsed.toml").write_text(f'preset = "{preset}"\nroot = ".."\n{text}')


def corpus_for(folder, preset, **finetune):
    from modsed_cli.data.corpus import Corpus

    settings = {"init": "random", "fc": [0.8, 2.4, 4], "lags": [8, 4, 2]} | finetune
    return Corpus.compute(Project.open(folder / preset).overridden({"finetune": settings}))[0]


def task_and_job(folder, preset, stage, path, memory_gb=None):
    from modsed_cli.experiments.cost import untrained_task
    from modsed_cli.storage.identity import Identity
    from modsed_cli.training.job import Job, JobOptions

    job = Job(folder, "", Identity("", ""), 0, JobOptions.here(plain=path == "plain", memory_gb=memory_gb))
    task = untrained_task(corpus_for(folder, preset), stage, job)
    if job.options.runtime.plain != (path == "plain"):
        sys.exit("The fast path did not pass its trial, so there is nothing to time.")
    return task, job


def gpu_memory_note():
    import torch

    return f" ({torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU)" if torch.cuda.is_available() else ""


def step(folder, preset, stage, path):
    from modsed_cli.experiments.cost import seconds_per_step

    task, job = task_and_job(folder, preset, stage, path)
    steps = 100 if job.options.runtime.device.type == "cuda" else 40 if preset == "small" else 2
    return {"seconds": seconds_per_step(task, job, steps), "note": gpu_memory_note()}


def many_clips(folder):
    """Both read each batch from disk. Their steps alternate, since a machine's speed drifts by more than the target."""
    from modsed_cli.training.train_step import TrainStep

    sides = []
    for clips in (800, 8000):
        (folder / str(clips)).mkdir()
        write_clips(folder / str(clips), clips)
        task, job = task_and_job(folder / str(clips), "small", "finetune", "fast", memory_gb=0.1)
        sides.append((task, TrainStep(task, job.options.runtime, job.options.distributed)))
    os.sync()  # or the steps would share the machine with the writing of that audio

    def one_step(task, train_step):
        train_step(task.batch(train_step.taken, []))

    few, many = np.median([[timed(partial(one_step, *side))[0] for side in sides] for _ in range(100)], axis=0)
    return {"note": f"{many / few:.2f} times as long (at most 1.1): {many:.4g} s against {few:.4g} s"}


def two_commands(folder, order):
    """Two whole trainings, with no variables set that share out the cores."""
    task_and_job(folder, "small", "finetune", "fast")  # the features, and the fast path's trial
    unset = {name: value for name, value in os.environ.items() if not re.match("G?OMP_|MKL_|NUMBA_NUM", name)}
    command = [sys.executable, "-m", "modsed_cli", "finetune", "--init", "random", "--steps", "190", "--force"]

    def start(name):
        return subprocess.Popen([*command, "--name", name], cwd=folder / "small", env=unset, stdout=subprocess.DEVNULL)

    def both():
        return [each.wait() for each in (list if order == "at-once" else iter)(map(start, "ab"))]

    seconds, statuses = timed(both)
    if any(statuses):
        sys.exit("A training failed.")
    return {"seconds": seconds}


def desed_task_step(folder, checkout):
    """Its own CRNN as its 2023 recipe sizes it: student and teacher on 48 clips' log-mels, Adam and the average."""
    import torch

    sys.path.insert(0, checkout)
    from desed_task.nnet.CRNN import CRNN

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layers = {"kernel_size": [3] * 7, "padding": [1] * 7, "stride": [1] * 7, "pooling": [[2, 2]] * 2 + [[1, 2]] * 5}
    student = CRNN(nclass=10, n_RNN_cell=128, nb_filters=[16, 32, 64, 128, 128, 128, 128], **layers).to(device)
    teacher, optimizer = copy.deepcopy(student).requires_grad_(False), torch.optim.Adam(student.parameters())
    mels, targets = torch.randn(48, 128, 626, device=device), torch.rand(12, 10, 156, device=device).round()
    bce, mse = torch.nn.BCELoss(), torch.nn.MSELoss()

    def one_step():
        (frames, clips), (taught_frames, taught_clips) = student(mels), teacher(mels)
        loss = bce(frames[:12], targets) + bce(clips[12:24], targets.amax(-1))
        loss = loss + 2 * (mse(frames, taught_frames) + mse(clips, taught_clips))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for average, weight in zip(teacher.parameters(), student.parameters(), strict=True):
            average.lerp_(weight.detach(), 0.001)
        return loss.item()

    one_step()
    return {"seconds": timed(one_step, 100 if device.type == "cuda" else 2)[0], "note": gpu_memory_note()}


def whole_run(folder):
    """DESED's 2,500 validation clips, and its 590 steps between validations."""
    from modsed_cli.api.finetune import finetune

    (folder / "large").mkdir()
    write_clips(folder / "large", 10_000)
    project = corpus_for(folder / "large", "paper", steps=5900, validations=10).project

    def train():
        try:
            finetune(project, name="whole")
        except ModsedError as error:
            if "learned nothing" not in str(error):  # as is right for noise with random labels
                raise

    seconds, _ = timed(train)
    spent = json.loads((project.work / "runs" / "whole" / "history.json").read_text())["seconds"]
    share = spent["validation_and_saving"] / spent["steps"]
    rest = seconds - sum(spent.values())
    return {
        "note": f"{share:.0%} longer than its steps alone (target: at most 20%), "
        f"beside {spent['warm_up']:.0f} s of compilation and {rest:.0f} s of loading and tuning"
    }


def floors(folder):
    """The step's arithmetic and its least memory traffic and, on a GPU, how long the card needs for each."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from modsed_cli.models.convolution import ConvBlock
    from modsed_cli.models.detector import Detector
    from modsed_cli.training.run_plan import architecture_for

    corpus = corpus_for(folder, "paper")
    network, values = Detector(architecture_for(corpus, corpus.divide())), []
    for block in (module for module in network.modules() if isinstance(module, ConvBlock)):
        for part in (block.conv, block):
            part.register_forward_hook(lambda _, __, output: values.append(output.numel()))
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 624, 128))
    # Four passes' worth: student, teacher, and two for the gradients. Each writes and reads these bf16 values once.
    flops, traffic = 4 * 48 * counter.get_total_flops(), 4 * 48 * sum(values) * 2 * 2
    note = f"{flops / 1e12:.2f} TFLOP and at least {traffic / 1e9:.1f} GB of memory traffic"
    if not torch.cuda.is_available():
        return {"note": f"{note}; its distance from a card's floors: not measured"}
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    product = timed(lambda: ([square @ square for _ in range(20)], torch.cuda.synchronize()), 3)[0] / 20
    copying = timed(lambda: ([square.clone() for _ in range(20)], torch.cuda.synchronize()), 3)[0] / 20
    least = flops / (2 * 8192**3) * product, traffic / (2 * square.nbytes) * copying
    seconds = step(folder, "paper", "finetune", "fast")["seconds"]
    return {
        "note": f"{note}; {seconds / least[0]:.1f} times the arithmetic floor, "
        f"{seconds / least[1]:.1f} times the memory floor"
    }


def detect(folder, path):
    import torch

    import modsed_cli
    from modsed_cli.config.architecture import Architecture
    from modsed_cli.config.decoding import untuned
    from modsed_cli.config.settings import Settings
    from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader
    from modsed_cli.models.detector import Detector

    paper, model, hour = Settings(), folder / "paper.safetensors", folder / "hour.wav"
    if not hour.exists():
        architecture = Architecture(features=paper.features, sizes=paper.model, classes=tuple(CLASSES))
        decoding = untuned([[]] * len(CLASSES), paper.postprocess)
        header = DetectorHeader(job="", data="", architecture=architecture, decoding=decoding, trained_in_bf16=True)
        torch.manual_seed(0)
        DetectorCheckpoint(header, Detector(architecture), set()).save(model)
        with soundfile.SoundFile(hour, "w", RATE, 1) as file:
            for minute in range(60):
                file.write(np.random.default_rng(minute).normal(0, 0.1, 60 * RATE))
    run = modsed_cli.load(model, plain=path == "plain")
    values = run.scores(folder / "strong" / "strong0.wav").values[::50, 0].tolist()
    return {"seconds": timed(lambda: run.detect(hour), 3)[0], "values": values, "tolerance": 1e-3}


def features(folder):
    """The whole stage: labels, decoding, log-mels and HDF5."""
    from modsed_cli.data.corpus import Corpus

    def compute():
        shutil.rmtree(folder / "paper" / "work", ignore_errors=True)
        Corpus.compute(Project.open(folder / "paper"))

    return {"seconds": timed(compute, 3)[0]}


def librosa_loop(folder):
    import librosa

    def compute(paths):
        for path in paths:
            wave, _ = librosa.load(path, sr=RATE)
            librosa.feature.melspectrogram(y=wave, sr=RATE, n_fft=1024, hop_length=256, n_mels=128, power=1)

    paths = [path for role in ROLES for path in sorted(folder.glob(f"{role}/*.wav"))]
    compute(paths[:2])
    return {"seconds": timed(lambda: compute(paths), 3)[0]}


def scored_clips(clips, classes, levels):
    """Smooth noise that partly follows four events a clip."""
    from scipy.ndimage import gaussian_filter1d

    from modsed_cli.annotations.events import Event
    from modsed_cli.metrics.scored import ScoredRecording

    random, edges = np.random.default_rng(0), np.linspace(0, 10, 157)
    for number in range(clips):
        scores, events = random.normal(-3, 4, (156, len(classes))), []
        for column, onset in zip(random.integers(len(classes), size=4), random.uniform(0, 8, 4), strict=True):
            events.append(Event(round(onset, 3), round(onset + random.uniform(0.5, 2), 3), classes[column]))
            scores[int(onset * 15.6) : int(events[-1].offset * 15.6), column] += 5
        scores = 1 / (1 + np.exp(-gaussian_filter1d(scores, 4, axis=0)))
        yield ScoredRecording(str(number), 10, edges, (scores * levels).round() / levels, Annotation("", "", events))


def psds(folder, path):
    """As many clips, and as many distinct scores, as the DCASE baseline's on DESED's test set."""
    from modsed_cli.metrics.psds import class_rocs, overall_roc

    def both(clips):
        return [overall_roc(curves).area for curves in class_rocs(clips, CLASSES, path == "plain").values()]

    clips = list(scored_clips(1168, CLASSES, 50))
    both(clips[:40])
    seconds, values = timed(lambda: both(clips))
    return {"seconds": seconds, "values": values}
