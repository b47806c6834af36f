"""A recording is heard whole, or it is an error."""

import av
import numpy as np
import pytest
from helpers import RATE, tones, write_wave
from hypothesis import given
from hypothesis import strategies as st

from modsed_cli.data.audio import BadAudio, Sound, find_audio


def encode(path, wave, rate, video=False, delay=0):
    with av.open(str(path), "w") as container:
        track = container.add_stream("aac", rate, layout="stereo")
        if video:
            picture = container.add_stream("mpeg4", 2, width=32, height=32)
            for _ in range(8):
                container.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            container.mux(picture.encode())
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(wave.T), "fltp", "stereo")
        frame.sample_rate, frame.pts = rate, round(delay * rate)
        container.mux([*track.encode(frame), *track.encode()])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.m4a", "a.mp4", "late: é.mkv"])
def test_every_format_gives_the_mean_of_the_channels_on_time(tmp_path, name):
    left = tones([(11.5, 12.5, "hum")], 14, 44100)
    stereo, delay = np.column_stack([left, 0 * left]), 0.5 * name.startswith("late")
    if name[-3:] in ("m4a", "mp4", "mkv"):
        encode(tmp_path / name, stereo, 44100, video=name[-3:] != "m4a", delay=delay)
    else:
        write_wave(tmp_path / name, stereo, 44100)
    wave = Sound(tmp_path / name).read(RATE)
    loud = np.flatnonzero(np.abs(wave) > 0.06) / RATE - delay
    np.testing.assert_allclose(loud[[0, -1]], [11.5, 12.5], atol=0.03)
    inside = wave[int((11.6 + delay) * RATE) : int((12.4 + delay) * RATE)]
    np.testing.assert_allclose(inside.reshape(-1, 160).std(1), 0.1 / np.sqrt(2), rtol=0.15)
    assert np.abs(Sound(tmp_path / name, channel=2).read(RATE)).max() < 0.02


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "mp3", "aiff", "m4a"])
def test_a_truncated_file_is_refused(tmp_path, ending):
    path, wave = tmp_path / f"cut.{ending}", tones([], 8)
    encode(path, np.column_stack([wave, wave]), RATE) if ending == "m4a" else write_wave(path, wave)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BadAudio, match="cut"):
        Sound(path).read(RATE)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
@pytest.mark.parametrize("seconds", [0.2, 8])
def test_an_ogg_file_is_whole_up_to_its_last_byte(tmp_path, subtype, seconds):
    path = write_wave(tmp_path / "a.ogg", tones([], seconds), subtype=subtype)
    assert Sound(path).measure().seconds == seconds
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(BadAudio):
        Sound(path).measure()


def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = write_wave(tmp_path / "piped.wav", tones([], 1))
    content = path.read_bytes()
    at = content.index(b"data") + 4
    path.write_bytes(content[:at] + b"\xff" * 4 + content[at + 4 :])
    assert len(Sound(path).read(RATE)) == RATE


def test_the_sample_rate_limit(tmp_path):
    with pytest.raises(BadAudio, match="limit"):
        Sound(write_wave(tmp_path / "fast.wav", np.zeros(100), 2_000_000)).read(RATE)


def test_finding_audio(tmp_path):
    for name in ("X.WAV", "._x.wav", "été à/a b.wav", ".hidden/a.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "été à" / "loop").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(tmp_path / "été à")
    (tmp_path / "itself.wav").symlink_to(tmp_path / "itself.wav")
    assert find_audio(tmp_path) == [tmp_path / "X.WAV", tmp_path / "été à" / "a b.wav"]


@given(st.sampled_from([8000, 11025, 22050, 32000, 44100, 96000]), st.integers(1, 30_000))
def test_steady_ends_resample_an_offset_without_a_click(rate, samples):
    sound = Sound(np.full(samples, 0.3), rate)
    steady = np.concatenate(list(sound.blocks(RATE, steady_ends=True)))
    assert abs(len(steady) - samples * RATE / rate) <= 0.5
    np.testing.assert_allclose(steady, 0.3, atol=1e-6)


def test_steady_ends_change_only_the_ends():
    sound = Sound(tones([(1, 13, "hum")], 14, 44100) + np.linspace(0.3, -0.2, 14 * 44100), 44100)
    plain, steady = sound.read(RATE), np.concatenate(list(sound.blocks(RATE, steady_ends=True)))
    np.testing.assert_allclose(steady[200:-200], plain[200:-200], atol=1e-5)
    np.testing.assert_allclose(steady[[0, -1]], [0.3, -0.2], atol=0.03)
    assert abs(plain[0] - 0.3) > 0.05
