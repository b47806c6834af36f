"""`detect` with a Whisper run, against that model's encoder alone as transformers runs it: float32, padded to 30 s.

python benchmarks/pretrained_speed.py RUN FOLDER_OF_10_S_CLIPS
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from workloads import RATE, timed

import modsed_cli
from modsed_cli.audio.sound import Sound
from modsed_cli.core.caller import command_line

CLIPS = 18


def main(run_path, folder):
    run = modsed_cli.load(run_path)
    source = run.members[0].header.architecture.embedding.source
    encoder = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).encoder
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)

    def padded(wave):
        for start in range(0, len(wave), 30 * RATE):
            with torch.inference_mode():
                encoder(**extractor(wave[start : start + 30 * RATE], sampling_rate=RATE, return_tensors="pt"))

    clips = [Sound(path).read(RATE) for path in sorted(Path(folder).glob("*.wav"))[:CLIPS]]
    padded(clips[0])
    run.detect(clips[0], RATE)
    for title, waves in {"10 s clips": clips, "one long recording": [np.concatenate(clips)]}.items():
        theirs = timed(lambda waves=waves: [padded(wave) for wave in waves], 3)[0]
        ours = timed(lambda waves=waves: [run.detect(wave, RATE) for wave in waves], 3)[0]
        print(f"{title}: {theirs:.2f} s against {ours:.2f} s, {theirs / ours:.1f} times faster", flush=True)


if __name__ == "__main__":
    with command_line():
        main(*sys.argv[1:])
