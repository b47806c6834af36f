"""`init --from`: how it divides recordings, and what it keeps when it is run again."""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import soundfile
import soxr
from helpers import AWKWARD, RATE, SHARED, append, edit, modsed, needs_shared, random_events, tones, write_wave
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from modsed_cli.config.project import Project
from modsed_cli.data.corpus import Corpus
from modsed_cli.data.splits import read_splits
from modsed_cli.project_setup import subsets
from modsed_cli.project_setup.stratify import SplitUnit, stratify

REAL_LEAST = subsets.LEAST_EVENTS, subsets.LEAST_SECONDS
CALLS = [(0.2, 0.7, "hum"), (1.1, 1.6, AWKWARD)]


def record(folder, name, events=CALLS, seconds=2, labelled=True):
    write_wave(folder / f"{name}.wav", tones(events, seconds, seed=list(name.encode())))
    if labelled:
        label(folder / f"{name}.txt", events)


def label(path, events):
    path.write_text("".join(f"{on}\t{off}\t{name}\n" for on, off, name in events))


def init(folder="field", *flags, **options):
    return modsed("init", "--from", folder, "--preset", "small", *flags, **options)


def roles(project):
    return {each.path.stem: each.role for each in read_splits(Project.open(project))}


def with_role(project, role):
    return [name for name, each in roles(project).items() if each == role]


@pytest.fixture(autouse=True)
def hold_out_from_few_labels(monkeypatch):
    """So that a few short recordings are enough to show how they are divided."""
    monkeypatch.setattr(subsets, "LEAST_EVENTS", 16)
    monkeypatch.setattr(subsets, "LEAST_SECONDS", 16)


@pytest.fixture
def field(here):
    """Twenty takes of the same two calls, which differ only in their noise."""
    for number in range(20):
        record(here / "field", f"take{number}")
    return here / "field"


def test_init_splits_by_recording(here):
    for number in range(8):
        record(here / f"site {number % 2}", f"take{number // 2}", random_events(np.random.default_rng(number), 9), 9)
    write_wave(here / "unheard.flac", tones([], 2))
    (here / "README.txt").write_text("Recorded in May, by the pond.\n")
    result = modsed("init", "--from", ".", "--preset", "small", "--no-group")
    assert AWKWARD in result.out and "minutes" in result.out
    (here / "later.tsv").write_text("filename\tonset\toffset\tevent_label\nsite 0/take0\t0\t1\tdetected\n")
    recordings = read_splits(Project.open(here))
    assert len({each.path for each in recordings}) == len(recordings) == 9
    assert sorted(each.role for each in recordings) == ["strong"] * 6 + ["test", "unlabeled", "validation"]


