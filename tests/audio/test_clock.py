"""Recordings' clock times."""

import pytest
from helpers import tones, write_wave

from modsed_cli.audio.clock import Clock, zone_named


@pytest.mark.parametrize(
    ("name", "clock", "start"),
    [
        ("20240501_053000.WAV", Clock(), "2024-05-01T05:30:00"),
        ("SM4_0+1_20240501$053000.wav", Clock(zone=zone_named("UTC-3:30")), "2024-05-01T05:30:00-03:30"),
        ("5E90A4D4.WAV", Clock(), "2020-04-10T16:54:44+00:00"),
        (
            "20240501_053000.wav",
            Clock(None, zone_named("europe/paris"), zone_named("UTC")),
            "2024-05-01T07:30:00+02:00",
        ),
        ("01-05-24/x5h30.wav", Clock("%d-%m-%y/x%Hh%M"), "2024-05-01T05:30:00"),
        ("20241301_053000.wav", Clock(), None),
        ("60000001.wav", Clock(), None),
    ],
)
def test_times_in_names(name, clock, start):
    found = clock.start(name)
    assert (found and found.isoformat()) == start


@pytest.mark.parametrize(
    ("name", "chunk", "body", "start"),
    [
        ("a.wav", b"guan", b"GUANO|Version: 1.0\nTimestamp: 2024-05-01 05:30:00-4:00\n", "2024-05-01T05:30:00-04:00"),
        ("a.wav", b"bext", bytes(320) + b"2024:05:0105.30.00" + bytes(264), "2024-05-01T05:30:00"),
        (
            "20240501_054000.wav",
            b"LIST",
            b"INFOICMT....Recorded at 05:30:00 01/05/2024 (UTC+1)",
            "2024-05-01T05:40:00+01:00",
        ),
    ],
)
def test_times_in_metadata(tmp_path, name, chunk, body, start):
    with write_wave(tmp_path / name, tones([], 0.1)).open("ab") as file:
        file.write(chunk + len(body).to_bytes(4, "little") + body)
    assert Clock().start(name, tmp_path / name).isoformat() == start
