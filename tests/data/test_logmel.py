"""Audio in, log-mels out, and the frame grid."""

import librosa
import numpy as np
import pytest
from helpers import RATE
from hypothesis import given
from hypothesis import strategies as st

from modsed_cli.audio.sound import Sound
from modsed_cli.config.grid import FrameGrid, mirrored
from modsed_cli.config.settings import Features, Sizes
from modsed_cli.core.spans import true_spans
from modsed_cli.data.logmel import LogMel
from modsed_cli.inference.windows import stitch

PAPER = FrameGrid(Features(), Sizes())
MAESTRO = Features(
    sample_rate=44100,
    window_length=17640,
    hop_length=8820,
    n_mels=64,
    f_min=50,
    f_max=14000,
    window="hann",
    mel_scale="slaney",
)


@pytest.mark.parametrize("features", [Features(), MAESTRO, Features(window_length=401, hop_length=160, n_mels=40)])
@pytest.mark.parametrize("seconds", [0.5, 27.3])
def test_log_mels_match_librosa(features, seconds):
    wave = np.random.default_rng(0).normal(0, 0.1, int(seconds * features.sample_rate)).astype(np.float32)
    mels = librosa.feature.melspectrogram(
        y=wave,
        sr=features.sample_rate,
        n_fft=features.window_length,
        hop_length=features.hop_length,
        window=np.hamming(features.window_length) if features.window == "hamming" else "hann",
        power=1,
        n_mels=features.n_mels,
        fmin=features.f_min,
        fmax=features.f_max,
        htk=features.mel_scale == "htk",
        norm=None,
    )
    ours = LogMel(features)(Sound(wave, features.sample_rate))
    assert len(ours) == 1 + len(wave) // features.hop_length
    np.testing.assert_allclose(
        ours[: mels.shape[1]], librosa.amplitude_to_db(mels, top_db=None).T.clip(-50, 80), atol=2e-3
    )


def test_the_papers_grid():
    assert (PAPER.rate, PAPER.clip_frames, PAPER.frames(626)) == (15.625, 156, 156)


@given(st.lists(st.floats(0.13, 1.5), min_size=2, max_size=6))
def test_labels_to_frames_and_back(lengths):
    events = np.cumsum(lengths)[: len(lengths) // 2 * 2].reshape(-1, 2)
    painted = PAPER.paint([(onset, offset, 1, 1) for onset, offset in events], 0, 2)
    assert not painted[:, 0].any()
    np.testing.assert_allclose(PAPER.edges(156, 10)[true_spans(painted[:, 1] > 0)], events, atol=0.0321)


@given(st.floats(0, 9), st.floats(0.001, 0.06), st.integers(0, 10**6))
def test_an_event_shorter_than_a_frame_keeps_one_wherever_its_clip_starts(onset, length, start):
    onset += start / PAPER.rate
    (frame,) = np.flatnonzero(PAPER.paint([(onset, onset + length, 0, 1)], start, 1))
    assert abs((start + frame + 0.5) / PAPER.rate - (onset + length / 2)) <= 0.0321


@given(st.integers(1, 10**9), st.sampled_from([1, 2, 4, 8]))
def test_frames_cover_a_recording(samples, pool):
    grid = FrameGrid(Features(), Sizes(time_pool=pool))
    last_frame = samples / RATE * grid.rate - (grid.frames(1 + samples // 256) - 1)
    assert 0 < last_frame < 2


@given(st.integers(1, 1000))
def test_stitched_windows_give_each_frame_once(frames):
    ramp = np.arange(frames, dtype=np.float32)[:, None]
    windows = [ramp[start : start + PAPER.clip_frames] for start in PAPER.window_starts(frames)]
    np.testing.assert_array_equal(np.concatenate(list(stitch(PAPER, windows))), ramp)


def test_windows_that_disagree_are_cross_faded():
    grid = FrameGrid(Features(hop_length=200), Sizes(clip_seconds=1))  # 20 frames, of which 4 overlap
    windows = [np.full((20, 1), 0.0), np.full((20, 1), 8.0), np.full((7, 1), 4.0)]
    expected = [*[0] * 16, 1, 3, 5, 7, *[8] * 12, 7.5, 6.5, 5.5, 4.5, 4, 4, 4]
    assert np.concatenate(list(stitch(grid, windows))).ravel().tolist() == expected


@given(st.integers(1, 30))
def test_mirroring_is_symmetric_padding(length):
    np.testing.assert_array_equal(
        mirrored(np.arange(70), length), np.pad(np.arange(length), (0, 70 - length), "symmetric")
    )
