"""Label files as people save them."""

import csv
import io

import crowsetta
import numpy as np
import pytest
from helpers import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from sed_scores_eval.base_modules.io import read_ground_truth_events

from modsed_cli.annotations.events import Annotation, Event, count_overruns, distinct_labels, merged
from modsed_cli.annotations.label_file import Columns
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.readers import read_labels
from modsed_cli.annotations.writers import WRITERS, AnnotatedRecording, render
from modsed_cli.config import limits
from modsed_cli.core.errors import ModsedError

HEADER = "filename\tonset\toffset\tevent_label\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
LABELS = ["NA", "1", "nan", "door opens/closes", "Mésange", "a, b", '<b>&"', '"quoted"', "=1+1", "$x$", "[bold]", "a;b"]
events = st.lists(
    st.builds(
        lambda onset, length, label: Event(onset / 1000, (onset + length) / 1000, label),
        st.integers(0, 9000),
        st.integers(1, 3000),
        st.sampled_from(LABELS),
    ),
    max_size=8,
)

LABELS += ["a\tb", "two\nlines", 'open"', '"shut', "end", "label"]


def paired(folder, text, recordings=("a.wav", "b.wav"), name="labels.csv", **options):
    (folder / name).write_bytes(text.encode())
    annotations = pair([folder / name], recordings, **options).annotations
    return {key: [event[:3] for event in annotation.events] for key, annotation in annotations.items()}


@given(events, st.sampled_from("\t,;"), st.permutations(range(4)), st.lists(st.booleans(), min_size=9, max_size=9))
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, events, delimiter, order, habits):
    events = merged(events)
    commas, bom, crlf, blanks, title, index, upper, spaces, bare = habits
    rows = [["filename", "onset", "offset", "event_label"], ["b.wav", "", "", ""]]
    rows[0] = [heading.upper() if upper else heading for heading in rows[0]]
    for event in events:
        times = [str(time).replace(".", "," if commas else ".") for time in event[:2]]
        rows.append(["a" if bare else "C:\\data\\a.wav", *times, event.label])
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\r\n" if crlf else "\n")
    writer.writerows([["Labels of site 4"], []] * title)
    for number, row in enumerate(rows):
        cells = [f" {row[column]} " if spaces else row[column] for column in order]
        writer.writerows([[number or ""] * index + cells, *[[""] * 4] * blanks])
    expected = {"b.wav": []} | ({"a.wav": [event[:3] for event in events]} if events else {})
    assert paired(tmp_path_factory.mktemp("table"), "\ufeff" * bom + out.getvalue()) == expected


@given(events, st.sampled_from(list(WRITERS)))
def test_what_is_written_is_read_back(tmp_path_factory, events, kind):
    events = merged(events)
    text = render(kind, [AnnotatedRecording("=a.wav", 12, 8000, [event._replace(confidence=0.3) for event in events])])
    read = paired(tmp_path_factory.mktemp("back"), text, ["=a.wav"], "=a" + WRITERS[kind].ENDING)
    assert read == {"=a.wav": [event[:3] for event in events]}


@given(events)
def test_merging_keeps_the_covered_time_and_leaves_gaps(events):
    def covered(listed):
        return {(e.label, tick) for e in listed for tick in range(round(1000 * e.onset), round(1000 * e.offset))}

    result = merged(events)
    assert covered(result) == covered(events)
    assert all(a.offset < b.onset for at, a in enumerate(result) for b in result[at + 1 :] if a.label == b.label)


def test_crowsetta_reads_both_label_formats(tmp_path):
    found = [AnnotatedRecording("a.wav", 9, 8000, [Event(0.5, 1.25, "Mésange", 0.9), Event(2, 3, '<b>&"', 0.6)])]
    (tmp_path / "audacity.txt").write_text(render("audacity", found))
    (tmp_path / "raven.txt").write_text(render("raven", found))
    track = crowsetta.formats.seq.AudSeq.from_file(tmp_path / "audacity.txt").to_seq()
    boxes = crowsetta.formats.bbox.Raven.from_file(tmp_path / "raven.txt").to_bbox()
    expected = [event[:3] for event in found[0].events]
    assert list(zip(track.onsets_s, track.offsets_s, track.labels, strict=True)) == expected
    assert [(box.onset, box.offset, box.label) for box in boxes] == expected


