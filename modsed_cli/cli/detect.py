import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Argument, Exit, Option

from modsed_cli.cli.options import HERE, Device, Plain, Postprocessing, ProjectFolder, Runs
from modsed_cli.cli.survey_options import (
    RecorderTimezone,
    Replace,
    TimePattern,
    Timezone,
    clock_from,
    shown_progress,
    target_of,
)
from modsed_cli.console import log
from modsed_cli.errors import UsageError

if TYPE_CHECKING:
    from modsed_cli.data.audio.pipe import Pipe

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
FORMAT_BY_ENDING = {".csv": "csv", ".json": "json"}
PerClass = Annotated[int | None, Option(min=1, metavar="N", help="Cut only these N clips of each class.")]


def detect(
    audio: Annotated[list[Path], Argument(help="Audio or video files, folders of them, or - for a stream on stdin.")],
    runs: Runs = None,
    kind: Annotated[Format | None, Option("--format", help="By default tsv, or as --out ends.")] = None,
    out: Annotated[
        str | None, Option(metavar="PATH", help="A file or, without an ending, a folder with a file per recording.")
    ] = None,
    channel: Annotated[str | None, Option(metavar="N|each", help="From 1; by default channels are averaged.")] = None,
    classes: Annotated[list[str] | None, Option("--class", metavar="NAME", help="Keep only this; repeat it.")] = None,
    thresholds: Annotated[
        list[str] | None,
        Option("--threshold", metavar="[CLASS=]X", help="From 0 to 1, in place of the tuned; repeat it for classes."),
    ] = None,
    precision: Annotated[
        float | None, Option(min=0, max=1, help="Take thresholds at which this share was right on validation.")
    ] = None,
    merge_gap: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Join a class's events across gaps up to this long.")
    ] = None,
    min_duration: Annotated[float, Option(min=0, metavar="SECONDS", help="Drop shorter events, after merging.")] = 0,
    postprocess: Postprocessing = None,
    confidence: Annotated[bool, Option("--confidence", help="Add a confidence column to the TSV.")] = False,
    clock: Annotated[bool, Option("--clock", help="Add a column with each event's clock time.")] = False,
    time_pattern: TimePattern = None,
    timezone: Timezone = None,
    recorder_timezone: RecorderTimezone = None,
    clips: Annotated[Path | None, Option(metavar="DIR", help="Cut events out, into a folder for each class.")] = None,
    padding: Annotated[float, Option(min=0, metavar="SECONDS", help="Sound on each side of a clip.")] = 0.5,
    most_confident: PerClass = None,
    least_confident: PerClass = None,
    scores: Annotated[Path | None, Option(metavar="DIR", help="Also write frame scores, as DCASE files.")] = None,
    plot: Annotated[bool, Option("--plot", help="Draw each recording, beside --out or in plots/.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Recordings at once; by default one for each core.")] = None,
    force: Replace = False,
    project: ProjectFolder = HERE,
    plain: Plain = False,
    device: Device = None,
) -> None:
    """Find events in recordings, or in live sound."""
    (target, is_folder), live = target_of(out), Path("-") in audio
    threshold, class_thresholds = _thresholds(thresholds or [])
    if not math.isfinite((precision or 0) + (merge_gap or 0) + min_duration + padding):
        raise UsageError("--precision, --merge-gap, --min-duration and --padding take finite numbers.")
    if precision is not None and threshold is not None:
        raise UsageError("Give --precision or one --threshold for all classes, not both.")
    if (most_confident or least_confident) and not clips:
        raise UsageError("--most-confident and --least-confident choose among clips. Add --clips DIR.")
    if live and (len(audio) > 1 or target or clips or scores or plot):
        raise UsageError("A stream goes with no other audio, --out, --clips, --scores or --plot. Save it with > FILE.")
    heard, times = _channel(channel), clock_from(time_pattern, timezone, recorder_timezone)
    plots = (target if is_folder else target.parent) if target else Path("plots")
    kind = kind or cast(Format, FORMAT_BY_ENDING.get(target.suffix.lower() if target else "", "tsv"))
    with _standard_input() if live else nullcontext() as pipe:
        from modsed_cli.inference.detection import OneRecordingAFile, detect_all
        from modsed_cli.inference.request import Request
        from modsed_cli.inference.run import Run
        from modsed_cli.inference.selection import Selection
        from modsed_cli.inference.workers import usable_cores
        from modsed_cli.surveys.clips import Clips

        request = Request(
            kind,
            target,
            is_folder,
            heard,
            Selection(classes or (), threshold, class_thresholds, precision, merge_gap, min_duration, postprocess),
            confidence,
            times,
            clock or (kind != "audacity" and bool(time_pattern or timezone or recorder_timezone)),
            scores,
            plots if plot else None,
            Clips(clips, padding, most_confident, least_confident) if clips else None,
            force,
        )
        run = Run.open(project, runs, plain, device)
        if kind == "raven" and not run.bands:
            log.info("This run does not know its classes' frequency ranges, so the boxes span the whole band.")
        if pipe:
            from modsed_cli.inference.live import detect_live

            return detect_live(run, pipe, request, sys.stdout)
    try:
        with shown_progress("detect") as hook:
            done = detect_all(run, audio, request, output=sys.stdout, workers=workers or usable_cores(), progress=hook)
    except OneRecordingAFile as error:
        raise UsageError(f"{error} Pass --out FOLDER.") from error
    if done.recalled:
        log.info(f"Heard {done.heard} new recording(s); {done.recalled} had been heard before.")
    if request.clock_column and done.undated:
        log.warning(f"{done.undated} recording(s) have no clock time. --time-pattern says how their names give it.")
    if clips:
        log.info(f"There are {done.clips} clip(s) of these events in {clips}.")
    if plot:
        log.info(f"The plots are in {plots}.")
    if done.failed:
        raise Exit(1)


def _channel(text: str | None) -> int | Literal["each"] | None:
    if text is None:
        return None
    if text.lower() in ("each", "all"):
        return "each"
    if not text.isdecimal() or not int(text):
        raise UsageError(f"--channel takes a number from 1 up, or each; not '{text}'.")
    return int(text)


def _thresholds(texts: list[str]) -> tuple[float | None, dict[str, float]]:
    """The one for all classes, and those for single ones."""
    given = {}
    for text in texts:
        label, _, number = text.rpartition("=")
        try:
            given[label] = float(number)
        except ValueError:
            given[label] = math.nan
        if not 0 <= given[label] <= 1:
            raise UsageError(f"--threshold takes a number from 0 to 1, as in 0.5 or owl=0.5; not '{text}'.")
    return given.pop("", None), given


@contextmanager
def _standard_input() -> Iterator["Pipe"]:
    """The first Ctrl-C ends the stream, which closes its open events. A second one ends the command."""
    from modsed_cli.data.audio.pipe import Pipe

    if not sys.stdin or sys.stdin.isatty():
        raise UsageError("Nothing is piped in. Try: ffmpeg -i SOURCE -f wav - | modsed detect -")
    pipe = Pipe(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        pipe.stop()
        restore()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield pipe
    finally:
        restore()