def test_init_picks_small_without_a_gpu(here, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    record(here / "field", "a", [(0, 1, "hum")], 2)
    assert "no GPU" in modsed("init", "--from", "field").err
    assert Project.open(here).file.preset == "small"


@needs_shared
def test_init_with_real_label_files(here):
    for sample in (SHARED / "annotations").glob("*.txt"):
        shutil.copyfile(sample, write_wave(here / "field" / f"{sample.stem}.wav", tones([], 60)).with_suffix(".txt"))
    assert "selection 10" in modsed("init", "--from", "field").err
    assert sum(len(each.annotation.events) for each in read_splits(Project.open(here))) == 9 + 1 + 18


@given(st.lists(st.tuples(st.floats(1, 60), st.lists(st.sampled_from("abcdef"), max_size=6)), max_size=60))
def test_training_keeps_most_of_every_class_whatever_the_order(recordings):
    units, again = (
        [SplitUnit(str(n), seconds, Counter(events)) for n, (seconds, events) in enumerate(recordings)] for _ in "12"
    )
    stratify(units, ["validation", "test"])
    stratify(again[::-1], ["validation", "test"])
    assert [unit.subset for unit in units] == [unit.subset for unit in again]
    for name in "abcdef":
        kept = sum(unit.events[name] for unit in units if unit.subset == "training")
        assert kept >= 0.6 * sum(unit.events[name] for unit in units) - 1e-9


def test_the_sides_get_their_share_of_the_time_and_the_rare_classes():
    random = np.random.default_rng(0)
    events = [Counter(common=3, **({f"rare{number % 8}": 1} if number < 48 else {})) for number in range(300)]
    units = [SplitUnit(str(number), random.lognormal(2, 0.7), each) for number, each in enumerate(events)]
    stratify(units, ["validation", "test"])
    for side in ("validation", "test"):
        held = [unit for unit in units if unit.subset == side]
        assert sum(unit.seconds for unit in held) / sum(unit.seconds for unit in units) == pytest.approx(0.1, abs=0.02)
        assert len(set().union(*(unit.events for unit in held))) == 9


def copy_of(source, target, rate=RATE, gain=1.0, start=0):
    write_wave(target, gain * soxr.resample(soundfile.read(source)[0][start:], RATE, rate), rate)


def test_copies_stay_together_but_takes_of_one_song_do_not(field, here):
    kinds = [("mp3", RATE, 1, 0), ("flac", 44100, 1, 0), ("wav", 8000, 0.1, 0), ("ogg", RATE, 1, 1733)]
    for number in range(20):
        ending, rate, gain, start = kinds[number % 4]
        copy_of(field / f"take{number}.wav", field / f"other{19 - number}.{ending}", rate, gain, start)
        label(field / f"other{19 - number}.txt", CALLS)
    assert "20 set(s) of copies" in init().out
    found = roles(here)
    assert all(found[f"take{number}"] == found[f"other{19 - number}"] for number in range(20))
    assert Counter(found.values()) == {"strong": 32, "validation": 4, "test": 4}


def test_other_sounds_over_one_background_are_not_copies(here):
    for number in range(8):
        events = [(0.1 + 0.3 * number, 0.5 + 0.3 * number, "hum")]
        label(write_wave(here / "field" / f"{number}.wav", tones(events, 3, seed=0)).with_suffix(".txt"), events)
    assert "copies" not in init().out


@pytest.mark.parametrize("pattern", ["p{group}_{take}", "site{group}/take{group}{take}"])
def test_plain_groups_stay_on_one_side_and_so_do_their_unlabelled_recordings(here, pattern):
    for group in range(10):
        for take in range(3):
            record(here / "field", pattern.format(group=group, take=take), labelled=take < 2)
    result = init()
    assert "10 group(s)" in result.out and "Left out 2 recording(s)" in result.err
    found = read_splits(Project.open(here))
    by_group = [sorted(each.role for each in found if each.name.lstrip("psite")[0] == str(n)) for n in range(10)]
    assert sorted(by_group) == [["strong", "strong", "unlabeled"]] * 8 + [["test"] * 2, ["validation"] * 2]
    assert "Grouped" not in init("field", "--no-group", "--project", "other").out
    assert "Grouped" not in init("field", "--project", "other").out


@pytest.mark.parametrize("patients", [2, 3, 4])
def test_a_few_groups_stay_apart_too(here, patients):
    for number in range(6 * patients):
        record(here / "field", f"patient{number % patients}/take{number}")
    assert f"{patients} group(s)" in init().out
    by_patient = {(each.path.parent, each.role) for each in read_splits(Project.open(here))}
    assert len(by_patient) == patients and ("validation" in roles(here).values()) == (patients > 2)


def test_a_filtered_copy_is_known_by_its_track(here):
    high_pass = signal.butter(8, 1800, "highpass", fs=RATE, output="sos")
    for number in range(20):
        events = [(0.213 + number / 100, 0.707, "hum"), (1.111, 1.623, AWKWARD)]
        record(here / "field", f"take{number}", events)
        wave = signal.sosfilt(high_pass, soundfile.read(here / f"field/take{number}.wav")[0])
        label(write_wave(here / f"field/other{19 - number}.wav", wave).with_suffix(".txt"), events)
    assert "20 set(s) of copies" in init().out
    found = roles(here)
    assert all(found[f"take{n}"] == found[f"other{19 - n}"] for n in range(20)) and "test" in found.values()


@pytest.mark.parametrize(("calls", "seconds", "held_out"), [(14, 10, False), (16, 8, False), (16, 10, True)])
def test_nothing_is_held_out_unless_a_tenth_can_measure_something(here, monkeypatch, calls, seconds, held_out):
    monkeypatch.setattr(subsets, "LEAST_EVENTS", REAL_LEAST[0])
    monkeypatch.setattr(subsets, "LEAST_SECONDS", REAL_LEAST[1])
    for number in range(20):
        record(here / "field", f"take{number}", [(at / 2, at / 2 + 0.2, "hum") for at in range(calls)], seconds)
    init()
    assert set(roles(here).values()) == ({"strong", "validation", "test"} if held_out else {"strong"})


def test_folders_of_classes_are_not_groups(here):
    for number in range(30):
        record(here / "field", f"kind{number % 6}/kind{number % 6}_{number}", labelled=False)
        label(here / f"field/kind{number % 6}/kind{number % 6}_{number}.txt", [(0.2, 0.7, f"class {number % 6}")])
    assert "Grouped" not in init().out and with_role(here, "test")


def test_a_group_rule_that_comes_late_moves_nothing(field, here):
    init()
    before = roles(here)
    assert "scores may be too high" in init("field", "--group", "take").err and roles(here) == before


def test_a_group_rule_is_remembered_for_new_recordings(field, here):
    assert "matches none" in init("field", "--group", "patient", status=2).err
    assert "regular expression" in init("field", "--group", "(", status=2).err
    init("field", "--group", r"(\d)\.wav")
    for digit in range(10):
        record(here / "later", f"again{digit}")
    init("later")
    found = roles(here)
    assert all(found[f"take{n}"] == found[f"take1{n}"] == found[f"again{n}"] for n in range(10))
    assert set(found.values()) == {"strong", "validation", "test"}


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_second_run_adds_what_is_new_and_keeps_the_rest(field, here, flags):
    record(field, "later", labelled=False)
    init()
    path, before = here / "modsed.toml", roles(here)
    tested, validated = with_role(here, "test")[0], with_role(here, "validation")[0]
    edit(path, 'preset = "small"', f"preset = 'small'  # my laptop\nclasses = ['hum', '{AWKWARD}']")
    edit(path, "[splits.test]", "[postprocess]\nmedian_frames = 3  # tuned by ear\n\n[splits.test]")
    edit(path, f'recordings = ["{tested}.wav", ', f'recordings = [\n    "{tested}.wav",  # windy\n    ')
    text = path.read_text()
    assert "unchanged" in init("field", *flags).out and path.read_text() == text

    (field / "moved").mkdir()
    for ending in ("wav", "txt"):
        (field / f"{tested}.{ending}").rename(field / "moved" / f"renamed.{ending}")
    copy_of(field / f"{validated}.wav", field / "copy.mp3")
    copy_of(field / f"{validated}.wav", field / "unlabelled copy.flac", start=4000)
    label(field / "copy.txt", CALLS)
    label(field / "later.txt", [(0.2, 0.7, "new class")])
    for number in range(20):
        record(field, f"new{number}")
    assert "21 new, 1 newly labelled, 1 renamed or moved" in init("field", *flags).out
    del before[tested]
    after, project = roles(here), Project.open(here)
    assert after.items() >= (before | {"renamed": "test", "copy": "validation", "later": "strong"}).items()
    assert Counter(after.values()) == {"strong": 34, "validation": 4, "test": 4}
    assert project.file.classes == ("hum", AWKWARD, "new class") and project.settings.postprocess.median_frames == 3
    assert all(comment in path.read_text() for comment in ("# my laptop", "# tuned by ear", "# windy"))


def test_lists_that_a_person_has_edited_stay_as_they_are(field, here):
    record(field, "spare", labelled=False)
    init()
    noisy, doubtful = with_role(here, "strong")[:2]
    for name in (noisy, doubtful):
        edit(here / "modsed.toml", f'    "{name}.wav",\n', "")
    edit(here / "modsed.toml", '"spare.wav"', f'"spare.wav", "{doubtful}.wav"')
    text = (here / "modsed.toml").read_text()
    for _ in range(2):
        assert f"stay out: {noisy}.wav" in init().err and (here / "modsed.toml").read_text() == text


def test_new_labels_above_the_projects_range_are_pointed_out(field, here):
    init()
    record(field, "bat")
    assert "reach outside" not in init().err
    (field / "bat.txt").write_text("0.2\t0.7\tbat\n\\\t40000\t60000\n")
    assert "Labels of bat reach outside" in init().err


def test_recordings_keep_their_sides_when_names_are_swapped_or_the_folder_moves(field, here):
    init()
    tested, trained = with_role(here, "test")[0], with_role(here, "strong")[0]
    expected = roles(here) | {tested: "strong", trained: "test"}
    for old, new in ((tested, "spare"), (trained, tested), ("spare", trained)):
        (field / f"{old}.wav").rename(field / f"{new}.wav")
    init()
    assert roles(here) == expected
    field.rename(here / "archive")
    init("archive")
    assert roles(here) == expected and len(Project.open(here).file.splits) == 3


def test_a_recording_that_is_converted_and_renamed_keeps_its_side(field, here):
    init()
    expected = {f"as mp3 {name}": role for name, role in roles(here).items()}
    for path in list(field.glob("*.wav")):
        copy_of(path, field / f"as mp3 {path.stem}.mp3")
        path.with_suffix(".txt").rename(field / f"as mp3 {path.stem}.txt")
        path.unlink()
    init()
    assert roles(here) == expected


def test_a_project_of_version_1_is_added_to(here):
    for name in "abcde":
        record(here, name)
    lists = {"strong": "abc", "validation": "d", "test": "e"}
    for role, names in lists.items():
        labels, recordings = [f"{name}.txt" for name in "abcde"], [f"{name}.wav" for name in names]
        append(here / "modsed.toml", f"[splits.{role}]\n{role = }\naudio = '.'\n{labels = }\n{recordings = }\n")
    modsed("features")
    for ending in ("wav", "txt"):
        (here / f"e.{ending}").rename(here / f"z.{ending}")
    record(here, "f")
    modsed("init", "--from", ".")
    assert roles(here) == dict.fromkeys("abcf", "strong") | {"d": "validation", "z": "test"}
    assert (Project.open(here).file.version, Project.open(here).file.preset) == (2, "paper")


def test_settings_come_with_reasons_and_owe_nothing_to_the_test_side(field, here):
    said = init().out
    written = (here / "modsed.toml").read_text()
    hop = Project.open(here).settings.features.hop_length
    reason = said.partition(f"features.hop_length = {hop}: ")[2].splitlines()[0]
    assert reason and f"hop_length = {hop}  # {reason}\n" in written
    for name in with_role(here, "test"):
        label(field / f"{name}.txt", [(0.2, 0.21, "hum"), (1.1, 1.11, AWKWARD)])
    init("field", "--project", "other")
    assert roles(here / "other") == roles(here) and Project.open(here / "other").settings == Project.open(here).settings
    assert "hop_length" not in init().out


def test_a_file_of_settings_alone_gets_its_splits(field, here):
    (here / "modsed.toml").write_text("[features]\nn_mels = 20  # mine")
    assert "no [splits]" in modsed("features", status=1).err
    init()
    assert len(roles(here)) == 20 and "n_mels = 20  # mine\n" in (here / "modsed.toml").read_text()


def test_a_template_takes_a_folder_and_a_manifest_keeps_a_copy(field, here):
    modsed("init")
    init()
    assert len(roles(here)) == 20
    text = (here / "modsed.toml").read_text()
    assert "modsed.toml.1.bak" in modsed("init", "desed", "--force").err
    modsed("init", "maestro", "--force")
    assert (here / "modsed.toml.1.bak").read_text() == text and "DESED" in (here / "modsed.toml.2.bak").read_text()


@pytest.mark.parametrize("labelled_seconds", [300, 150])
def test_one_long_recording_is_split_in_time(here, labelled_seconds):
    events = [(start + 0.3, start + 1.7, "hum") for start in range(0, labelled_seconds, 2)]
    write_wave(here / "field" / "night.wav", np.random.default_rng(0).normal(0, 0.1, 300 * 4000), 4000)
    label(here / "field" / "night.txt", events + [(0, 150, "_labelled")] * (labelled_seconds < 300))
    assert "Split in time" in init().out
    corpus, _ = Corpus.compute(Project.open(here))
    parts = {each.role: each for each in corpus.recordings}
    for one, other in combinations(parts.values(), 2):
        assert all(max(a[0], b[0]) - min(a[1], b[1]) >= 1 for a in one.within for b in other.within)
        assert one.was_trained_on(7, one.sound_hashes(7)) and not other.was_trained_on(7, one.sound_hashes(7))
    for role, share in {"strong": 0.75, "validation": 0.1, "test": 0.1}.items():
        assert {event[:3] for event in parts[role].annotation.events} <= set(events)
        known = sum(stop - start for start, stop in parts[role].annotation.known(300))
        assert known / labelled_seconds == pytest.approx(share, rel=0.3)
    assert parts["test"].was_trained_on(7, {7}) and replace(parts["test"], within=None).was_trained_on(
        7, parts["strong"].sound_hashes(7)
    )
    splits = corpus.divide()
    assert splits.training == [parts["strong"]] and len(splits.validation) == 1
    assert "unchanged" in init().out
    shorter = replace(splits, training=[replace(parts["strong"], within=parts["strong"].within[1:])])
    assert all(shorter.digest(labels) != splits.digest(labels) for labels in (True, False))


def test_labels_that_stop_early_are_pointed_out(here):
    for name, last in (("early", 40), ("whole", 200)):
        write_wave(here / "field" / f"{name}.wav", np.random.default_rng(last).normal(0, 0.1, 200 * 4000), 4000)
        label(here / "field" / f"{name}.txt", [(start, start + 1, "hum") for start in range(0, last, 4)])
    assert "in 1 recording(s): early.wav (at 37 of 200 s)" in init().err


def test_few_labels_all_go_to_training(here):
    for number in range(6):
        record(here / "field", f"take{number}", labelled=number < 3)
    said = init().err
    assert "cross-validates" in said and "hum (3)" in said
    assert Counter(roles(here).values()) == {"strong": 3, "unlabeled": 3}


def test_the_auto_recipe_takes_no_recording_away(here):
    for number in range(3):
        record(here / "field", f"take{number}")
    init()
    project = Project.open(here)
    assert len(Corpus.compute(project)[0].divide().training) == 3
    assert len(Corpus.open(project.overridden({"finetune": {"recipe": "best"}})).divide().training) == 2


def test_named_columns_are_remembered(here):
    for name in ("a", "b"):
        record(here / "field", name, labelled=False)
        (here / "field" / f"{name}.csv").write_text("p,q,r,s\nloud,0.7,0.2,hum\n")
        init("field", *(["--onset-column", "r", "--offset-column", "q", "--label-column", "s"] if name == "a" else []))
    assert [[event[:3] for event in each.annotation.events] for each in read_splits(Project.open(here))] == [
        CALLS[:1]
    ] * 2
