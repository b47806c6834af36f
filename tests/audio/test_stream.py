"""Sound from a pipe."""

import io

import av
import numpy as np
import pytest
import soundfile
from helpers import RATE, random_events, tones

from modsed_cli.audio.pipe import Pipe
from modsed_cli.audio.stream import Stream

WAVE = tones(random_events(np.random.default_rng(0), 12), 12)


def encoded(wave, rate=RATE, kind="WAV", length=None):
    soundfile.write(file := io.BytesIO(), wave, rate, format=kind)
    content = file.getvalue()
    return content if length is None else content[:40] + length.to_bytes(4, "little") + content[44:]


def heard(content):
    stream = Stream(Pipe(io.BytesIO(content)))
    samples = stream.sounds([None], 1)[0].read(RATE)
    stream.require_whole()
    return samples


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