def test_a_formula_stays_text_in_csv():
    text = render("csv", [AnnotatedRecording("=cmd.wav", 1, 1, [Event(0, 1, "@SUM(A1)")])])
    assert text.splitlines()[1] == "'=cmd.wav,0.000,1.000,'@SUM(A1),1.000"


def test_a_formula_stays_text_in_tsv_and_audiosets_names_stay_as_they_are(tmp_path):
    events = [Event(0, 1, "=1+1"), Event(1, 2, "-2+3")]
    (tmp_path / "a.tsv").write_text(render("tsv", [AnnotatedRecording("-x_30.000.wav", 2, 1, events)]))
    assert read_ground_truth_events(tmp_path / "a.tsv") == {"-x_30.000": [[0, 1, "'=1+1"], [1, 2, "'-2+3"]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a\t1\t2\tx\n\na\t3\t2\tx\n", "line 4: the offset 2 comes before"),
        ("#DIV/0!\t2\tx\n3\t4\tx\n", "line 1: the onset"),
        ("Event,start,end\n1,1,2\n2,3,4\n", "label_column"),
        (HEADER + "a\tsoon\t2\tx\n", "line 2: the onset"),
        (HEADER + "a\t\t\tx\n", "line 2: the onset"),
        (HEADER + "a\t-1\t2\tx\n", "line 2: .* negative"),
        (HEADER + "\t1\t2\tx\n", "line 2: the file name"),
        ("filename,onset,offset,event_label\na,1,5,2,5,x\n", "line 2: .*decimal commas"),
        ('filename,onset,offset,event_label\na,1,2,"x\na,3,4,y\na,5,6,z\n', "line 2: a quotation mark"),
        ("1 h\t2 h\tx\n3\t4\tx\n", "line 1: the onset"),
        ("\t2\tx\n3\t4\tx\n", "line 1: the onset"),
        ("1 2 x\n3\t4\tx\n", "line 1: the onset"),
        ("von\tbis\tArt\n3\t4\tx\n", "line 1: .* `onset_column`"),
        ("1\t2\tx\nend\n3\t4\tx\n", "line 2: the onset"),
        (HEADER + "a\t1:75\t2:00\tx\n", "line 2: the onset"),
        (HEADER + "a\t1.5\t1,200\tx\n", "line 2: .* thousands separator"),
        (HEADER + "a\t1\t1,200.5\tx\na\t1\t1,300\tx\n", "line 3: .* thousands separator"),
        ("file,start_sample,end_sample,label\na,1,2,x\n", "not in seconds"),
        ("file,start_min,start_sec,end,label\na,1,2,70,x\n", "could each give the onset"),
        ("1,5,2,5,x\n", "line 1: .*decimal commas"),
        ("filename\tonset\tevent_label\na\t1\tx\n", "no offset column"),
        (RAVEN + "Art\tObserver\n1\tS\t1\t1\t2\tsong\tAna\n", "label_column"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, text, message):
    with pytest.raises(ModsedError, match=message):
        paired(tmp_path, text)


def test_text_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "t.tsv").write_bytes((HEADER + "a\t1\t2\tMésange\n").encode("cp1252"))
    with pytest.raises(ModsedError, match=r"line 2: .*UTF-8"):
        read_labels(tmp_path / "t.tsv")


def test_a_soft_value_outside_0_to_1(tmp_path):
    with pytest.raises(ModsedError, match=r"a\.txt, line 2: the soft value 1\.2"):
        paired(tmp_path, "0\t1\tcar\t0.5\n1\t2\tcar\t1.2\n", name="a.txt", soft=True)


def test_a_raven_selection_under_two_views_counts_once(tmp_path):
    path = tmp_path / "a.Table.1.selections.txt"
    path.write_text(RAVEN + "Call\tObserver\n1\tWaveform 1\t1\t1\t2\tsong\tAna\n1\tSpectrogram 1\t1\t1\t2\tsong\tAna\n")
    assert [event[:3] for event in read_labels(path, Columns(label="call"))[0].events] == [(1, 2, "song")]


def test_an_unused_annotation_column_does_not_hide_the_labels(tmp_path):
    assert paired(tmp_path, RAVEN + "Annotation\tSpecies\n1\tS\t1\t1\t2\t\tWOTH\n", name="a.txt") == {
        "a.wav": [(1, 2, "WOTH")]
    }


def test_a_raven_table_over_a_sequence_of_files(tmp_path):
    text = RAVEN + "Begin File\tFile Offset (s)\tSpecies\n1\tS\t1\t1\t2\ta.wav\t1\tx\n2\tS\t1\t63\t65\tb.wav\t3\tx\n"
    assert paired(tmp_path, text) == {"a.wav": [(1, 2, "x")], "b.wav": [(3, 5, "x")]}


@pytest.mark.parametrize("text", ["filename\tevent_labels\na\tx,y\nb\t\n", "filename,event_labels\na,x,y\nb\n"])
def test_weak_tables(tmp_path, text):
    (tmp_path / "weak.csv").write_text(text)
    assert [list(annotation.tags) for annotation in read_labels(tmp_path / "weak.csv")] == [["x", "y"], []]


def test_recordings_of_one_name_never_merge(tmp_path):
    both, rows = ["north/a.wav", "south/a.wav"], HEADER + "north/a\t1\t2\tx\nsouth/a.wav\t3\t4\ty\n"
    assert paired(tmp_path, rows, both) == {"north/a.wav": [(1, 2, "x")], "south/a.wav": [(3, 4, "y")]}
    with pytest.raises(ModsedError, match="could be any of"):
        paired(tmp_path, HEADER + "a.wav\t1\t2\tx\n", both)
    with pytest.raises(ModsedError, match="two recordings"):
        paired(tmp_path, rows, ["a.wav"])
    for site in ("north", "south"):
        (tmp_path / "tracks" / site).mkdir(parents=True)
        (tmp_path / "tracks" / site / "a.txt").write_text(f"1\t2\t{site}\n")
    annotations = pair([tmp_path / "tracks"], both).annotations
    assert [annotations[name].events[0].label for name in both] == ["north", "south"]


@pytest.mark.parametrize(("scale", "cause"), [(1000, "milliseconds"), (44100, "samples")])
@pytest.mark.parametrize("onset", [0, 1])
def test_times_in_other_units(scale, cause, onset):
    with pytest.raises(ModsedError, match=f"line 7: .*{cause}"):
        count_overruns([([Event(onset * scale, 2 * scale, "x", where="t.tsv, line 7")], "a.wav", 10)] * 3)


def test_labels_that_differ_in_case():
    with pytest.raises(ModsedError, match=r"'dog' .* and 'Dog'"):
        distinct_labels([Annotation("a", "", tags={"dog": "line 2", "Dog": "line 3"})])


def test_limits(tmp_path):
    with pytest.raises(ModsedError, match="limit"):
        distinct_labels([Annotation("a", "", tags=dict.fromkeys(map(str, np.arange(limits.CLASSES + 1)), ""))])
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(limits.LABEL_FILE_BYTES + 1)
    with pytest.raises(ModsedError, match="limit"):
        read_labels(tmp_path / "huge.tsv")


@needs_shared
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("annotations/raven_species_ragged.txt", 9),
        ("annotations/raven_annotation.txt", 1),
        ("annotations/raven_empty.txt", 0),
        ("annotations/audacity_with_frequencies.txt", 18),
        ("maestro/gt_dev.csv", 14176),
    ],
)
def test_real_label_files(name, count):
    assert sum(len(annotation.events) for annotation in read_labels(SHARED / name)) == count
