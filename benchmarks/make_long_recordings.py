"""Joins ESC-10 soundscapes into recordings of minutes, in MAESTRO's layout or with Audacity label tracks.

    python benchmarks/make_long_recordings.py make_soundscapes.py OUT [--audacity]

The first argument is the script that mixes the ESC-10 soundscapes. Fold k is mixed from ESC-10's fold k alone, so
folds share no source recording. A second's soft label is the share of it that the class covers; its hard label is
whether that is at least a half.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import soundfile

from modsed_cli.annotations.writers import tsv_text
from modsed_cli.core import files
from modsed_cli.project_setup.manifests import manifest_text

FOLDS, RECORDINGS_PER_FOLD, CLIPS_PER_RECORDING, CLIP_SECONDS = 5, 6, 18, 10


def recordings(mixer):
    for fold in range(1, FOLDS + 1):
        for number in range(RECORDINGS_PER_FOLD):
            random = np.random.default_rng([fold, number])
            clips = [mixer["soundscape"](random, str(fold)) for _ in range(CLIPS_PER_RECORDING)]
            events = [
                (onset + index * CLIP_SECONDS, offset + index * CLIP_SECONDS, label)
                for index, (_, found) in enumerate(clips)
                for onset, offset, label in found
            ]
            yield f"scene{fold}", f"scene{fold}_{number:02d}", np.concatenate([wave for wave, _ in clips]), events


def shares(events):
    covered = {}
    for onset, offset, label in events:
        for second in range(int(onset), int(np.ceil(offset))):
            covered[second, label] = covered.get((second, label), 0) + min(offset, second + 1) - max(onset, second)
    return [(second, second + 1, label, round(share, 4)) for (second, label), share in sorted(covered.items())]


def write_audio(path, wave, rate):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, "PCM_16")


def write_audacity(mixer, out):
    for _, name, wave, events in recordings(mixer):
        write_audio(out / f"{name}.wav", wave, mixer["RATE"])
        files.write(out / f"{name}.txt", tsv_text((f"{on:.6f}", f"{off:.6f}", label) for on, off, label in events))


def write_maestro(mixer, out):
    hard, names = [("filename", "onset", "offset", "event_label")], []
    for scene, name, wave, events in recordings(mixer):
        write_audio(out / "development_audio" / scene / f"{name}.wav", wave, mixer["RATE"])
        files.write(out / "development_annotation" / f"soft_labels_{scene}" / f"{name}.txt", tsv_text(shares(events)))
        hard += [(f"{name}.wav", *row[:3]) for row in shares(events) if row[3] >= 0.5]
        names.append(f"{scene}/{name}")
    files.write(out / "metadata" / "gt_dev.csv", tsv_text(hard))
    for fold in range(1, FOLDS + 1):
        purposes = {f"scene{fold}": "test", f"scene{fold % FOLDS + 1}": "val"}
        for purpose in ("train", "val", "test"):
            listed = [name for name in names if purposes.get(name.partition("/")[0], "train") == purpose]
            files.write(out / "development_folds" / f"fold{fold}_{purpose}.csv", "\n".join(["filename", *listed, ""]))
    manifest = manifest_text("maestro", None, "small")
    # Other classes than MAESTRO's, and shorter sequences in smaller batches for a CPU.
    manifest = 'preset = "small"\n\n' + manifest[manifest.index("[splits.") :]
    manifest = manifest.replace("clip_seconds = 40  # 200 frames", "clip_seconds = 10")
    files.write(out / "modsed.toml", manifest.replace("epochs = 150\nbatch_soft = 32", "steps = 300"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mixer")
    parser.add_argument("out", type=Path)
    parser.add_argument("--audacity", action="store_true")
    arguments = parser.parse_args()
    (write_audacity if arguments.audacity else write_maestro)(runpy.run_path(arguments.mixer), arguments.out)
