"""Starting from one's own recordings or sounds, and the report."""

import os
import shutil

import numpy as np
import pytest
import soundfile
from helpers import AWKWARD, RATE, modsed, tones, write_wave
from playwright.sync_api import sync_playwright

import modsed_cli
from modsed_cli.config.project import Project
from modsed_cli.data.splits import read_splits


def record(folder, name, events, seconds, rate=RATE):
    write_wave(folder / f"{name}.wav", tones(events, seconds, rate, seed=list(name.encode())), rate)
    (folder / f"{name}.txt").write_text("".join(f"{on}\t{off}\t{label}\n" for on, off, label in events))


def test_short_events_get_a_finer_front_end_that_every_stage_works_with(here):
    for number in range(4):
        record(here / "birds", f"b{number}", [(0.3 * k + 0.1, 0.3 * k + 0.15, AWKWARD) for k in range(16)], 5, 48000)
    assert "finer front end" in modsed("init", "--from", "birds", "--preset", "small").err
    grid = Project.open(here).grid
    assert grid.features.sample_rate == 32000 and 0.05 * grid.rate >= 3
    modsed("features")
    modsed("pretrain", "--fc", "10", "--steps", 2)
    assert modsed("ripple-probe", "--json").json["encoders"][0]["rates_hz"][-1] == 30
    modsed("finetune", "--steps", 60, "--init", "modvae")
    found = modsed_cli.load().detect("birds/b0.wav")
    np.testing.assert_allclose([event.onset for event in found], 0.3 * np.arange(16) + 0.1, atol=0.025)


def test_synth_labels_what_it_mixes_and_keeps_sources_apart(here):
    time = np.arange(RATE) / RATE
    for label, base in (("low", 300), ("high", 3000)):
        for number in range(5):  # each source has its own pitch, and silence around it
            for take in "AB":
                sound = np.pad(np.sin(2 * np.pi * (base + 200 * number) * time), (4000, 4000 + ord(take)))
                write_wave(here / "bank" / label / f"{number}-{take}.wav", 0.5 * sound)
    write_wave(here / "bank" / "backgrounds" / "room.wav", tones([], 20))
    for out in ("one", "two"):
        modsed("synth", "bank", "--out", out, "--clips", 20, "--snr", "30", "--polyphony", 1)
    assert all(
        path.read_bytes() == (here / "two" / path.relative_to(here / "one")).read_bytes()
        for path in here.glob("one/**/*.*")
    )
    splits_by_pitch = {}
    for each in read_splits(Project.open(here / "one")):
        wave, labelled = soundfile.read(each.path)[0], np.zeros(10 * RATE, bool)
        for onset, offset, label, *_ in each.listing.events:
            span = slice(round(onset * RATE), round(offset * RATE))
            pitch = np.abs(np.fft.rfft(wave[span], RATE)).argmax()
            assert (pitch > 2000) == (label == "high") and not labelled[span][20:-20].any()
            labelled[span] = True
            splits_by_pitch.setdefault(pitch, set()).add(each.split)
        assert 20 * np.log10(wave[labelled].std() / wave[~labelled].std()) == pytest.approx(30, abs=1)
    assert len(splits_by_pitch) == 10 and all(len(splits) == 1 for splits in splits_by_pitch.values())
    assert "already there" in modsed("synth", "bank", "--out", "one", status=1).err


def test_the_demo_runs_every_stage(here, monkeypatch):
    monkeypatch.setattr("modsed_cli.starting.demo.CLIPS", 20)
    monkeypatch.setattr("modsed_cli.starting.demo.SETTINGS", {"pretrain": {"steps": 2}, "finetune": {"steps": 2}})
    assert "on 3 clips" in modsed("demo", "new").out
    assert len(list(here.glob("new/work/runs/*/report.html"))) == 1
    assert "not empty" in modsed("demo", ".", status=1).err


def test_the_modulation_spectrum_finds_each_classs_rate(here):
    time, random = np.arange(20 * RATE) / RATE, np.random.default_rng(0)
    for rate in (2, 6):
        noise = random.normal(0, 0.05, len(time)) * (1 + 0.9 * np.sin(2 * np.pi * rate * time))
        write_wave(here / f"{rate}.wav", noise).with_suffix(".txt").write_text(f"0\t20\t${rate}^$\n")
    modsed("init", "--from", ".", "--preset", "small")
    modsed("features")
    classes = modsed("modulation-spectrum", "--json").json["classes"]
    assert [each["rate_quartiles_hz"][1] for each in classes.values()] == pytest.approx([2, 6], abs=0.4)


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="chromium is not installed")
def test_the_report_in_a_browser(project):
    with (project / "test.tsv").open("a") as labels:  # one event that is not there, and one that is not labelled
        write_wave(project / "test" / "<i>.wav", tones([(0.2, 1.5, "hum")], 3))
        labels.write(f"<i>.wav\t2\t2.8\t{AWKWARD}\n")
    path = project / modsed("report").out.strip()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.locator("td").first.inner_text() == AWKWARD and page.locator("b, i").count() == 0
        assert sum("<i>.wav" in text for text in page.locator("figcaption").all_inner_texts()) == 2
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") >= 7
        page.wait_for_function("[...document.querySelectorAll('audio')].every(player => player.duration > 0.5)")
        assert page.locator("audio").count() == page.locator("figure").count()
