"""The `summary` stage."""

from collections.abc import Sequence
from pathlib import Path

from modsed_cli.annotations.writers import csv_text
from modsed_cli.audio.clock import Clock, clock_from
from modsed_cli.core.caller import command, option, require_choice
from modsed_cli.core.errors import UsageError, some
from modsed_cli.core.logs import Hook, log, reports_progress
from modsed_cli.storage import outputs
from modsed_cli.surveys.detections import Survey, read_survey
from modsed_cli.surveys.summary import By, Summary, summarise


@reports_progress
def summary(
    detections: str | Path | Sequence[str | Path],
    *,
    by: By = "class",
    out: str | Path | None = None,
    figure: str | Path | None = None,
    audio: str | Path | None = None,
    time_pattern: str | None = None,
    timezone: str | None = None,
    recorder_timezone: str | None = None,
    force: bool = False,
    progress: Hook | None = None,
) -> Summary:
    """Counts the events in the tables that `detect` wrote. `out` gets a CSV, with the figure beside it."""
    require_choice("by", by, By)
    sources = [Path(each) for each in ([detections] if isinstance(detections, str | Path) else detections)]
    table, picture, folder = (Path(each) if each else None for each in (out, figure, audio))
    if table and (table.is_dir() or not table.suffix):
        table /= f"summary-by-{by}.csv"
    if (table and table.suffix.lower() != ".csv") or (picture and picture.suffix.lower() != ".png"):
        raise UsageError(f"{option('out')} takes a .csv file or a folder, and {option('figure')} a .png file.")
    clock = clock_from(time_pattern, timezone, recorder_timezone)
    survey = read_survey(sources, folder, clock)
    result = summarise(survey, by, clock.zone)
    _warn_of_unknown_times(survey, by, clock)
    source = [[f"summary by {by} of {path.resolve()}"] for path in sources]
    if table:
        outputs.write(table, csv_text(result.rows()), force, source=source)
    if picture := picture or (table and table.with_suffix(".png")):
        from modsed_cli.reporting.survey_figures import plot_summary

        outputs.write(picture, plot_summary(result), force, source=source)
    result.written = [path for path in (table, picture) if path]
    return result


def _warn_of_unknown_times(survey: Survey, by: By, clock: Clock) -> None:
    if not survey.complete:
        log.warning(
            "A Raven table does not name recordings that have no events, and detect's record of this one is not "
            f"beside it. So the time recorded is unknown. "
            f"Summarise the file that {command('detect', out='FILE')} wrote."
        )
    elif unknown := [each.name for each in survey.recordings if each.seconds is None]:
        log.warning(
            f"The length of {some(unknown, 3)} is unknown, and so is the time recorded. "
            f"{option('audio', 'DIR')} gives it."
        )
    if by in ("hour", "hour-of-day", "day"):
        if undated := [each.name for each in survey.recordings if not each.start]:
            log.warning(
                f"There is no clock time for {some(undated, 3)}. {option('time_pattern')} says how names give it."
            )
        if not clock.zone and len({each.start.utcoffset() for each in survey.recordings if each.start}) > 1:
            log.warning(
                "The time zones differ, and each recording counts by its own clock. "
                f"{option('timezone')} gives them one."
            )
