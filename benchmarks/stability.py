"""The share of a run's events that stay when a recording is changed in a way that should not matter.

python benchmarks/stability.py RUN FOLDER [--every N]

An event stays if one of its class matches it, as in `score`. FOLDER holds FLAC files, of which every Nth is used.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

import modsed_cli
from modsed_cli.metrics.matching import match

SHIFT_SECONDS, DITHER_SECONDS = 0.37, 3


def changes(wave, rate, another):
    """Each changed wave, with the samples by which the original is delayed in it."""
    shift, dither = int(SHIFT_SECONDS * rate), np.random.default_rng(0).integers(-1, 2, DITHER_SECONDS * rate) / 2**15
    return {
        "20 dB softer, with a DC offset of 0.05": (wave / 10 + 0.05, 0),
        "20 dB softer, rounded to 16 bits": ((wave / 10 * 2**15).round() / 2**15, 0),
        "after 0.37 s of zeros": (np.pad(wave, (shift, 0)), shift),
        "after 3 s of dither": (np.append(dither, wave), len(dither)),
        "without its first 0.37 s": (wave[shift:], -shift),
        "joined to another recording": (np.append(another, wave), len(another)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    run, paths = modsed_cli.load(options.run), sorted(options.folder.glob("*.flac"))[:: options.every]
    stayed, events, in_dither = Counter(), Counter(), 0
    for path, before in zip(paths, paths[-1:] + paths, strict=False):
        wave, rate = soundfile.read(path)
        original = run.detect(wave, rate)
        for name, (changed, delay) in changes(wave, rate, soundfile.read(before)[0]).items():
            found = [
                e._replace(onset=e.onset - delay / rate, offset=e.offset - delay / rate)
                for e in run.detect(changed, rate)
            ]
            kept = [event for event in original if event.onset >= -delay / rate]
            stayed[name] += len(match(kept, found))
            events[name] += len(kept)
            if "dither" in name:
                in_dither += any(event.onset + event.offset < 0 for event in found)
    for name, count in events.items():
        print(f"{name}: {stayed[name] / max(count, 1):.1%} of {count}")
    print(f"{in_dither} of {len(paths)} recordings have an event inside the dither")


if __name__ == "__main__":
    main()
