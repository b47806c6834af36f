from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import modsed_cli
from modsed_cli.cli.options import HERE, PresetChoice, numbers
from modsed_cli.config import limits
from modsed_cli.core.errors import UsageError


def synth(
    soundbank: Annotated[Path, Argument(help="A folder with a folder of isolated sounds for each class.")],
    out: Annotated[Path, Option("--out", "--project", metavar="DIR", help="Where the new project goes.")] = HERE,
    backgrounds: Annotated[
        Path | None, Option(metavar="DIR", help="By default SOUNDBANK/backgrounds, or noise.")
    ] = None,
    clips: Annotated[int, Option(min=1, help="For training; validation and test get 15% as many each.")] = 2000,
    seconds: Annotated[float, Option(min=1, max=3600, help="A clip's length.")] = 10,
    snr: Annotated[str, Option(metavar="LOW,HIGH", help="A sound's level over the background, in dB.")] = "6,30",
    sounds: Annotated[int, Option(min=1, help="The most sounds in a clip.")] = 4,
    polyphony: Annotated[int, Option(min=1, help="The most sounds at a time.")] = 2,
    min_gap: Annotated[float, Option(min=0, help="A shorter pause, in seconds, does not end an event.")] = 0.3,
    sample_rate: Annotated[int, Option(min=1000, max=limits.SAMPLE_RATE)] = 16_000,
    seed: Annotated[int, Option(min=0)] = 0,
    preset: PresetChoice = None,
    force: Annotated[bool, Option("--force", help="Replace the project in --out, edited or not.")] = False,
) -> None:
    """Mix isolated sounds into a project of labelled soundscapes."""
    levels = numbers(snr, "--snr", float) or []
    if not 1 <= len(levels) <= 2 or not -100 <= levels[0] <= levels[-1] <= 100:
        raise UsageError(f"--snr takes a level or a range in dB, such as 6,30; not '{snr}'.")

    from modsed_cli.cli.tables import show

    path, made, unreadable = modsed_cli.synth(
        soundbank,
        out,
        backgrounds=backgrounds,
        clips=clips,
        seconds=seconds,
        snr=(levels[0], levels[-1]),
        sounds=sounds,
        polyphony=polyphony,
        min_gap=min_gap,
        sample_rate=sample_rate,
        seed=seed,
        preset=preset,
        force=force,
    )
    rows = [[split, str(len(found)), str(sum(len(clip.events) for clip in found))] for split, found in made.items()]
    show([["split", "clips", "events"], *rows])
    print(f"Wrote {path}. Next, in its folder: `modsed features`.")
    if unreadable:
        raise Exit(1)
