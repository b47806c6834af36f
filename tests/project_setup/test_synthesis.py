"""`modsed synth`."""

import numpy as np
import pytest
import soundfile
from helpers import RATE, modsed, tones, write_wave

from modsed_cli.config.project import Project
from modsed_cli.data.splits import read_splits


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
        for onset, offset, label, *_ in each.annotation.events:
            span = slice(round(onset * RATE), round(offset * RATE))
            pitch = np.abs(np.fft.rfft(wave[span], RATE)).argmax()
            assert (pitch > 2000) == (label == "high") and not labelled[span][20:-20].any()
            labelled[span] = True
            splits_by_pitch.setdefault(pitch, set()).add(each.split)
        assert 20 * np.log10(wave[labelled].std() / wave[~labelled].std()) == pytest.approx(30, abs=1)
    assert len(splits_by_pitch) == 10 and all(len(splits) == 1 for splits in splits_by_pitch.values())
    assert "already there" in modsed("synth", "bank", "--out", "one", status=1).err
