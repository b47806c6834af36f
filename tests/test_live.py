"""Live sound: a stream gives the file's events, each once it is final."""

import io
import json
import math
import signal
import subprocess
import sys
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from helpers import COMMAND, FIXTURES, RATE, modsed, random_events, tones, write_wave
from hypothesis import given
from hypothesis import strategies as st
from onnx_reader import boxes, stretches
from scipy.ndimage import median_filter

import modsed_cli
from modsed_cli.annotations.events import Event
from modsed_cli.audio.blocks import Block
from modsed_cli.audio.pipe import Pipe
from modsed_cli.audio.sound import Sound
from modsed_cli.audio.stream import Stream
from modsed_cli.config.decoding import untuned
from modsed_cli.config.settings import Postprocess
from modsed_cli.inference.selection import EventMerger, Selection
from modsed_cli.postprocess import post_processor

RUN = FIXTURES / "format-1" / "work" / "runs" / "finished"
WAVE = tones(random_events(np.random.default_rng(0), 12), 12)
DECODING = untuned([[8]] * 3, Postprocess())


@pytest.fixture(scope="module")
def run():
    return modsed_cli.load(RUN, plain=True)


@pytest.fixture(scope="module")
def threshold(run):
    """One that this barely trained run crosses often."""
    return round(float(np.median(run.scores(WAVE, RATE).values[:, 0])), 5)


def encoded(wave, rate=RATE, kind="WAV", length=None):
    soundfile.write(file := io.BytesIO(), wave, rate, format=kind)
    content = file.getvalue()
    return content if length is None else content[:40] + length.to_bytes(4, "little") + content[44:]


def heard(content):
    stream = Stream(Pipe(io.BytesIO(content)))
    samples = stream.sounds([None], 1)[0].read(RATE)
    stream.require_whole()
    return samples


def piped(monkeypatch, content, *flags, status=0):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    return modsed("detect", "-", "--run", RUN, "--plain", *flags, status=status)


def decoder(method, limit=0.3, decoding=DECODING):
    return post_processor(method).decoder(decoding, [limit] * 3)


@given(st.integers(0, 999), st.sampled_from(["tuned", "boxes", "events"]), st.integers(1, 9))
def test_frame_by_frame_gives_the_events_of_the_whole(seed, method, width):
    random = np.random.default_rng(seed)
    outputs = random.random((25, 6), np.float32).repeat(random.integers(1, 6, 25), 0) ** random.integers(1, 5)
    decoding = DECODING.with_all(median_frames=width, step_frames=width)
    live, found, promised = decoder(method, decoding=decoding), [], [-math.inf] * 3
    for frame in [*outputs[:, None], None]:
        new = live.finish() if frame is None else live.push(frame)
        assert all(event.start >= promised[event.column] for event in new)
        found, promised = found + new, [live.open_from(column) for column in range(3)]
    assert sorted(found) == decoder(method, decoding=decoding).all([outputs])
    spans = [event[:2] for event in found if event.column == 0]
    if method == "tuned":
        assert spans == stretches(median_filter(outputs[:, 0], width) > 0.3)
    elif method == "boxes":
        assert spans == [(start, stop) for start, stop, mean in boxes(outputs[:, 0], width, 0, 3) if mean > 0.3]


@pytest.mark.parametrize(("method", "frames"), [("median", 4), ("tuned", 4), ("boxes", 5), ("events", 1)])
@pytest.mark.parametrize("under", [0, 0.1, 0.95])
def test_an_event_does_not_wait_for_the_next_or_for_a_sound_under_it(method, frames, under):
    outputs, live = np.zeros((20 + frames, 6), np.float32), decoder(method)
    outputs[10:20, 0], outputs[:, 1] = 0.9, under
    assert [event[:3] for event in live.push(outputs)] == [(10, 20, 0)]


def test_repeats_that_touch_are_given_one_by_one():
    outputs = np.zeros((32, 6), np.float32)
    outputs[:, 0], outputs[::10, 3] = 0.9, 1
    assert [event[:2] for event in decoder("events").push(outputs)] == [(0, 10), (10, 20), (20, 30)]


@pytest.mark.parametrize("method", ["tuned", "boxes", "events"])
def test_decoding_holds_no_more_as_time_passes(method):
    outputs, live, sizes = np.zeros((500, 6), np.float32), decoder(method), []
    outputs[100:200, 0], outputs[:, 1], outputs[::250, 4] = 0.9, 0.8, 1
    live.push(outputs)
    tracemalloc.start()
    for _ in range(2):
        assert all(live.push(outputs) for _ in range(100))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000  # the frames between are 1.2 MB


