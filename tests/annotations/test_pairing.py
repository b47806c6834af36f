"""Which recording labels are for, and what is trained on."""

import pytest

from modsed_cli.annotations.pairing import pair
from modsed_cli.core.errors import ModsedError
from modsed_cli.storage import outputs

OWL = "1\t2\towl\n"
TABLE = "filename,onset,offset,event_label\n{},1,2,owl\n"


def paired(folder, files, recordings=("a.wav",), **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pair([folder], recordings, **options)


def annotation(folder, *rows):
    return paired(folder, {"a.txt": "".join("{}\t{}\t{}\n".format(*row) for row in rows)}).annotations["a.wav"]


def events(annotation):
    return [event[:3] for event in annotation.events]


@pytest.mark.parametrize(
    "name",
    ["a.wav.txt", "a_labels.txt", "a.audacity.txt", "a - Annotations.txt", "a.Table.2.selections.txt", "labels_a.txt"],
)
def test_usual_suffixes(tmp_path, name):
    assert list(paired(tmp_path, {name: OWL, "a.2.txt": "3\t4\tx\n"}).annotations) == ["a.wav"]


@pytest.mark.parametrize(
    ("name", "text", "recordings", "expected"),
    [
        ("north/a.txt", OWL, ["north/b.wav", "south/a.wav"], None),
        ("north/a.txt", OWL, ["north/b.wav", "a.wav"], None),
        ("site1/a.txt", OWL, ["site2/a.wav"], None),
        ("north/labels/a.txt", OWL, ["north/audio/b.wav", "south/audio/a.wav"], None),
        ("labels/north/a.txt", OWL, ["audio/south/a.wav"], None),
        ("north/t.csv", TABLE.format("a.wav"), ["north/b.wav", "south/a.wav"], None),
        ("t.csv", TABLE.format("north/a.wav"), ["north/b.wav", "a.wav"], None),
        ("t.csv", TABLE.format("D:\\north\\a.wav"), ["south/a.wav"], None),
        ("labels/a.txt", OWL, ["audio/a.wav"], "audio/a.wav"),
        ("labels_v2/a.txt", OWL, ["audio/north/a.wav"], "audio/north/a.wav"),
        ("north/labels/a.txt", OWL, ["north/audio/a.wav", "south/audio/a.wav"], "north/audio/a.wav"),
        ("labels_north/a.txt", OWL, ["north/a.wav", "south/a.wav"], "north/a.wav"),
        ("north/t.csv", TABLE.format("a"), ["north/audio/a.wav", "south/audio/a.wav"], "north/audio/a.wav"),
        ("north/t.csv", TABLE.format("D:\\card\\a.wav"), ["north/a.wav", "south/a.wav"], "north/a.wav"),
    ],
)
def test_labels_stay_with_their_own_folder(tmp_path, name, text, recordings, expected):
    pairing = paired(tmp_path, {name: text}, recordings)
    assert (list(pairing.annotations), len(pairing.missing)) == (([expected], 0) if expected else ([], 1))


def test_a_track_that_is_named_directly_stays_with_its_folder(tmp_path):
    recordings = ["north/b.wav", "south/a.wav"]
    paired(tmp_path, {"north/a.txt": OWL, **dict.fromkeys(recordings, "")})
    assert pair([tmp_path / "north/a.txt"], recordings).missing == ["north/a.txt"]
    both = ["north/a.wav", "south/a.wav"]
    paired(tmp_path / "apart", {"labels_south/a.txt": OWL}, both)
    assert list(pair([tmp_path / "apart/labels_south/a.txt"], both).annotations) == ["south/a.wav"]


def test_other_files_in_a_folder_are_passed_over(tmp_path):
    others = {
        "README.txt": "Recorded at the pond.\na.wav is the best, at 1 2 3.\n",
        "notes.txt": "Mésange\n".encode("cp1252"),
        "weather.csv": "date,temp,humidity,sky\n2020-05-01,12.5,80,clear\n",
        "deployments.csv": "file,start,end,lat,lon\na.wav,2020-05-01,2020-05-02,4.1,52.2\n",
        "summary.csv": "file,label,count,seconds\na.wav,owl,3,4.5\n",
        "a.json": '{"recorder": "X", "start": "2020-05-01"}',
        "a.jams": "{}",
        "scores/a.tsv": "onset\toffset\towl\n0\t1\t0.2\n1\t2\t0.9\n",
    }
    assert paired(tmp_path, {"a.txt": OWL, **others}).files == [tmp_path / "a.txt"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", TABLE.format("b").replace("owl", "Mésange").encode("cp1252"), "UTF-8"),
        ("t.csv", TABLE.format("b").encode("utf-16"), "UTF-8"),
        ("t.csv", "file,t0,t1,what\nb.wav,1,2,owl\n", "`onset_column`"),
        ("t.csv", "b.wav,1,x,owl\nb.wav,3,4,owl\n", "line 1"),
        ("t.csv", "b.wav,owl\n", "add the header"),
        ("t.csv", "file,label,when\nb.wav,owl,1.5-2.5\n", "times of events"),
        ("t.csv", TABLE.format('"b'), "quotation mark"),
        ("t.csv", TABLE.format("b") + "gone/b,3,4,owl\n", "two recordings"),
        ("labels.csv", "start,end,label\n1,2,owl\n", "`file_column`"),
        ("t.json", '[{"start": 1.5, "end": 2}]', "not JSON as"),
        ("t.csv", TABLE.format("a").replace("owl", "wren"), "Keep one"),
    ],
)
def test_labels_that_are_not_understood_stop_the_work_even_beside_good_ones(tmp_path, name, text, message):
    with pytest.raises(ModsedError, match=f"{name}.*{message}"):
        paired(tmp_path, {"a.txt": OWL, name: text}, ["a.wav", "b.wav"])


