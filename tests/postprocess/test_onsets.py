"""Decoding by onsets, on cases worked out on paper."""

import numpy as np
from helpers import scored, tuned_for
from hypothesis import given
from hypothesis import strategies as st

from modsed_cli.annotations.events import Event
from modsed_cli.config.architecture import Architecture
from modsed_cli.config.decoding import untuned
from modsed_cli.config.settings import Features, Postprocess, Sizes
from modsed_cli.models.heads.events import EventsHead
from modsed_cli.postprocess import onset_decoder

DESIGN = Architecture(
    features=Features(sample_rate=1000, window_length=16, hop_length=10),
    sizes=Sizes(time_pool=1, clip_seconds=1),
    classes=("a", "b", "c"),
)
DECODING = untuned([[10]] * 3, Postprocess(method="events"))


def find_events(blocks, decoding):
    """Events of any confidence, in frames."""
    decoder = onset_decoder.OnsetDecoder(decoding, [0] * len(decoding.classes))
    return sorted([event for block in blocks for event in decoder.push(block)] + decoder.finish())


def decoded(outputs):
    found = [event for event in find_events([outputs], DECODING) if event.confidence > 0.35]
    return [(round(start, 1), round(stop, 1), column) for start, stop, column, _ in found]


def perfect(*events):
    return EventsHead.targets(DESIGN.grid, np.array([(*event, 1) for event in events], float), 0, 3)


def test_perfect_outputs_give_their_events_to_a_part_of_a_frame():
    assert decoded(perfect((0.103, 0.257, 0), (0.4, 0.52, 2))) == [(10.3, 25.7, 0), (40, 52, 2)]


def test_touching_repeats_are_counted():
    found = decoded(perfect((0.1, 0.2, 1), (0.2, 0.3, 1), (0.301, 0.4, 1)))
    np.testing.assert_allclose(found, [(10, 20, 1), (20, 30, 1), (30, 40, 1)], atol=1)


def test_an_onset_does_not_cut_the_sound_under_it():
    assert decoded(perfect((0.05, 0.95, 0), (0.4, 0.5, 1))) == [(5, 95, 0), (40, 50, 1)]


def test_one_sound_gets_one_label_and_two_sounds_two():
    outputs = np.zeros((100, 6), np.float32)
    outputs[10:30, :2] = 0.55, 0.45
    outputs[50:70, :2] = 0.9, 0.8
    assert decoded(outputs) == [(10, 30, 0), (50, 70, 0), (50, 70, 1)]


@given(st.integers(0, 999), st.lists(st.integers(0, 200), max_size=8))
def test_blocks_of_any_size_give_the_same_events(seed, cuts):
    outputs = np.random.default_rng(seed).random((40, 6), np.float32).repeat(5, 0) ** 3
    whole = find_events([outputs], DECODING)
    assert whole and find_events(np.split(outputs, sorted(cuts)), DECODING) == whole


def test_tuning_puts_the_threshold_between_hits_and_false_alarms():
    outputs, events = np.zeros((4000, 6), np.float32), []
    for start in range(0, 4000, 40):
        outputs[start : start + 10, 0], outputs[start + 20 : start + 30, 0] = 0.9, 0.52
        events.append(Event(start / 100, start / 100 + 0.1, "a"))

    def tuned_on(events, **marks):
        return tuned_for(
            scored("", np.arange(4001) / 100, outputs, events, **marks), DESIGN.classes, ["events"], DECODING
        )

    assert 0.52 < tuned_on(events).classes[0].event_threshold < 0.9
    tuned = tuned_on(events[:5], labelled=[(0, 2)])
    assert tuned.with_all(tallies={}) == DECODING
    tally = tuned.classes[0].tallies["events"]  # thresholds 0.5 and 0.55 lie on either side of the false alarms
    assert (tally.right[9:11], tally.detected[9:11]) == ((5, 5), (10, 5))


@given(st.integers(0, 999), st.floats(0.1, 0.9), st.integers(0, 200))
def test_a_threshold_only_leaves_out_the_events_under_it(seed, threshold, cut):
    outputs = np.random.default_rng(seed).random((40, 6), np.float32).repeat(5, 0) ** 3
    decoder = onset_decoder.OnsetDecoder(DECODING, [threshold, 0.9, threshold])
    found = sorted(decoder.push(outputs[:cut]) + decoder.push(outputs[cut:]) + decoder.finish())
    every = find_events([outputs], DECODING)
    assert found == [event for event in every if event.confidence > (0.9 if event.column == 1 else threshold)]
