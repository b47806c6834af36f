"""Boxes, and the tuning of each class."""

import numpy as np
import pytest
from helpers import scored, tuned_for

from modsed_cli.annotations.events import Event
from modsed_cli.config.decoding import Decoding, Tally, consensus
from modsed_cli.postprocess.boxes import box_scores


def test_boxes_part_extent_from_confidence():
    scores = np.array([0.6] * 5 + [0] * 8 + [0.9, 0.9, 0.9, 0.9, 0.8, 0.9, 0.9, 0.9] + [0] * 8 + [0.2] * 4, np.float32)
    expected = [0.6] * 5 + [0] * 8 + [0.8875] * 8 + [0] * 8 + [0.2] * 4
    np.testing.assert_allclose(box_scores(scores, 2, 0.15, 0.0), expected, atol=1e-6)
    np.testing.assert_allclose(box_scores(scores, 2, 0.0, 1.5), expected, atol=1e-6)


@pytest.mark.parametrize("frames", [1, 2, 3, 40])
def test_boxes_of_any_scores_are_means_of_them(frames):
    for seed in range(50):
        scores = np.random.default_rng(seed).random(frames).round(1).astype(np.float32)
        boxes = box_scores(scores, 1 + seed % 6, 0.2, 0.0)
        assert boxes.any() == scores.any()
        assert boxes.sum() == pytest.approx(scores[boxes > 0].sum(), abs=1e-4)


def test_tuning_finds_each_classs_threshold_and_smoothing():
    edges, scores = np.arange(201) * 0.1, np.full((200, 2), 0.02, np.float32)
    scores[20:22, 0] = 0.9  # a short event, which a wide median erases
    scores[100:180, 1] = 0.28  # a faint one, with dropouts
    scores[110:170:20, 1] = 0
    clip = scored("", edges, scores, [Event(2, 2.2, "short"), Event(10, 18, "faint")])
    short, faint = tuned_for(clip, ["short", "faint"]).classes
    assert short.median_frames <= 3 and short.median_threshold == 0.5
    assert faint.median_threshold < 0.3 and faint.box_threshold < 0.3


def test_the_frames_head_tallies_its_detections():
    scores = np.zeros((200, 1), np.float32)
    scores[20:60], scores[120:160] = 0.82, 0.42  # an event, and a false alarm
    clip = scored("", np.arange(201) / 10, scores, [Event(2, 6, "a")])
    tuned = tuned_for(clip, ["a"])
    expected = Tally(right=[1] * 16 + [0] * 3, detected=[2] * 8 + [1] * 8 + [0] * 3)
    assert Decoding.model_validate_json(tuned.model_dump_json()).classes[0].tallies == dict.fromkeys(
        ("tuned", "boxes"), expected
    )
    assert consensus([tuned, tuned]).classes[0].tallies["boxes"].detected[0] == 4
