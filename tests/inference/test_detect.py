"""Detection, from the command, from Python and through ONNX."""

import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import AWKWARD, RATE, append, assert_same_events, modsed, tones, unmarked, write_wave

import modsed_cli
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.score_files import read_score_file
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import untuned
from modsed_cli.config.settings import Features, Postprocess, Sizes
from modsed_cli.models.checkpoints import DetectorCheckpoint, DetectorHeader
from modsed_cli.models.detector import Detector

FRAME = 0.064


def test_a_long_recording_has_no_drift_no_seams_and_its_last_second(run, tmp_path):
    events = [(1 + 3.7 * k, 2.3 + 3.7 * k, "hum") for k in range(40)] + [(150, 157, AWKWARD), (159.3, 160, "hum")]
    found = run.detect(write_wave(tmp_path / "long.flac", tones(events, 160, 22050), 22050))
    assert_same_events(found, events, 2.5 * FRAME)
    assert found[-1].offset == 160 and all(0.3 < event.confidence <= 1 for event in found)


@pytest.mark.parametrize(
    ("rate", "subtype", "channels"), [(44100, "PCM_16", 2), (96000, "FLOAT", 1), (16000, "FLOAT", 2)]
)
def test_one_sound_in_any_form_gives_the_same_events(run, tmp_path, rate, subtype, channels):
    events = [(0.5, 1.6, "hum"), (2.5, 3.4, AWKWARD)]
    reference = run.detect(write_wave(tmp_path / "plain.wav", tones(events, 4)))
    wave = np.tile(tones(events, 4, rate)[:, None], channels)
    assert len(reference) == 2
    assert_same_events(run.detect(write_wave(tmp_path / "other.wav", wave, rate, subtype)), reference, FRAME + 1e-6)
    assert_same_events(run.detect(wave, rate), reference, FRAME + 1e-6)


def test_very_short_and_silent_recordings(run):
    assert_same_events(run.detect(tones([(0, 0.2, "hum")], 0.2), RATE), [(0, 0.2, "hum")], 1e-9)
    assert run.scores(np.zeros(1), RATE).values.shape == (1, 2)
    assert np.isfinite(run.scores(np.zeros(5 * RATE), RATE).values).all()


def test_channels_and_thresholds(run):
    stereo = np.column_stack([tones([(1, 2, "hum")], 3), tones([(1, 2, AWKWARD)], 3)])
    assert [[e.label for e in run.detect(stereo, RATE, channel=channel)] for channel in (1, 2)] == [["hum"], [AWKWARD]]
    assert run.detect(stereo, RATE, threshold=1) == []


def test_opposite_phases_give_the_events_of_one_channel_and_raven_names_it(project, run):
    left = tones([(1, 2, "hum")], 3)
    stereo = np.column_stack([left, -left])
    assert run.detect(stereo, RATE) == run.detect(left, RATE) != []
    command = ["detect", write_wave(project / "stereo.wav", stereo), "--format", "raven"]
    for flags, channel in (([], "1"), (["--channel", 2], "2")):
        assert [row.split("\t")[2] for row in modsed(*command, *flags).out.splitlines()] == ["Channel", channel]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((np.zeros(9),), "sample rate"), ((np.zeros((2, 900)), RATE), "shape"), ((np.zeros(9, np.int16), RATE), "floats")],
)
def test_arrays_that_would_be_misheard_are_refused(run, arguments, message):
    with pytest.raises(modsed_cli.ModsedError, match=message):
        run.detect(*arguments)


def test_memory_does_not_follow_the_recordings_length(run, tmp_path):
    peaks = []
    for minutes in (5, 30):
        path = write_wave(tmp_path / "long.wav", np.tile(tones([], 60), minutes))
        tracemalloc.start()
        run.detect(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2e6  # 25 more minutes are 96 MB of samples, and 4.5 MB of log-mels


def test_the_checkpoint_alone_is_enough(trained, here, run):
    shutil.copy(trained / "work" / "runs" / "good" / "model.safetensors", "detector")
    write_wave(here / "[bold]é x.WAV", tones([(1, 2, AWKWARD)], 3))
    (event,) = run.detect("[bold]é x.WAV")
    row = f"[bold]é x.WAV\t{event.onset:.3f}\t{event.offset:.3f}\t{AWKWARD}\n"
    found = unmarked(modsed("detect", "[bold]é x.WAV", "--run", "detector").out)
    assert found == "filename\tonset\toffset\tevent_label\n" + row


@pytest.mark.parametrize("kind", ["tsv", "csv", "json", "audacity", "raven"])
def test_detections_start_a_new_project(project, run, kind):
    shutil.copytree("test", "field/site")
    modsed("detect", "field", "--format", kind, "--out", "field")
    modsed("init", "--from", "field", "--project", "again", "--model-labels")
    modsed("features", "--project", "again")
    annotations = pair(
        [project / "field"], [f"site/test_{number}.wav" for number in range(12)], model_labels=True
    ).annotations
    assert len(annotations) == 12
    for name, annotation in annotations.items():
        assert_same_events(annotation.events, run.detect(f"field/{name}"), 1e-3)


def test_corrected_labels_are_never_overwritten(project):
    command = ["detect", "test", "--format", "audacity", "--out", "found"]
    modsed(*command)
    append(project / "found" / "test_3.txt", "0\t1\tmine\n")
    assert "test_3.txt is kept" in modsed(*command, "--threshold", 1, status=1).err
    assert [path.name for path in (project / "found").glob("*.txt") if path.read_text().strip()] == ["test_3.txt"]
    modsed(*command, "--force")
    assert "mine" not in (project / "found" / "test_3.txt").read_text()
    assert "--out FOLDER" in modsed(*command[:4], status=2).err


def test_namesakes_and_bad_files_in_folders(project):
    for site in ("north", "south"):
        write_wave(project / site / "a.wav", tones([], 1))
    (project / "north" / "bad.wav").write_bytes(b"RIFF")
    result = modsed("detect", "north", "south", "gone.wav", "--format", "json", status=1)
    assert [recording["file"] for recording in result.json["recordings"]] == ["north/a.wav", "south/a.wav"]
    assert "bad.wav" in result.err and "gone.wav" in result.err


def test_frame_scores_and_plots(project, run):
    shutil.copy("test/test_0.wav", "$x^$.wav")
    modsed("detect", "$x^$.wav", "--scores", "frames", "--raw-scores", "--plot")
    np.testing.assert_allclose(
        read_score_file(project / "frames" / "$x^$.tsv").scores, run.scores("$x^$.wav").values, atol=1e-7
    )
    assert (project / "plots" / "$x^$.png").read_bytes().startswith(b"\x89PNG")


def test_the_default_detector_starts_without_the_slowest_libraries(tmp_path):
    """Together they would take longer to import than torch itself."""
    architecture = Architecture(
        features=Features(level="relative"), sizes=Sizes(), classes=("a",), model="pyramid", head="events", encoders=0
    )
    header = DetectorHeader(
        job="", data="", architecture=architecture, decoding=untuned([[]], Postprocess(method="events"))
    )
    DetectorCheckpoint(header, Detector(architecture), set()).save(tmp_path / "model.safetensors")
    write_wave(tmp_path / "clip.wav", tones([], 1))
    code = """
import sys
from modsed_cli.cli import main
try:
    main(["detect", "clip.wav", "--run", "model.safetensors"])
except SystemExit as ended:
    assert ended.code == 0
slow = {"torch._dynamo", "sympy", "numba", "scipy.signal", "scipy.stats", "pandas", "matplotlib"}
assert not slow & sys.modules.keys(), slow & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
