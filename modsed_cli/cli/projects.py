"""The commands that set a project up: labels, init, synth and features."""

import sys
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from typer import Exit

import modsed_cli
from modsed_cli.cli.flags import Given
from modsed_cli.cli.tables import show
from modsed_cli.config.project import FILE_NAME
from modsed_cli.config.schema import toml_value
from modsed_cli.core.logs import log
from modsed_cli.storage.outputs import target_of

if TYPE_CHECKING:
    from modsed_cli.project_setup.findings import InitResult


def labels(given: Given) -> None:
    """Show the labels as training would read them, or convert them to another format."""
    from modsed_cli.annotations.conversion import one_table

    found = modsed_cli.labels(**given)
    if not target_of(given.get("out"))[0]:
        sys.stdout.write(one_table(found, given.get("format", "tsv"), "soft" in given))
    if found.unreadable or found.kept:
        raise Exit(1)


def init(given: Given) -> None:
    """Write modsed.toml, for a known data set or for your own recordings."""
    result, path = modsed_cli.init(**given), given.get("project", Path()) / FILE_NAME
    if not result:
        print(f"Wrote {path}. Check its paths, then run `modsed features`.")
        return
    _show_init(result)
    print(f"Wrote {path}. Next: `modsed features`." if result.written else f"Nothing is new, so {path} is unchanged.")
    if result.found.unreadable:
        raise Exit(1)


def _show_init(result: "InitResult") -> None:
    from modsed_cli.project_setup.split_tables import ORDER

    rows = [["class", "events", "shortest (s)", "median", "longest"]]
    for label, lengths in result.found.durations().items():
        rows.append(
            [label, str(len(lengths)), *(f"{each:.2f}" for each in (min(lengths), median(lengths), max(lengths)))]
        )
    if len(rows) > 1:
        show(rows)
        print()
    for table, key, value, reason in result.choices:
        print(f"{table}.{key} = {toml_value(value)}: {reason}")
    if result.choices:
        print()
    rows = [["split", "recordings", "minutes", "events", "classes"]]
    for role in ORDER:
        if total := result.totals.get(role):
            counts = total.recordings, f"{total.seconds / 60:.1f}", total.events.total(), len(total.events)
            rows.append([role, *map(str, counts)])
    show(rows)
    for sentence in result.changes:
        print(sentence)


def synth(given: Given) -> None:
    """Mix isolated sounds into a project of labelled soundscapes."""
    path, made, unreadable = modsed_cli.synth(**given)
    rows = [[split, str(len(found)), str(sum(len(clip.events) for clip in found))] for split, found in made.items()]
    show([["split", "clips", "events"], *rows])
    print(f"Wrote {path}. Next, in its folder: `modsed features`.")
    if unreadable:
        raise Exit(1)


def features(given: Given) -> None:
    """Compute the log-mels that the project lacks."""
    done = modsed_cli.features(**given)
    rows = [["split", "role", "recordings", "hours"]]
    for name, seconds in done.seconds.items():
        rows.append([name, done.roles[name], str(len(seconds)), f"{sum(seconds) / 3600:.2f}"])
    show(rows)
    print(f"{done.computed} computed, {done.up_to_date} up to date, in {done.folder}")
    for path, reason in done.failed.items():
        log.error(f"{path}: {reason}.")
    if done.failed:
        raise Exit(1)
