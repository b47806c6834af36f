"""Figures that count events, on cases worked out by hand, and scoring of partly labelled recordings."""

import numpy as np
import pytest
from helpers import scored
from rich.console import Console

from modsed_cli.analysis.mistakes import worst
from modsed_cli.analysis.score_folder import events_above_threshold
from modsed_cli.analysis.scoring import write_score_files
from modsed_cli.annotations.events import Annotation, Event
from modsed_cli.cli import tables
from modsed_cli.metrics.evaluation import evaluate
from modsed_cli.metrics.scored import Comparison, ScoredRecording
from modsed_cli.reporting import findings
from modsed_cli.reporting.score_figures import confusion_table


def compared(truth, found, classes="abc", seconds=30, **spans):
    events, scores = [Event(*event) for event in truth], np.zeros((seconds, len(classes)))
    return Comparison(
        scored("x.wav", np.arange(seconds + 1.0), scores, events, **spans), [Event(*each) for each in found]
    )


@pytest.fixture
def mixed():
    """Three touching repeats found as one, an event in two pieces, a confusion, a miss and a false alarm."""
    truth = [(0, 1, "a"), (1, 2.1, "a"), (2.1, 3, "a"), (5, 9, "b"), (10, 11, "b"), (12, 13, "a"), (20, 21, "b")]
    found = [(0, 3, "a"), (5.1, 7, "b"), (7.5, 9, "b", 0.6), (10, 11, "c", 0.9), (20.02, 21.3, "b"), (25, 26, "c", 0.7)]
    return compared(truth, found)


def test_every_kind_of_mistake_is_counted(mixed):
    metrics = evaluate([mixed], "abc")
    expected = {
        "true_events": 7,
        "detected_events": 6,
        "event_precision_micro": 3 / 6,
        "event_recall_micro": 3 / 7,
        "event_f1_micro": 6 / 13,
        "event_precision_macro": (1 + 2 / 3) / 2,
        "event_recall_macro": (1 / 4 + 2 / 3) / 2,
        "event_f1_macro": (2 / 5 + 2 / 3) / 2,
        "event_f1_macro_common": None,
        "fused_events": 3,
        "split_events": 1,
        "onset_error_ms": 100,
        "offset_error_ms": 900,
        "sequence_error": 4 / 7,  # aaabbab against abbcbc
    }
    assert {key: metrics.overall[key] for key in expected} == pytest.approx(expected)
    assert metrics.confusions == {("b", "c"): 1}
    assert [len(clip.events) for clip in metrics.evidence.clips] == [5]  # DCASE's metrics join the repeats
    table = np.delete(np.delete(confusion_table(metrics)[1], -2, 0), -2, 1)
    assert table.tolist() == [[1, 0, 0, 3], [0, 2, 1, 0], [0, 0, 0, 0], [0, 1, 1, 0]]


def test_false_alarms_an_hour_count_only_labelled_time_and_are_not_trusted_in_little_of_it():
    metrics = evaluate([compared([(1, 2, "a")], [(3, 4, "a"), (5, 6, "b"), (25, 26, "a")], labelled=[(0, 20)])], "abc")
    assert metrics.overall["false_alarms_per_hour"] == pytest.approx(2 * 180)
    assert metrics.classes["a"]["false_alarms_per_hour"] == pytest.approx(180)
    assert any("Only 19 s of the scored audio" in caveat for caveat in findings.caveats(metrics, 5))


def test_the_worst_mistakes_are_unmatched_events_with_their_causes(mixed):
    misses, alarms = worst([mixed], "abc", 9)
    assert sorted((each.event.onset, each.cause) for each in misses) == [
        (0, "fused with a neighbour"),
        (2.1, "fused with a neighbour"),
        (10, "detected as c"),
        (12, ""),
    ]
    assert [(each.event.onset, each.cause) for each in alarms] == [(10, "labelled as b"), (7.5, ""), (25, "")]


def test_overlapping_events_that_are_each_found_are_neither_fused_nor_split():
    events = [(0, 4, "a"), (1, 2, "a"), (29.5, 33, "b")]
    overall = evaluate([compared(events, events[:2])], "abc").overall
    assert [overall[f"{kind}_events"] for kind in ("true", "matched", "fused", "split")] == [3, 2, 0, 0]


