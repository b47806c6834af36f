import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import modsed_cli
from modsed_cli.audio.clock import clock_from
from modsed_cli.cli.options import HERE, Device, Plain, Postprocessing, ProjectFolder, Runs
from modsed_cli.cli.survey_options import (
    RecorderTimezone,
    Replace,
    TimePattern,
    Timezone,
)
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import log
from modsed_cli.storage.outputs import target_of

if TYPE_CHECKING:
    from modsed_cli.audio.pipe import Pipe

Format = Literal["tsv", "csv", "json", "audacity", "raven"]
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
    live = Path("-") in audio
    threshold, class_thresholds = _thresholds(thresholds or [])
    if not math.isfinite((precision or 0) + (merge_gap or 0) + min_duration + padding):
        raise UsageError("--precision, --merge-gap, --min-duration and --padding take finite numbers.")
    if live and (len(audio) > 1 or target_of(out)[0] or clips or most_confident or least_confident or scores or plot):
        raise UsageError("A stream goes with no other audio, --out, --clips, --scores or --plot. Save it with > FILE.")
    shared: dict[str, Any] = {
        "channel": _channel(channel),
        "classes": classes or (),
        "threshold": threshold,
        "class_thresholds": class_thresholds,
        "precision": precision,
        "merge_gap": merge_gap,
        "min_duration": min_duration,
        "postprocess": postprocess,
        "project": project,
        "plain": plain,
        "device": device,
    }
    if live:
        kind, times = kind or "tsv", clock_from(time_pattern, timezone, recorder_timezone)
        with _standard_input() as pipe:
            from modsed_cli.surveys.live import write_live
            from modsed_cli.surveys.request import Request, wants_clock

            clock = wants_clock(clock, kind, times)
            request = Request(kind, channel=shared["channel"], confidence=confidence, clock=times, clock_column=clock)
            listener = modsed_cli.detect_live(pipe, runs, **shared)
            request.note_unknown_bands(listener.run)
            return write_live(listener, request, sys.stdout)
    from modsed_cli.inference.workers import usable_cores

    done = modsed_cli.detect(
        audio,
        runs,
        out=out,
        output=sys.stdout,
        format=kind,
        confidence=confidence,
        clock=clock,
        time_pattern=time_pattern,
        timezone=timezone,
        recorder_timezone=recorder_timezone,
        clips=clips,
        padding=padding,
        most_confident=most_confident,
        least_confident=least_confident,
        scores=scores,
        plot=plot,
        workers=workers or usable_cores(),
        force=force,
        **shared,
    )
    if clips:
        log.info(f"There are {done.clips} clip(s) of these events in {clips}.")
    if plot:
        log.info(f"The plots are in {done.plots}.")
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
    from modsed_cli.audio.pipe import Pipe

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
