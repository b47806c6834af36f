"""`modsed synth`: mixes isolated sounds into a project of labelled soundscapes."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from modsed_cli.annotations.writers import AnnotatedRecording
from modsed_cli.api.options import HERE, Option, Options, PresetChoice, numbers, takes
from modsed_cli.config import limits
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError


@dataclass
class SynthOptions(Options):
    soundbank: Annotated[Path, Option("A folder with a folder of isolated sounds for each class.", is_argument=True)]
    out: Annotated[Path, Option("Where the new project goes.", "DIR", alias="--project")] = HERE
    _: KW_ONLY
    backgrounds: Annotated[Path | None, Option("By default SOUNDBANK/backgrounds, or noise.", "DIR")] = None
    clips: Annotated[int, Option("For training; validation and test get 15% as many each.", least=1)] = 2000
    seconds: Annotated[float, Option("A clip's length.", least=1, most=3600)] = 10
    snr: Annotated[
        tuple[float, ...],
        Option("A sound's level over the background, in dB.", "LOW,HIGH", parse=numbers("--snr", float, "6,30")),
    ] = (6, 30)
    sounds: Annotated[int, Option("The most sounds in a clip.", least=1)] = 4
    polyphony: Annotated[int, Option("The most sounds at a time.", least=1)] = 2
    min_gap: Annotated[float, Option("A shorter pause, in seconds, does not end an event.", least=0)] = 0.3
    sample_rate: Annotated[int, Option("Of the clips.", least=1000, most=limits.SAMPLE_RATE)] = 16_000
    seed: Annotated[int, Option("One seed gives the same clips.", least=0)] = 0
    preset: PresetChoice = None
    force: Annotated[bool, Option("Replace the project in --out, edited or not.")] = False

    def check(self) -> None:
        if not 1 <= len(self.snr) <= 2 or not -100 <= self.snr[0] <= self.snr[-1] <= 100:
            raise UsageError(f"{option('snr')} takes a level or a rising range, from -100 to 100 dB, such as 6,30.")


class Soundscapes(NamedTuple):
    project_file: Path
    clips: dict[str, list[AnnotatedRecording]]  # by split
    failed: int  # sources that could not be read


@takes(SynthOptions)
def synth(options: SynthOptions) -> Soundscapes:
    """Mixes the sounds in `soundbank`, which has a folder for each class, into a project in `out`."""
    from modsed_cli.project_setup.front_end import preset_for_this_machine
    from modsed_cli.project_setup.manifests import free_project_file
    from modsed_cli.project_setup.mixer import Mixing
    from modsed_cli.project_setup.synthesis import synthesise

    path, snr = free_project_file(options.out, options.force), (options.snr[0], options.snr[-1])
    mixing = Mixing(options.sample_rate, options.seconds, snr, options.sounds, options.polyphony, options.min_gap)
    preset = options.preset or preset_for_this_machine()
    clips, failed = synthesise(
        options.soundbank, options.out, options.clips, mixing, options.backgrounds, options.seed, preset, options.force
    )
    return Soundscapes(path, clips, failed)
