"""Metrics against sed_scores_eval, sed_eval and the published DESED figures."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, append, modsed, needs_shared, scored

from modsed_cli.annotations.events import Event, merged
from modsed_cli.core.spans import true_spans
from modsed_cli.metrics.evaluation import evaluate
from modsed_cli.metrics.scored import Comparison

CLASSES = ["a", "b", "c"]


def random_clips(seed, count=12, frames=400):
    """Scores that partly follow the events; even seeds round them, so that there are ties."""
    random, clips = np.random.default_rng(seed), []
    for number in range(count):
        edges = np.arange(frames + 1) * 0.25
        onsets = random.uniform(0, edges[-1] - 1, random.integers(0, 25)).round(2)
        events = merged(Event(on, on + round(random.uniform(0.3, 5), 2), str(random.choice(CLASSES))) for on in onsets)
        scores = random.random((frames // 4, 3)).repeat(4, 0) * 0.45 + random.random((frames, 3)) * 0.1
        for event in events:
            column = CLASSES.index(event.label) if random.random() < 0.85 else 0
            scores[int(event.onset * 4) : int(event.offset * 4), column] += random.uniform(0.1, 0.45)
        clips.append(scored(str(number), edges, scores if seed % 2 else scores.round(2), events))
    return clips


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_every_figure_matches_the_reference_tools(seed):
    import sed_eval
    from sed_scores_eval import collar_based, intersection_based, segment_based

    clips = random_clips(seed)
    columns = ["onset", "offset", *CLASSES]
    scores = {
        c.name: pd.DataFrame(np.column_stack([c.edges[:-1], c.edges[1:], c.scores]), columns=columns) for c in clips
    }
    truth, seconds = {c.name: [event[:3] for event in c.events] for c in clips}, {c.name: c.seconds for c in clips}
    psds1 = intersection_based.psds(scores, truth, seconds, dtc_threshold=0.7, gtc_threshold=0.7, alpha_st=1)
    psds2 = intersection_based.psds(
        scores, truth, seconds, dtc_threshold=0.1, gtc_threshold=0.1, cttc_threshold=0.3, alpha_ct=0.5, alpha_st=1
    )
    collar = collar_based.fscore(scores, truth, 0.5, onset_collar=0.2, offset_collar=0.2, offset_collar_rate=0.2)[0]
    intersection = intersection_based.fscore(scores, truth, 0.5, dtc_threshold=0.5, gtc_threshold=0.5)[0]
    segment = segment_based.fscore(scores, truth, seconds, 0.5, segment_length=1)[0]
    errors = sed_eval.sound_event.SegmentBasedMetrics(CLASSES, 1.0)
    for clip in clips:
        found = [
            Event(*span, label)
            for at, label in enumerate(CLASSES)
            for span in clip.edges[true_spans(clip.scores[:, at] > 0.5)].tolist()
        ]
        true = [event._replace(offset=min(event.offset, clip.seconds)) for event in clip.events]
        lists = (
            [{"onset": e.onset, "offset": e.offset, "event_label": e.label} for e in each] for each in (true, found)
        )
        errors.evaluate(*lists)
    expected = {
        "psds1": psds1[0],
        "psds2": psds2[0],
        "collar_f1_macro": collar["macro_average"],
        "collar_f1_micro": collar["micro_average"],
        "intersection_f1_macro": intersection["macro_average"],
        "segment_f1_macro": segment["macro_average"],
        "segment_f1_micro": segment["micro_average"],
        "segment_f1_best_macro": segment_based.best_fscore(scores, truth, seconds, segment_length=1)[0][
            "macro_average"
        ],
        "segment_error_rate": errors.overall_error_rate()["error_rate"],
    }
    assert min(expected.values()) > 0.01
    recordings = [Comparison(clip, []) for clip in clips]
    for plain in (False, True):
        metrics = evaluate(recordings, CLASSES, plain)
        assert {key: metrics.overall[key] for key in expected} == pytest.approx(expected, abs=1e-9)
        assert {label: each["psds2"] for label, each in metrics.classes.items()} == pytest.approx(psds2[1], abs=1e-9)


@needs_shared
def test_the_desed_baseline(tmp_path):
    desed = SHARED / "desed"
    with tarfile.open(desed / "baseline_scores.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    command = ["score", "--json", "--scores", tmp_path / "scores", "--ground-truth", desed / "validation.tsv"]
    command += ["--durations", desed / "validation_durations.tsv"]
    result = modsed(*command)
    expected = {
        "psds1": 0.334486,
        "psds2": 0.528104,
        "collar_f1_macro": 0.399931,
        "intersection_f1_macro": 0.637317,
        "segment_f1_macro": 0.692743,
        "segment_f1_micro": 0.754500,
        "segment_f1_best_macro": 0.716580,
        "clips": 1168,
    }
    assert {key: result.json[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert "16 event(s) end after" in result.err
    without = modsed(*command, "--drop-empty").json
    assert (without["psds1"], without["psds2"]) == pytest.approx((0.335126, 0.529878), abs=1e-6)


@pytest.fixture
def score(here):
    """`dog` is detected perfectly, `cat` never, and `owl` has no event. The files order their columns differently."""
    (here / "scores").mkdir()
    (here / "scores" / "a.tsv").write_text("onset\toffset\tdog\tcat\towl\n0\t1\t0.9\t0\t0\n1\t2\t0\t0\t0.9\n")
    (here / "scores" / "b.tsv").write_text("Onset;Offset;owl;cat;dog\n0;1;0;0;0\n1;2;0;0;0,8\n")
    (here / "truth.tsv").write_text(
        "filename,onset,offset,event_label\na.wav,0,1,dog\nb.wav,1,2,dog\na,0,2,cat\nb,0,2,cat\n"
    )
    return lambda *more, **options: modsed(
        "score", "--scores", "scores", "--ground-truth", "truth.tsv", "--json", *more, **options
    )


def test_classes_are_matched_by_name_and_absent_ones_left_out(score):
    result = score()
    assert {label: each["psds1"] for label, each in result.json["classes"].items()} == {"cat": 0, "dog": 1}
    assert result.json["collar_f1_macro"] == result.json["segment_f1_best_macro"] == 0.5
    assert "owl" in result.err


def test_score_files_give_events_and_keep_the_last_line(score):
    result = score()
    assert [result.json[f"{kind}_events"] for kind in ("true", "detected", "matched")] == [4, 3, 2]
    assert result.json["detected_without_events"] == {"owl": 1} and "rough" in result.err
    assert result.json["confusions"] == [{"true": "cat", "detected": "owl", "events": 1}]
    lines = modsed("score", "--scores", "scores", "--ground-truth", "truth.tsv").out.splitlines()
    assert lines[0].startswith("Found 2 of 4") and lines[-1] == "PSDS1 0.000000, PSDS2 0.000000 on 2 clips"
    assert "Never detected (1 of 2 classes): cat." in lines


def test_a_ground_truth_may_be_partial_and_name_its_columns(score, here):
    rows = ["a,0,1,dog", "a,1,2,_ignore", "b,1,1.4,dog", "b,1.4,2,dog", "b,0.5,2,_labelled"]
    (here / "truth.tsv").write_text("\n".join(["filename,t_a,t_b,who", *rows]))
    result = score("--onset-column", "t_a", "--offset-column", "t_b", "--label-column", "who")
    assert [result.json[f"{kind}_events"] for kind in ("true", "detected", "fused")] == [3, 2, 2]
    assert result.json["psds1"] == result.json["segment_f1_macro"] == 1 and "Only a part of 2" in result.err
    assert result.json["detected_without_events"] == {"cat": 0, "owl": 0}


def test_only_its_own_files_in_out_are_replaced(score, here):
    score("--out", "figures")
    score("--out", "figures")
    (here / "figures" / "metrics.json").write_text("mine")
    refused = score("--out", "figures", status=1)
    assert "--force" in refused.err and not refused.out and (here / "figures" / "metrics.json").read_text() == "mine"
    score("--out", "figures", "--force")
    assert "psds1" in (here / "figures" / "metrics.json").read_text()


def test_a_clip_without_a_score_file(score, here):
    append(here / "truth.tsv", "lost.wav,,,\n")
    assert "lost.wav" in score(status=1).err
    result = score("--allow-missing")
    assert result.json["clips"] == 2 and "1 clip(s)" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset\toffset\tdog\tcat\towl\n0\t2\tnan\t0\t0\n", "b.tsv, line 2"),
        ("onset\toffset\tdog\tcat\n0\t2\t0\t0\n", "differ in the classes owl"),
        ("onset\toffset\tdog\tcat\towl\n0\t1\t0\t0\t0\n1.5\t2\t0\t0\t0\n", "without gaps"),
        ("", "b.tsv: expected"),
    ],
)
def test_bad_score_files(score, here, text, message):
    (here / "scores" / "b.tsv").write_text(text)
    assert message in score(status=1).err
