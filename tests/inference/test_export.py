"""The ONNX export."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from helpers import AWKWARD, RATE, assert_same_events, modsed, random_events, tones
from onnx_reader import read_events

import modsed_cli
from modsed_cli.config.settings import Postprocess
from modsed_cli.models.checkpoints import DetectorCheckpoint


@pytest.mark.parametrize(
    "flags", [None, "--init random --fc 1 --strf --pcen --dynamic-conv --set features.window_length=800"]
)
def test_onnx_matches_torch_at_any_length(project, flags):
    if flags:
        modsed("features", *flags.split()[-2:])
        modsed("finetune", *flags.split())
    session, run = onnxruntime.InferenceSession(modsed("export").out.strip()), modsed_cli.load()
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [AWKWARD, "hum"]
    for seconds in (0.01, 0.2, 2, 2.05, 3.61, 17.3):
        wave = tones([(0.1, 1, "hum"), (1.5, 9, AWKWARD)], seconds)
        np.testing.assert_allclose(session.run(None, {"waveform": wave})[0], run.scores(wave, RATE).values, atol=1e-4)


@pytest.mark.parametrize("method", ["tuned", "boxes"])
def test_an_exports_metadata_gives_detects_events(project, method):
    path = project / "work/runs/good/model.safetensors"
    saved = DetectorCheckpoint.load(path)
    decoding = saved.header.decoding.model_copy(update={"postprocess": Postprocess(method=method)})
    replace(saved, header=saved.header.model_copy(update={"decoding": decoding})).save(path)
    wave = tones(random_events(np.random.default_rng(0), 30), 30)
    found = read_events(onnxruntime.InferenceSession(modsed("export").out.strip()), {"waveform": wave})
    assert len(found) > 15
    assert_same_events(found, modsed_cli.load().detect(wave, RATE), 1e-6)
