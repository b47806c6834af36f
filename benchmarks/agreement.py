"""How many of --plain's events the fast path gives too.

python benchmarks/agreement.py RUN FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import modsed_cli
from modsed_cli.audio.finding import find_audio
from modsed_cli.core.caller import command_line
from modsed_cli.metrics.matching import match


def main(checkpoint, folder):
    plain, fast = (modsed_cli.load(checkpoint, plain=plain) for plain in (True, False))
    expected = found = matched = identical = 0
    for path in find_audio(Path(folder)):
        theirs, ours = plain.detect(path), fast.detect(path)
        expected, found = expected + len(theirs), found + len(ours)
        matched += len(pairs := match(theirs, ours))
        identical += sum(np.allclose(theirs[one][:2], ours[other][:2], rtol=0, atol=1e-4) for one, other in pairs)
    print(f"--plain gives {expected} events, and the fast path {found}.")
    print(f"{matched / expected:.2%} of them are matched, and {identical / expected:.2%} lie within 0.1 ms.")


if __name__ == "__main__":
    with command_line():
        main(*sys.argv[1:])
