import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import modsed_cli
from modsed_cli.cli.survey_options import RecorderTimezone, Replace, TimePattern, Timezone
from modsed_cli.core.logs import log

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
    from modsed_cli.annotations.writers import csv_text
    from modsed_cli.cli import tables

    result = modsed_cli.summary(
        detections,
        by=by,
        out=out,
        figure=figure,
        audio=audio,
        time_pattern=time_pattern,
        timezone=timezone,
        recorder_timezone=recorder_timezone,
        force=force,
    )
    if kind == "csv":
        sys.stdout.write(csv_text(result.rows()))
    else:
        tables.show(list(_readable(result)))
    if result.written:
        log.info(f"Wrote {' and '.join(map(str, result.written))}.")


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