def test_detections_count_once_they_are_corrected_or_asked_for(tmp_path):
    outputs.write(tmp_path / "a.txt", "1.000000\t2.000000\towl\n", detection=True)
    assert not pair([tmp_path], ["a.wav"]).annotations
    assert pair([tmp_path], ["a.wav"], model_labels=True).annotations
    assert pair([tmp_path / "a.txt"], ["a.wav"]).annotations
    assert paired(tmp_path, {"a.txt": "1.2\t2\towl\n"}).annotations


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(0.3, 0.5), (0.5, 0.7), (0.7, 0.9)], None),
        ([(1, 2), (2, 3.5), (3, 4)], None),
        ([(1, 3), (2, 4)], None),
        ([(0.3, 0.5), (0.3, 0.5)], [(0.3, 0.5)]),
        ([(1, 2), (2, 3), (5, 6), (6, 6.4)], [(1, 3), (5, 6.4)]),
        ([(0, 3), (1.5, 4.5), (3, 6), (9, 12)], [(0, 6), (9, 12)]),
    ],
)
def test_repeats_stay_apart_and_windows_are_joined(tmp_path, spans, expected):
    found = annotation(tmp_path, *((*span, "x") for span in spans))
    assert [event[:2] for event in found.events] == (expected or spans)
    assert found.merges == len(spans) - len(found.events)


def test_metrics_get_merged_events(tmp_path):
    assert [event[:2] for event in annotation(tmp_path, (1, 2, "x"), (2, 3.5, "x")).hard_events()] == [(1, 3.5)]


def test_reserved_labels_are_time_and_never_classes(tmp_path):
    found = annotation(tmp_path, (0, 6, "_Labeled"), (2, 4, "_ignore"), (1, 2.5, "kept"), (3, 4.5, "dropped"))
    assert (events(found), list(found.labels())) == ([(1, 2.5, "kept")], ["kept"])
    assert found.known(10) == [(0, 2), (4, 6)]


def test_marks_with_no_label_or_length_are_not_background(tmp_path):
    found = annotation(tmp_path, (0, 2, "owl"), (1, 3, ""), (7, 7, "owl"))
    assert (events(found), found.known(10)) == ([(0, 2, "owl")], [(0, 2), (3, 5), (9, 10)])
    assert annotation(tmp_path, (7, 7, "owl")).known(60) == []