def test_only_known_time_counts():
    truth = [(1, 2, "a"), (5, 6, "a")]
    found = [(1, 2, "a"), (3, 3.5, "a"), (5, 6, "b"), (9.5, 12, "a"), (20, 21, "b")]
    recording = compared(truth, found, labelled=[(0, 10)], ignored=[(4, 7)])
    assert [event[:2] for event in recording.truth + recording.found] == [(1, 2), (1, 2), (3, 3.5)]
    assert [clip.seconds for clip in recording.parts] == [4, 3]


def test_many_classes_are_shortened_and_named():
    classes = [f"c{number}" for number in range(89)]
    truth = [(at * 20 + n, at * 20 + n + 0.5, label) for at, label in enumerate(classes) for n in range(1 + at // 8)]
    metrics = evaluate([compared(truth, truth[3:], classes, seconds=1800)], classes)
    short, whole = (findings.class_rows(metrics, "events", shortened) for shortened in (True, False))
    assert (len(short), len(whole), short[1][0], short[-2][0]) == (23, 91, "c88", "69 others")
    assert sum(int(row[3]) for row in short[1:-1]) == int(short[-1][3]) == len(truth)
    never, few = findings.class_notes(metrics, 5)
    assert never.endswith("(3 of 89 classes): c0, c1, c2.") and "72 of 89" in few
    assert findings.caveats(metrics, 5) == []


@pytest.mark.filterwarnings("ignore")
def test_sed_scores_eval_gives_our_figures_from_the_files_that_we_write(tmp_path):
    """With subfolders, names that repeat, unknown time, and labels that touch or nearly do."""
    from sed_scores_eval import collar_based, intersection_based, segment_based

    random, recordings, edges = np.random.default_rng(0), [], np.arange(3001) * 0.064
    for name in ("north/a.wav", "south/a.wav", "south/a.mp3", "south_a.wav", "b.1.wav"):
        onsets = np.arange(1, 180, 9) + random.uniform(0, 1, 20)
        events = [Event(at, at + 2, "ab"[number % 2]) for number, at in enumerate(onsets)]
        events += [Event(e.offset + random.choice([0, 2e-4]), e.offset + 1, e.label) for e in events[::3]]
        scores = random.random((150, 2)).repeat(20, 0) * 0.52
        for event in events:
            scores[int(event.onset / 0.064) : int(event.offset / 0.064), "ab".index(event.label)] += random.random() / 2
        annotation = Annotation(name, "", events, labelled=[(3.3, 150.01)], ignored=[(20.5, 29.7)])
        clip = ScoredRecording(name, edges[-1], edges, scores.astype(np.float32), annotation)
        recordings.append(Comparison(clip, events_above_threshold(clip, ["a", "b"])))
    metrics = evaluate(recordings, "ab")
    write_score_files(tmp_path, metrics.evidence.clips, "ab")
    scores, truth, seconds = (tmp_path / name for name in ("scores", "ground_truth.tsv", "durations.tsv"))
    collars = {"onset_collar": 0.2, "offset_collar": 0.2, "offset_collar_rate": 0.2}
    expected = {
        "psds1": intersection_based.psds(scores, truth, seconds, dtc_threshold=0.7, gtc_threshold=0.7, alpha_st=1)[0],
        "collar_f1_micro": collar_based.fscore(scores, truth, 0.5, **collars)[0]["micro_average"],
        "segment_f1_micro": segment_based.fscore(scores, truth, seconds, 0.5, segment_length=1)[0]["micro_average"],
    }
    assert min(expected.values()) > 0.05 and len(list(scores.iterdir())) == metrics.clips > 10
    assert {key: metrics.overall[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["s5", "Electric_shaver_toothbrush"])
def test_a_narrow_terminal_breaks_no_number(name, monkeypatch, capsys):
    rows = findings.class_rows(evaluate([compared([(1, 2, name)], [(1.1, 2, name)], [name])], [name]), "events")
    monkeypatch.setattr(tables, "_console", lambda: Console(width=80))
    tables.show_figures(rows)
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(name)]
    assert [word for line in lines for word in line[1:]] == " ".join(rows[1][1:]).split() and len(lines) > 1
