"""From `init --from` to `detect`, with what follows from the data alone."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import soxr
import torch
from helpers import append, assert_same_events, modsed, same_weights, task_for, weights, write_wave
from onnx_reader import read_events

import modsed_cli
from modsed_cli.config.project import Project
from modsed_cli.config.settings import Finetune
from modsed_cli.training.configuration import for_classes
from modsed_cli.training.teachers import model_labels
from modsed_cli.training.trainer import Trainer
from modsed_cli.training.validation import Validator

RATE = 16_000
SWEEPS = {"up": (1500, 2500), "down": (2500, 1500), "high": (6000, 6500), "drone": (500, 500)}
NARROW = "[model]\nresidual_channels = [8, 16, 16, 16]\npyramid_widths = [16, 16, 32]"
QUICK = "--steps", 320, "--set", "finetune.batch_strong=6"


def song(seed, seconds=6):
    """Calls of 80 ms, often in runs that touch, and under some of them a drone."""
    random, events, onset = np.random.default_rng(seed), [], 0.2
    while onset < seconds - 0.6:
        label = str(random.choice(["up", "down", "high"]))
        for _ in range(random.integers(1, 4)):
            events.append((round(onset, 4), round(onset := onset + 0.08, 4), label))
        onset += random.uniform(0.1, 0.3)
    return sorted([*events, (start := round(random.uniform(0.5, 3), 2), start + 1.5, "drone")])


def sound(events, seconds=6, seed=0, rate=RATE, pitch=1):
    wave = np.random.default_rng(seed).normal(0, 0.002, round(seconds * rate))
    for onset, offset, label in events:
        hz = pitch * np.linspace(*SWEEPS[label], round((offset - onset) * rate))
        wave[round(onset * rate) :][: len(hz)] += 0.05 * np.sin(2 * np.pi * hz.cumsum() / rate)
    return wave.astype(np.float32)


def record(folder, name, events, wave, rate=RATE):
    write_wave(folder / f"{name}.wav", wave, rate)
    (folder / f"{name}.txt").write_text("".join(f"{on}\t{off}\t{label}\n" for on, off, label in events))


def start(folder):
    modsed("init", "--from", folder / "field", "--project", folder, "--preset", "small")
    text = (folder / "modsed.toml").read_text()
    (folder / "modsed.toml").write_text(text.replace("[model]", NARROW))
    modsed("features", "--project", folder)
    return folder


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auto")
    for number in range(10):
        record(folder / "field", f"s{number}", song(number), sound(song(number), seed=number))
    modsed("finetune", "--project", start(folder), "--name", "good", *QUICK)
    return folder


@pytest.fixture
def copy(learned, here):
    return shutil.copytree(learned, here, dirs_exist_ok=True)


def assert_events(found, expected, tolerance):
    found, expected = (sorted(events, key=lambda event: (event[2], event[0])) for events in (found, expected))
    assert_same_events(found, expected, tolerance)


def test_repeats_are_counted_and_overlaps_found(learned):
    assert_events(modsed_cli.load(project=learned).detect(sound(song(99), seed=99), RATE), song(99), 0.06)


@pytest.mark.parametrize(("gain", "offset"), [(0.01, 0), (3.2, 0), (1, 0.3)])
def test_gain_and_an_offset_change_nothing(learned, gain, offset):
    run, wave = modsed_cli.load(project=learned), sound(song(98))
    assert_events(run.detect(gain * wave + np.float32(offset), RATE), run.detect(wave, RATE), 1e-3)


def test_digital_silence_holds_no_event_and_hides_none(learned):
    run = modsed_cli.load(project=learned)
    assert run.detect(np.zeros(3 * RATE, np.float32), RATE) == []
    assert_events(run.detect(np.pad(sound(song(97)), (0, 3 * RATE)), RATE), song(97), 0.06)


def noise(seconds, deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize("rate", [RATE, 8000])
def test_a_codecs_residue_in_silence_counts_as_silence(learned, rate):
    run, sounding = modsed_cli.load(project=learned), np.arange(6 * rate) % (rate // 2) < rate // 4
    edited = np.where(sounding, sound([event for event in song(97) if event[2] != "high"], rate=rate), 0)
    clean, residue = run.scores(edited, rate), np.random.default_rng(0).normal(0, 1e-8, len(edited))
    np.testing.assert_allclose(run.scores(edited + residue, rate).values, clean.values, atol=0.05)
    assert not clean.values[abs(clean.edges[:-1] % 0.5 - 0.375) < 0.05].any()


def test_silence_at_a_low_rate_is_not_filled_in(learned):
    assert not modsed_cli.load(project=learned).scores(np.zeros(24_000, np.float32), 8000).values.any()


def test_dropouts_and_dither_hold_no_event_and_hide_none(learned):
    run, dither = modsed_cli.load(project=learned), np.random.default_rng(0).integers(-1, 2, RATE) / np.float32(2**15)
    assert run.detect(noise(6, 0.003) * (np.arange(6 * RATE) % 4000 > 1200), RATE) == []
    later = [(onset + 1, offset + 1, label) for onset, offset, label in song(94)]
    assert_events(run.detect(np.append(dither, sound(song(94))), RATE), later, 0.1)


def test_sounds_that_were_never_labelled_are_no_events(learned):
    time = np.arange(8 * RATE) / RATE
    buzz, gate = 0.05 * np.sign(np.sin(2 * np.pi * 310 * time)), time % 0.4 < 0.09
    for other in (noise(8, 0.05, 1) * gate, buzz * gate):
        assert modsed_cli.load(project=learned).detect(noise(8, 0.002) + other, RATE) == []


def test_detect_names_the_recordings_that_are_unlike_training(copy):
    write_wave(copy / "new/alike.wav", sound(song(93), seed=93))
    write_wave(copy / "new/storm.wav", noise(6, 0.001).cumsum() % 0.5)
    for _ in range(2):  # the second time from stored results
        assert "for them: storm.wav." in modsed("detect", "new", "--out", "all.tsv").err


def test_upsampled_audio_is_treated_as_its_source_until_sound_appears_above_it(learned, caplog, tmp_path):
    run, held = modsed_cli.load(project=learned), [event for event in song(96) if event[2] != "high"]
    low = sound(held, rate=8000)
    upsampled = (soxr.resample(low, 8000, RATE) * 2**15).round() / 2**15
    assert_events(run.detect(upsampled, RATE), run.detect(low, 8000), 0.02)
    assert "upsampled from 8000 Hz lacks" in caplog.text
    stream = write_wave(tmp_path / "a.wav", upsampled).open("rb", buffering=0)
    assert_events(sorted(modsed_cli.detect_live(stream, run)), run.detect(low, 8000), 0.02)
    assert "high" in {event.label for event in run.detect(np.append(upsampled, sound(song(95))), RATE)}


def test_a_few_validation_events_cannot_condemn_a_run(copy):
    """Its one validation recording has 16 labels, none of them on a sound."""
    record(copy / "other", "v", [(at / 3, at / 3 + 0.08, "up") for at in range(1, 17)], sound([], seed=77))
    append(copy / "modsed.toml", '\n[splits.v]\nrole = "validation"\naudio = "other"\nlabels = "other"\n')
    modsed("features")
    assert "0.00 on 16 validation events" in modsed("finetune", "--steps", 80, "--set", "finetune.batch_strong=6").err


def test_a_missing_top_band_raises_nothing_and_its_classes_are_named(copy):
    held = [event for event in song(96) if event[2] != "high"]
    result = modsed("detect", write_wave(copy / "phone.wav", sound(held, rate=8000), 8000), "--format", "json")
    assert "cannot hold high." in result.err
    found = result.json["recordings"][0]["events"]
    assert len(found) >= len(held) - 1
    for event in found:
        assert any(label == event["label"] and on < event["offset"] and event["onset"] < off for on, off, label in held)


def test_an_export_with_its_metadata_gives_detects_events(copy):
    session, wave = onnxruntime.InferenceSession(modsed("export").out.strip()), sound(song(95)) + np.float32(0.1)
    assert_events(read_events(session, {"waveform": wave}), modsed_cli.load().detect(wave, RATE), 1e-3)


def test_a_run_that_learned_nothing_fails_and_is_not_the_default(copy):
    for _ in range(2):
        assert "1 steps are too few" in modsed("finetune", "--steps", 1, "--name", "bad", status=1).err
    assert modsed_cli.load().paths[0].name == "good" and modsed_cli.load("bad").classes
    made = {"validation", "cross-validation", "model.onnx"}
    for name in ("validation", "cross-validation"):
        (copy / "work/runs/good" / name).mkdir()
    (copy / "work/runs/good/model.onnx").touch()
    modsed("finetune", "--steps", 1, "--name", "good", "--force", status=1)
    assert not made & {path.name for path in (copy / "work/runs/good").iterdir()}
    assert "has learned anything" in modsed("detect", "field", status=1).err


def test_labels_that_do_not_fit_the_sound_are_the_named_cause(here):
    for number in range(10):
        record(here / "field", f"s{number}", song(number), sound([], seed=number))
    assert "sound like the rest" in modsed("finetune", "--project", start(here), "--steps", 20, status=1).err


def test_a_stopped_training_ends_with_the_same_weights(copy, monkeypatch):
    write_wave(copy / "field/night.wav", sound([], seed=50))
    modsed("init", "--from", "field")
    modsed("features")
    command, save = ("finetune", "--steps", 8, "--set", "finetune.learning_rate=1e-4", "--name"), Trainer._save
    modsed(*command, "whole", status=1)
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer, "_save", lambda loop: (save(loop), (_ for _ in ()).throw(modsed_cli.ModsedError("stop")))
        )
        modsed(*command, "parts", status=1)
    assert "carrying on from step 2" in modsed(*command, "parts", status=1).err
    assert same_weights(weights("work/runs/whole"), weights("work/runs/parts"))


def test_an_ensemble_trains_each_member_on_its_own_crops_and_gives_their_mean(copy):
    task = task_for(copy, members=2)
    batch, (first, second) = task.batch(0, []), task.student.members
    assert not batch["mels"].equal(batch["1.mels"]) and first.front.mean.equal(second.front.mean)
    task(batch)["loss"].backward()
    assert first.head.at_least.weight.grad.any() and second.head.at_least.weight.grad.any()

    modsed("finetune", "--steps", 4, "--set", "finetune.members=2", "--name", "two", status=1)
    network, mels = modsed_cli.load("two").members[0].network, task.sampler.fill(batch)["mels"]
    own = [member(mels).frames for member in network.members]
    assert not own[0].allclose(own[1]) and network.outputs(mels)[..., :4].allclose((own[0] + own[1]) / 2)


def test_modvae_encoders_and_strf_are_branches_too(copy):
    modsed("pretrain", "--steps", 1, "--fc", 10)
    flags = "--init", "modvae", "--strf", "--lags", 4, "--steps", 1, "--set", "finetune.learning_rate=1e-12"
    modsed("finetune", *flags, "--name", "more", status=1)
    run, encoder = weights("work/runs/more"), weights("work/encoders/modvae-10", "encoder")
    torch.testing.assert_close(
        run["weights.branches.1.members.0.means.weight"], encoder["weights.encoder.means.weight"]
    )
    assert any("rate_logits" in name for name in run)


def test_a_networks_labels_are_used_only_where_it_is_sure():
    scores = torch.tensor([[0.9, 0.05], [0.1, 0.1], [0.45, 0.45], [0.9, 0.4], [0.8, 0.9]])
    targets, sure = model_labels(torch.cat([scores, torch.full((5, 2), 0.25)], 1), [True, True])
    assert sure.tolist() == [True, True, False, False, True]
    assert targets[sure].tolist() == [[1, 0, 0.25, 0], [0, 0, 0, 0], [1, 1, 0.25, 0.25]]


def test_after_few_examples_only_what_the_network_finds_empty_is_used():
    targets, sure = model_labels(torch.tensor([[0.9, 0], [0.1, 0], [0.01, 0.9]]), [True, False], few=True)
    assert sure.tolist() == [False, False, True] and not targets.any()


def test_many_classes_get_less_variation_and_fewer_distractors():
    auto = Finetune(distractors=None, variation=None, frequency_shift=0.05, time_stretch=0.2)
    settled = [for_classes(auto, classes) for classes in (3, 12, 48)]
    expected = [(0.35, 0.05, 0.2), (0.35, 0.05, 0.2), (0.0875, 0.025, 0.1)]
    np.testing.assert_allclose([(s.distractors, s.frequency_shift, s.time_stretch) for s in settled], expected)
    assert for_classes(settled[2], 48) == settled[2]


def test_a_rare_class_is_background_whatever_the_network_says():
    targets, sure = model_labels(torch.tensor([[0.9, 0.05], [0.1, 0.9], [0.9, 0.4]]), [True, False])
    assert sure.all() and targets.tolist() == [[1, 0], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("there", "finding"),
    [({"up"}, "is full of up, and teaches"), ({"down"}, "holds little of up, and is their background")],
)
def test_unlabelled_audio_teaches_what_it_is_full_of_and_is_background_for_the_rest(here, there, finding):
    """The labelled recordings hold nothing but the target, so only the unlabelled ones show what it is not."""
    for number in range(6):
        events = [event for event in song(number) if event[2] == "up"]
        record(here / "field", f"s{number}", events, sound(events, seed=number))
    write_wave(here / "field/night.wav", sound([event for event in song(50, 60) if event[2] in there], 60, 50))
    flags = "--steps", 120, "--set", "finetune.batch_strong=6", "--set", "finetune.distractors=0"
    assert finding in modsed("finetune", "--project", start(here), *flags).err
    run = modsed_cli.load()
    ups, downs = ([event for event in song(99, 12) if event[2] == label] for label in ("up", "down"))
    assert len(run.detect(sound(ups, 12, 99), RATE)) > len(ups) / 2
    assert len(run.members[0].network.members) == (1 if "up" in there else 3)
    if "up" not in there:
        assert run.detect(sound(downs, 12, 99), RATE) == []


def test_a_little_unlabelled_audio_takes_a_little_of_each_step(copy):
    write_wave(copy / "field" / "night.wav", sound(song(50), seed=50))
    modsed("init", "--from", "field")
    modsed("features")
    assert task_for(copy).sampler.rows["unlabeled"] == slice(12, 14)  # 6 s beside 60


@pytest.mark.parametrize(("role", "seed"), [("weak", 0), ("weak", 1), ("weak", 2), ("soft", 0)])
def test_tags_or_soft_labels_alone_are_enough(here, role, seed):
    rows = ["filename\tevent_labels" if role == "weak" else "filename\tonset\toffset\tevent_label\tvalue"]
    for number in range(24):
        events = [
            (number % 4 / 4, number % 4 / 4 + 1, label) for label in ["drone", "high"][number % 3 :][: 1 + number % 2]
        ]
        write_wave(here / "field" / f"{number}.wav", sound(events, 2, number))
        soft = [f"{number}.wav\t{on}\t{off}\t{label}\t0.8" for on, off, label in events or [(0, 1, "drone")]]
        soft = soft if events else [soft[0].replace("0.8", "0")]
        rows += [f"{number}.wav\t{','.join(label for *_, label in events)}"] if role == "weak" else soft
    (here / "labels.tsv").write_text("\n".join(rows))
    (here / "modsed.toml").write_text(
        f'[features]\nn_mels = 32\nlevel = "relative"\n{NARROW}\ntime_pool = 1\nclip_seconds = 2\n'
        f'[finetune]\nrecipe = "auto"\n[splits.all]\nrole = "{role}"\naudio = "field"\nlabels = "labels.tsv"'
    )
    modsed("features")
    modsed("finetune", "--steps", 120, "--seed", seed)
    events = [(0.5, 1.5, "drone"), (2.5, 3.5, "high")]
    assert_events(modsed_cli.load().detect(sound(events, 4, 99), RATE), events, 0.45 if role == "weak" else 0.1)


def test_a_class_is_drawn_as_the_root_of_its_count(here):
    for number in range(17):
        events = [(1, 1.1, "up" if number else "down")]
        record(here / "field", f"s{number}", events, sound(events, 2, seed=number))
    (here / "modsed.toml").write_text(
        '[finetune]\nrecipe = "auto"\n[splits.all]\nrole = "strong"\naudio = "field"\nlabels = "field"'
    )
    modsed("features")
    sampler, random = task_for(here).sampler.pools["strong"], np.random.default_rng(0)
    sampler.anywhere = 0
    rare = sum(sampler.draw(random).segment.recording.name == "s0.wav" for _ in range(2000))
    assert rare / 2000 == pytest.approx(1 / (1 + 4), abs=0.03)


def test_only_labelled_time_is_trained_on(here):
    """The calls after 3 s have no labels. Wherever one is heard in a valid frame, its target must be on."""
    for number in range(3):
        calls = [event for event in song(number, 12) if event[2] == "high"]
        marks = [(0, 3, "_labelled"), (1, 1.5, "_ignore")]
        said = [event for event in calls if event[0] < 3 and not 1 <= event[0] < event[1] <= 1.5]
        record(here / "field", f"s{number}", said + marks, sound(calls, 12, seed=number))
    task, left_out = task_for(start(here)), 0
    task.sampler.overlay = 0
    for step in range(10):
        batch = task.reader.fill(task.batch(step, []))
        mels = batch["mels"][torch.arange(len(batch["mels"]))[:, None], batch["places"].long()].amax(-1)
        loud = -torch.nn.functional.max_pool1d(-mels, 9, 1, 4) > mels.max() - 10
        assert (batch["targets"][..., 0][loud & (batch["valid"] > 0)] > 0).all()
        left_out += int((loud & (batch["valid"] == 0)).sum())
    assert left_out > 100


@pytest.mark.parametrize("rate", [192_000, 384_000])
def test_ultrasound_gets_its_own_front_end(here, rate):
    for number in range(3):
        events = [
            (round(0.05 + 0.09 * k + 0.01 * number, 3), round(0.056 + 0.09 * k + 0.01 * number, 3), "down")
            for k in range(10)
        ]
        record(here / "field", f"b{number}", events, sound(events, 1, number, rate, pitch=24), rate)
    assert "kHz" in modsed("init", "--from", "field", "--preset", "small").out
    grid = Project.open(here).grid
    assert 10_000 < grid.features.f_min < 36_000 and 60_000 < grid.features.top_hz <= 96_000
    assert 8 < 0.006 * grid.rate < 40 and grid.features.window_length / grid.features.sample_rate < 0.003


def test_long_sounds_get_long_frames(here):
    for number in range(3):
        events = [(2 + number, 22, "drone")]
        record(here / "field", f"r{number}", events, sound(events, 30, number))
    modsed("init", "--from", "field", "--preset", "small")
    grid = Project.open(here).grid
    assert grid.sizes.clip_seconds > 20 and grid.features.f_min < 500 < grid.features.top_hz < 4000


@pytest.mark.parametrize(("events", "earlier_is_kept"), [(25, False), (400, True)])
def test_earlier_weights_need_a_lead_that_chance_does_not_explain(copy, monkeypatch, events, earlier_is_kept):
    record(copy / "other", "v", [(at / 10, at / 10 + 0.08, "up") for at in range(events)], sound([], 41, seed=77))
    append(copy / "modsed.toml", '\n[splits.v]\nrole = "validation"\naudio = "other"\nlabels = "other"\n')
    modsed("features")
    scores = iter([0.5, 0.8, 0.7, 0.68])
    monkeypatch.setattr(Validator, "figures", lambda *_: {"event_f1": next(scores)})
    modsed("finetune", "--name", "brief", "--steps", 8, status=None)
    assert json.loads((copy / "work/runs/brief/history.json").read_text())["best_step"] == (4 if earlier_is_kept else 8)
