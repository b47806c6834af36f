"""Decoders give each event once it is final, whatever the blocks."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_reader import boxes, in_context, stretches
from scipy.ndimage import median_filter

from modsed_cli.config.decoding import untuned
from modsed_cli.config.settings import Postprocess
from modsed_cli.postprocess import post_processor

DECODING = untuned([[8]] * 3, Postprocess())


def decoder(method, limit=0.3, decoding=DECODING):
    return post_processor(method).decoder(decoding, [limit] * 3)


@given(st.integers(0, 999), st.sampled_from(["tuned", "boxes", "events"]), st.integers(1, 9))
def test_frame_by_frame_gives_the_events_of_the_whole(seed, method, width):
    random = np.random.default_rng(seed)
    outputs = random.random((25, 6), np.float32).repeat(random.integers(1, 6, 25), 0) ** random.integers(1, 5)
    decoding = DECODING.with_all(median_frames=width, step_frames=width, context_frames=width // 3 * 30)
    live, found, promised = decoder(method, decoding=decoding), [], [-math.inf] * 3
    for frame in [*outputs[:, None], None]:
        new = live.finish() if frame is None else live.push(frame)
        assert all(event.start >= promised[event.column] for event in new)
        found, promised = found + new, [live.open_from(column) for column in range(3)]
    whole = decoder(method, decoding=decoding)
    assert sorted(found) == sorted(whole.push(outputs) + whole.finish())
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


@pytest.mark.parametrize("reach", [3, 40, 500])
def test_context_gives_the_events_of_the_documented_scores(reach):
    outputs = np.random.default_rng(reach).random((40, 6), np.float32).repeat(5, 0) ** 3
    with_context, plain = decoder("events", decoding=DECODING.with_all(context_frames=reach)), decoder("events")
    reweighted = np.concatenate([in_context(outputs[:, :3], reach), outputs[:, 3:]], 1)
    expected = sorted(plain.push(reweighted) + plain.finish())
    np.testing.assert_allclose(sorted(with_context.push(outputs) + with_context.finish()), expected, atol=1e-4)


def test_an_unclear_call_takes_the_class_of_its_neighbours():
    outputs = np.zeros((100, 6), np.float32)
    outputs[10:20, 0] = outputs[70:80, 0] = 0.9
    outputs[40:50, :2] = 0.4, 0.5
    for reach, columns in ((0, [0, 1, 0]), (50, [0, 0, 0])):
        live = decoder("events", decoding=DECODING.with_all(context_frames=reach))
        assert [event.column for event in sorted(live.push(outputs) + live.finish())] == columns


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
