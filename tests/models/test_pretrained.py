"""Pretrained models as branches."""

import json
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
import transformers
from helpers import RATE, edit, modsed, new_project, tones, weights
from small_models import save_small_model

import modsed_cli
from modsed_cli.models.pretrained import AUDIO_FAMILIES, sources

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {kind: save_small_model(kind, folder / kind) for kind in ("whisper", "ast", "wav2vec2", "timm")}


@pytest.fixture
def small(here):
    new_project(here, strong=6, validation=2)
    modsed("features")
    return here


def ours(kind, folder):
    return AUDIO_FAMILIES[kind].model(sources.find(str(folder)))


def noise(samples):
    return torch.randn(samples, generator=torch.Generator().manual_seed(0)) / 10


def test_whisper_equals_transformers_own_on_a_full_30_s(models):
    wave, theirs = noise(30 * RATE), transformers.AutoModel.from_pretrained(models["whisper"]).encoder
    inputs = transformers.WhisperFeatureExtractor()(wave.numpy(), sampling_rate=RATE, return_tensors="pt")
    last = theirs.layer_norm(ours("whisper", models["whisper"])(wave, 2)[-1])
    torch.testing.assert_close(last, theirs(inputs["input_features"]).last_hidden_state[0], atol=2e-3, rtol=0)


def test_ast_equals_transformers_own_where_the_audio_fills_it(models):
    model, theirs = ours("ast", models["ast"]), transformers.AutoModel.from_pretrained(models["ast"])
    wave = noise(model.most_steps * model.hop)
    padded = np.pad(wave, model.overhang // 2)
    inputs = transformers.ASTFeatureExtractor(max_length=96)(padded, sampling_rate=RATE, return_tensors="pt")
    layers = next(module for module in theirs.modules() if isinstance(module, torch.nn.ModuleList))
    seen = []
    layers[-1].register_forward_hook(lambda _, __, output: seen.append(output))
    theirs(**inputs)
    expected = seen[0][0].reshape(-1, 16)[2:].unflatten(0, (12, -1)).mean(0)
    torch.testing.assert_close(model(wave, 2)[-1], expected, atol=2e-3, rtol=0)


def test_a_wav2vec2_layer_is_copied_with_its_norms_last(models):
    model = ours("wav2vec2", models["wav2vec2"])
    states = model(noise(RATE), 2)
    assert len(states[0]) == 50
    torch.testing.assert_close(model.layer(1)(states[1][None])[0], states[2], atol=1e-4, rtol=0)


def test_the_digest_is_of_the_values_alone():
    one, other = torch.ones(3), torch.zeros(2)
    assert sources.weights_digest([one, other]) == sources.weights_digest([other, one])
    assert sources.weights_digest([one, other]) != sources.weights_digest([one, other + 1e-6])


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("whisper", "--model baseline --tune-layers 1"),
        ("ast", "--model pyramid --head events --embeddings-only --set model.clip_seconds=2.1"),
        ("wav2vec2", "--embeddings-only"),
        ("timm", "--model pyramid --head events --embeddings-only --tune-layers 1"),
    ],
)
def test_each_family_trains_detects_and_exports(small, models, kind, flags):
    modsed("finetune", "--embeddings", models[kind], *flags.split())
    run, session = modsed_cli.load(plain=True), onnxruntime.InferenceSession(modsed("export").out.strip())
    for seconds in (0.05, 2, 23.33):
        wave = tones([(0.1, 1, "hum")], seconds)
        scores = run.scores(wave, RATE).values
        np.testing.assert_allclose(session.run(None, {"waveform": wave})[0], scores, atol=1e-3)
    for parameter in run.members[0].network.branches[-1].project.parameters():
        parameter.zero_()
    assert np.abs(run.scores(wave, RATE).values - scores).max() > 1e-3


def test_rows_are_cached_once_and_a_changed_model_is_refused(small, models):
    folder = shutil.copytree(models["whisper"], small / "mine")
    modsed("finetune", "--embeddings", "mine", "--embeddings-only")
    cache = {path: path.stat().st_mtime_ns for path in small.glob("work/features/whisper-*")}
    modsed("finetune", "--embeddings", models["whisper"], "--recipe", "best", "--name", "other")
    assert cache and cache == {path: path.stat().st_mtime_ns for path in small.glob("work/features/whisper-*")}
    run = modsed("finetune", "--embeddings", "mine", "--embeddings-only").out.strip()
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file({name: 2 * value for name, value in tensors.items()}, folder / "model.safetensors")
    assert "not those that this run was trained with" in modsed("detect", "strong", "--run", run, status=1).err


def test_only_the_top_stage_learns_and_more_slowly(small, models):
    flags = "--embeddings", models["timm"], "--embeddings-only", "--tune-layers", 1
    run = Path(modsed("finetune", *flags, "--steps", 1, "--set", "finetune.warmup=0").out.strip())
    before, after = safetensors.torch.load_file(models["timm"] / "model.safetensors"), weights(run)
    moved = {
        name: float((after[key] - value).abs().max())
        for name, value in before.items()
        if name.endswith("bias") and (key := f"weights.branches.0.network.{name}") in after
    }
    assert {name.split(".")[0] for name, change in moved.items() if change} == {"layer3"}
    rate = json.loads((run / "settings.json").read_text())["finetune"]["learning_rate"]
    assert max(moved.values()) == pytest.approx(rate / 10, rel=0.05)  # Adam's first step is the rate itself


def test_a_model_that_cannot_hear_the_band_says_so_first(small, models):
    edit(small / "modsed.toml", "n_mels = 24", "n_mels = 24\nsample_rate = 48000\nf_min = 9000")
    modsed("features")
    assert (
        "takes in nothing above 8000 Hz"
        in modsed("finetune", "--embeddings", models["whisper"], "--init", "random", status=1).err
    )
    assert not list(small.glob("work/features/whisper-*"))


def test_folders_that_are_no_safe_model_get_one_message(small, models):
    def error_for(name):
        (line,) = modsed("finetune", "--embeddings", name, "--init", "random", status=1).err.strip().splitlines()
        return line

    folder = shutil.copytree(models["whisper"], small / "mine")
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert "Cannot load the model" in error_for("mine")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "has no model.safetensors" in error_for("mine")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    assert "is a bert model" in error_for("mine")
    assert "no readable config.json" in error_for("strong")
    assert "no such folder" in error_for("../a/b/typo")


@pytest.mark.parametrize(("status", "message"), [(404, "no public model"), (403, "gated"), (None, "cannot be reached")])
def test_the_hubs_refusals_get_one_message(status, message, tmp_path, monkeypatch):
    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        if status:
            Thread(target=server.serve_forever, daemon=True).start()
        else:
            server.socket.close()
        with pytest.raises(modsed_cli.ModsedError, match=message):
            sources.find("nobody/nothing")
        if status:
            server.shutdown()
