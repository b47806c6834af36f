import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from modsed_cli.cli.survey_options import RecorderTimezone, Replace, TimePattern, Timezone, clock_from, shown_progress
from modsed_cli.console import log
from modsed_cli.errors import ModsedError, UsageError, some

if TYPE_CHECKING:
    from modsed_cli.surveys.summary import Summary

By = Literal["class", "hour", "hour-of-day", "day", "file", "folder"]


def summary(
    detections: Annotated[list[Path], Argument(help="What detect wrote: tables, or folders of them.")],
    by: Annotated[By, Option(help="What to count by, besides the class.")] = "class",
    kind: Annotated[Literal["table", "csv"], Option("--format", help="What is printed.")] = "table",
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write a CSV, and the figure beside it.")] = None,
    figure: Annotated[Path | None, Option(metavar="FILE.png", help="Write the figure here.")] = None,
    audio: Annotated[Path | None, Option(metavar="DIR", help="The recordings, if their lengths are unknown.")] = None,
    time_pattern: TimePattern = None,
    timezone: Timezone = None,
    recorder_timezone: RecorderTimezone = None,
    force: Replace = False,
) -> None:
    """Count detections by class, and by hour, day, file or folder."""
    from modsed_cli import outputs
    from modsed_cli.data.labels.writers import csv_text
    from modsed_cli.reporting import tables
    from modsed_cli.surveys.detections import read_survey
    from modsed_cli.surveys.summary import NoClockTimes, summarise

    if out and (out.is_dir() or not out.suffix):
        out /= f"summary-by-{by}.csv"
    if (out and out.suffix.lower() != ".csv") or (figure and figure.suffix.lower() != ".png"):
        raise UsageError("--out takes a .csv file or a folder, and --figure a .png file.")
    clock = clock_from(time_pattern, timezone, recorder_timezone)
    with shown_progress("recordings") as progress:
        survey = read_survey(detections, audio, clock, progress)
    try:
        result = summarise(survey, by, clock.zone)
    except NoClockTimes as error:
        raise ModsedError(f"{error} --time-pattern says how their names give it.") from error
    if not survey.complete:
        log.warning(
            "A Raven table does not name recordings that have no events, and detect's record of this one is not "
            "beside it. So the time recorded is unknown. Summarise the file that `detect --out` wrote."
        )
    elif unknown := [each.name for each in survey.recordings if each.seconds is None]:
        log.warning(f"The length of {some(unknown, 3)} is unknown, and so is the time recorded. --audio DIR gives it.")
    if by in ("hour", "hour-of-day", "day"):
        if undated := [each.name for each in survey.recordings if not each.start]:
            log.warning(f"There is no clock time for {some(undated, 3)}. --time-pattern says how names give it.")
        if not clock.zone and len({each.start.utcoffset() for each in survey.recordings if each.start}) > 1:
            log.warning("The time zones differ, and each recording counts by its own clock. --timezone gives them one.")
    if kind == "csv":
        sys.stdout.write(csv_text(result.rows()))
    else:
        tables.show(list(_readable(result)))
    source = [[f"summary by {by} of {path.resolve()}"] for path in detections]
    if out:
        outputs.write(out, csv_text(result.rows()), force, source=source)
    if figure := figure or (out and out.with_suffix(".png")):
        from modsed_cli.reporting.summary_figure import plot_summary

        outputs.write(figure, plot_summary(result), force, source=source)
        log.info(f"Wrote {' and '.join(str(path) for path in (out, figure) if path)}.")


def _readable(result: "Summary") -> Iterator[list[str]]:
    """Only the classes that were heard, and one row for a whole gap."""

    def length(seconds: float | None) -> str:
        if seconds is None:
            return "unknown"
        return "{}:{:02}:{:02}".format(*divmod(round(seconds) // 60, 60), round(seconds) % 60)

    skip = result.by == "class"
    yield [result.by.replace("-", " "), "class", "count", "seconds", "recorded", "per hour"][skip:]
    for is_gap, alike in groupby(result.groups, lambda group: group.is_gap):
        groups = list(alike)
        if is_gap:
            name = " to ".join(dict.fromkeys([groups[0].name, groups[-1].name]))
            what = "(not recorded)" if groups[0].recorded == 0 else "(no recording known)"
            yield [name, what, "", "", length(groups[0].recorded), ""]
            continue
        for group in groups:
            for label in sorted(group.seconds) or ["(no events)"]:
                count, seconds = group.counts[label], group.seconds.get(label, 0)
                rate = f"{count / group.recorded * 3600:.1f}" if group.recorded else ""
                yield [group.name, label, str(count), f"{seconds:.1f}", length(group.recorded), rate][skip:]
