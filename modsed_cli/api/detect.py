"""The `detect` stage, for recordings and for live sound."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TextIO

from modsed_cli.annotations.writers import FORMAT_BY_ENDING, OutputFormat
from modsed_cli.audio.clock import clock_from
from modsed_cli.audio.pipe import Pipe
from modsed_cli.config.settings import Method
from modsed_cli.core.caller import option, require_choice, require_within
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import Hook, log, reports_progress
from modsed_cli.inference.run import Run, RunLike
from modsed_cli.inference.selection import Selection
from modsed_cli.storage.outputs import target_of
from modsed_cli.surveys.clips import ClipChoice
from modsed_cli.surveys.detection import Detections, detect_all
from modsed_cli.surveys.live import Listener
from modsed_cli.surveys.request import Channel, Request, wants_clock


@reports_progress
def detect(
    audio: str | Path | Sequence[str | Path],
    run: RunLike = None,
    *,
    out: str | Path | None = None,
    output: TextIO | None = None,
    format: OutputFormat | None = None,
    channel: Channel = None,
    classes: str | Sequence[str] = (),
    threshold: float | None = None,
    class_thresholds: Mapping[str, float] | None = None,
    precision: float | None = None,
    merge_gap: float | None = None,
    min_duration: float = 0,
    postprocess: Method | None = None,
    confidence: bool = False,
    clock: bool = False,
    time_pattern: str | None = None,
    timezone: str | None = None,
    recorder_timezone: str | None = None,
    clips: str | Path | None = None,
    padding: float = 0.5,
    most_confident: int | None = None,
    least_confident: int | None = None,
    scores: str | Path | None = None,
    plot: bool = False,
    workers: int = 1,
    force: bool = False,
    project: str | Path = ".",
    plain: bool = False,
    device: str | None = None,
    progress: Hook | None = None,
) -> Detections:
    """Finds the events in files and folders. They go to the path `out`, the open file `output`, or else the result.

    With several `workers`, a script must keep its work under `if __name__ == "__main__"`.
    """
    require_choice("format", format, OutputFormat)
    require_within(0, math.inf, padding=padding)
    require_within(1, math.inf, most_confident=most_confident, least_confident=least_confident, workers=workers)
    if (most_confident or least_confident) and not clips:
        limits = f"{option('most_confident')} and {option('least_confident')}"
        raise UsageError(f"{limits} choose among clips. Add {option('clips', 'DIR')}.")
    (target, is_folder), times = target_of(out), clock_from(time_pattern, timezone, recorder_timezone)
    plots = (target if is_folder else target.parent) if target else Path("plots")
    kind = format or FORMAT_BY_ENDING.get(target.suffix.lower() if target else "", "tsv")
    request = Request(
        kind,
        target,
        is_folder,
        channel,
        _selection(channel, classes, threshold, class_thresholds, precision, merge_gap, min_duration, postprocess),
        confidence,
        times,
        wants_clock(clock, kind, times),
        Path(scores) if scores else None,
        plots if plot else None,
        ClipChoice(Path(clips), padding, most_confident, least_confident) if clips else None,
        force,
    )
    run = Run.given(run, project, plain, device)
    request.note_unknown_bands(run)
    inputs = [Path(each) for each in ([audio] if isinstance(audio, str | Path) else audio)]
    done = detect_all(run, inputs, request, output=output, workers=workers)
    if done.recalled:
        log.info(f"Heard {done.heard} new recording(s); {done.recalled} had been heard before.")
    if request.clock_column and done.undated:
        log.warning(
            f"{done.undated} recording(s) have no clock time. {option('time_pattern')} says how their names give it."
        )
    return done


def detect_live(
    stream: IO[bytes] | Pipe,
    run: RunLike = None,
    *,
    channel: Channel = None,
    classes: str | Sequence[str] = (),
    threshold: float | None = None,
    class_thresholds: Mapping[str, float] | None = None,
    precision: float | None = None,
    merge_gap: float | None = None,
    min_duration: float = 0,
    postprocess: Method | None = None,
    project: str | Path = ".",
    plain: bool = False,
    device: str | None = None,
    progress: Hook | None = None,
) -> Listener:
    """Iterate over the result, for each event of a stream as soon as it is final. `stream` should be unbuffered.

    `progress` is told the seconds that have been heard, of a total of 0.
    """
    selection = _selection(
        channel, classes, threshold, class_thresholds, precision, merge_gap, min_duration, postprocess
    )
    pipe = stream if isinstance(stream, Pipe) else Pipe(stream)
    return Listener(Run.given(run, project, plain, device), pipe, selection, channel, progress)


def _selection(
    channel: Channel,
    classes: str | Sequence[str],
    threshold: float | None,
    class_thresholds: Mapping[str, float] | None,
    precision: float | None,
    merge_gap: float | None,
    min_duration: float,
    postprocess: Method | None,
) -> Selection:
    if channel not in (None, "each") and not (isinstance(channel, int) and channel >= 1):
        raise UsageError(f"{option('channel')} takes a number from 1 up, or each; not '{channel}'.")
    require_choice("postprocess", postprocess, Method)
    for each in (threshold, *(class_thresholds or {}).values()):
        require_within(0, 1, threshold=each)
    require_within(0, 1, precision=precision)
    require_within(0, math.inf, merge_gap=merge_gap, min_duration=min_duration)
    if precision is not None and threshold is not None:
        raise UsageError(f"Give {option('precision')} or one {option('threshold')} for all classes, not both.")
    names = [classes] if isinstance(classes, str) else classes
    return Selection(names, threshold, class_thresholds or {}, precision, merge_gap, min_duration, postprocess)
