"""How many of --plain's events the fast path gives too.

python benchmarks/agreement.py RUN FOLDER
"""

import sys
from pathlib import Path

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
        matched += len(match(theirs, ours))
        identical += len({event[:3] for event in theirs} & {event[:3] for event in ours})
    print(f"--plain gives {expected} events, and the fast path {found}.")
    print(f"{matched / expected:.2%} of them are matched, and {identical / expected:.2%} have the very same times.")


if __name__ == "__main__":
    with command_line():
        main(*sys.argv[1:])