def test_scores_lag_by_at_most_one_window(run):
    sound, given = Sound(WAVE, RATE), [0]

    def trickle():
        for given[0] in range(160, len(WAVE) + 1, 160):
            yield Block(WAVE[given[0] - 160 : given[0], None], RATE)

    sound.live, sound._read, frames = True, trickle, 0
    for block in run.score_blocks(sound):
        # The last mel frame reaches half of its own length further.
        assert given[0] / RATE - frames / run.grid.rate < run.grid.sizes.clip_seconds + 0.15
        frames += len(block)
    assert frames == len(run.scores(WAVE, RATE).values)


def test_merging_waits_only_as_long_as_the_gap():
    tidier = EventMerger(Selection([], merge_gap=1, min_duration=0.5))
    assert tidier.push([Event(0, 0.2, "a", 0.9), Event(0, 0.2, "b")], lambda _: 1.1) == []
    assert tidier.push([Event(1.2, 1.3, "a", 0.4)], lambda _: 2.2) == []
    assert tidier.push([], lambda _: 2.4) == [Event(0, 1.3, "a", 0.9)]


@pytest.mark.parametrize("length", [None, 0, 3200, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_is_heard_to_its_end_whatever_length_it_states(length):
    np.testing.assert_allclose(heard(encoded(WAVE, length=length)), WAVE, atol=1e-4)


def test_metadata_is_not_sound_and_a_second_wav_is():
    tagged = encoded(WAVE[:RATE]) + b"LIST" + (400).to_bytes(4, "little") + b"x" * 400
    np.testing.assert_allclose(heard(tagged * 2), np.tile(WAVE[:RATE], 2), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "codec"), [("flac", "flac"), ("mp3", "mp3"), ("ogg", "libopus"), ("mpegts", "aac"), ("matroska", "flac")]
)
def test_other_containers(kind, codec):
    with av.open(file := io.BytesIO(), "w", kind) as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(WAVE[None, : 3 * RATE], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    samples = heard(file.getvalue())
    assert len(samples) / RATE == pytest.approx(3, abs=0.15)
    assert np.square(samples).sum() == pytest.approx(np.square(WAVE[: 3 * RATE]).sum(), rel=0.2)


@pytest.mark.parametrize(
    "flags", ["--confidence", "--format raven", "--postprocess boxes", "--merge-gap 0.5 --format csv", "--channel each"]
)
@pytest.mark.parametrize("phase", [1, -1])
def test_a_stream_gives_the_files_rows(here, monkeypatch, run, flags, phase):
    content = encoded(np.column_stack([WAVE, phase * 0.8 * WAVE]), 22050, length=0xFFFFFFFF)
    (here / "stdin").write_bytes(content)
    flags = [*flags.split(), "--threshold", round(float(np.percentile(run.scores("stdin").values[:, 0], 15)), 5)]
    live, whole = piped(monkeypatch, content, *flags), modsed("detect", "stdin", "--run", RUN, "--plain", *flags)
    live, whole = (sorted(row.lstrip("0123456789") for row in each.out.splitlines()) for each in (live, whole))
    assert live == whole and any("<b>" in row for row in live)


def test_runs_with_two_front_ends_share_one_stream(tmp_path, threshold):
    both = modsed_cli.load(RUN, RUN, plain=True)
    header = both.members[1].header
    features = header.architecture.features.model_copy(update={"window_length": 1024})
    architecture = header.architecture.model_copy(update={"features": features})
    both.members[1].header = header.model_copy(update={"architecture": architecture})
    live = sorted(modsed_cli.detect_live(io.BytesIO(encoded(WAVE)), both, threshold=threshold))
    whole = both.detect(write_wave(tmp_path / "a.wav", WAVE), threshold=threshold)
    assert [event[:3] for event in live] == [event[:3] for event in whole] != []


def test_bad_streams(monkeypatch):
    assert "holds no audio" in piped(monkeypatch, b"", status=1).err
    assert "needs a header" in piped(monkeypatch, b"hello" * 999, status=1).err
    cut = piped(monkeypatch, encoded(WAVE)[: 44 + 6 * RATE], "--threshold", 0, "--format", "json", status=1)
    assert "ended before" in cut.err and {event["offset"] for event in cut.json["recordings"][0]["events"]} == {3}
    assert "8000 Hz lacks" in piped(monkeypatch, encoded(WAVE[:RATE], 8000)).err


def test_events_come_while_the_pipe_is_open_and_ctrl_c_closes_the_rest(run, threshold):
    first, second = run.classes
    flags = ["--threshold", f"{first}={threshold}", "--threshold", f"{second}=0", "--format", "json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "detect", "-", "--run", RUN, "--plain", *flags], **pipes) as command:
        command.stdin.write(encoded(WAVE, length=0xFFFFFFFF))
        command.stdin.flush()
        early = command.stdout.readline() + command.stdout.readline()
        command.send_signal(signal.SIGINT)
        events = json.loads(early + command.stdout.read())["recordings"][0]["events"]
        assert (command.wait(), command.stderr.read()) == (0, b"")
    assert b"onset" in early and events[0]["label"] == first
    assert [(event["onset"], event["offset"] > 8) for event in events if event["label"] == second] == [(0, True)]
