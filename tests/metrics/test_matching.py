"""Pairing events, and cutting clips to their labelled time."""

import numpy as np
import pytest

from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.core.spans import overlap
from modsed_cli.metrics.matching import match, within_known
from modsed_cli.metrics.scored import ScoredRecording


def random_events(random, count=60):
    onsets = random.uniform(0, 30, count)
    return [Event(onset, onset + random.exponential(1), "ab"[random.integers(2)]) for onset in onsets]


@pytest.mark.parametrize("same_class", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_matches_are_those_of_a_full_table_of_overlaps(seed, same_class):
    random = np.random.default_rng(seed)
    truth, found = random_events(random), random_events(random)
    table = np.zeros((len(truth), len(found)))
    for row, column in np.ndindex(table.shape):
        one, other = truth[row], found[column]
        if one.label == other.label or not same_class:
            shared = overlap(one[:2], [other[:2]])
            table[row, column] = shared / (one.offset - one.onset + other.offset - other.onset - shared)
    expected = []
    while table.max() > 0.3:
        expected.append(np.unravel_index(table.argmax(), table.shape))
        table[expected[-1][0]] = table[:, expected[-1][1]] = 0
    assert expected and match(truth, found, same_class) == sorted(expected)


def test_detections_count_where_most_of_them_is_known():
    found, known = random_events(np.random.default_rng(0), 300), [(2, 5), (5.2, 6), (20, 28)]
    expected = [event for event in found if overlap(event[:2], known) >= (event.offset - event.onset) / 2]
    assert within_known(found, known) == expected and 0 < len(expected) < len(found)
    assert within_known(found, []) == within_known([], known) == []


def test_a_clip_is_cut_to_its_known_stretches():
    events = [Event(1, 3, "a"), Event(4, 5, "a"), Event(7, 11, "a")]

    def scored(**marks):
        annotation = Annotation("x", "", events, **marks)
        return ScoredRecording("site/x.wav", 10, np.arange(11.0), np.arange(10.0)[:, None], annotation)

    whole = scored()
    assert whole.labelled_parts()[0] is whole and scored(ignored=[(0, 10)]).labelled_parts() == []
    first, second = scored(ignored=[(0, 0.5), (2.25, 6)]).labelled_parts()
    assert (first.name, first.seconds, first.events) == ("site/x_500-2250ms.wav", 1.75, [Event(0.5, 1.75, "a")])
    assert (first.edges.tolist(), first.scores[:, 0].tolist()) == ([0, 0.5, 1.5, 1.75], [0, 1, 2])
    assert (second.scores[:, 0].tolist(), second.events) == ([6, 7, 8, 9], [Event(1, 5, "a")])
