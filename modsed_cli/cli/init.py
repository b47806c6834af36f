from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import modsed_cli
from modsed_cli.cli.label_options import DurationColumn, FileColumn, LabelColumn, ModelLabels, OffsetColumn, OnsetColumn
from modsed_cli.cli.options import HERE, PresetChoice, ProjectFolder
from modsed_cli.config.project import FILE_NAME
from modsed_cli.config.schema import toml_value

if TYPE_CHECKING:
    from modsed_cli.project_setup.findings import InitResult


def init(
    manifest: Annotated[str | None, Argument(help="desed, urban-sed, maestro or template (the default).")] = None,
    root: Annotated[Path | None, Option(metavar="DIR", help="Where that data set lies.")] = None,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Your recordings and labels. Run it again to add more.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="REGEX", help="Paths with the same match, such as a patient's, stay on one side.")
    ] = None,
    no_group: Annotated[bool, Option("--no-group", help="Do not group recordings by their names or folders.")] = False,
    label_column: LabelColumn = None,
    onset_column: OnsetColumn = None,
    offset_column: OffsetColumn = None,
    duration_column: DurationColumn = None,
    file_column: FileColumn = None,
    model_labels: ModelLabels = False,
    preset: PresetChoice = None,
    force: Annotated[bool, Option("--force", help="Let a manifest replace modsed.toml. A copy is kept.")] = False,
    project: ProjectFolder = HERE,
) -> None:
    """Write modsed.toml, for a known data set or for your own recordings."""
    outcome = modsed_cli.init(
        source,
        project=project,
        manifest=manifest,
        root=root,
        group=group,
        no_group=no_group,
        label_column=label_column,
        onset_column=onset_column,
        offset_column=offset_column,
        duration_column=duration_column,
        file_column=file_column,
        model_labels=model_labels,
        preset=preset,
        force=force,
    )
    path = project / FILE_NAME
    if not outcome:
        print(f"Wrote {path}. Check its paths, then run `modsed features`.")
        return
    _show(outcome)
    print(f"Wrote {path}. Next: `modsed features`." if outcome.written else f"Nothing is new, so {path} is unchanged.")
    if outcome.found.unreadable:
        raise Exit(1)


def _show(outcome: "InitResult") -> None:
    from modsed_cli.cli.tables import show
    from modsed_cli.project_setup.split_tables import ORDER

    rows = [["class", "events", "shortest (s)", "median", "longest"]]
    for label, lengths in outcome.found.durations().items():
        rows.append(
            [label, str(len(lengths)), *(f"{each:.2f}" for each in (min(lengths), median(lengths), max(lengths)))]
        )
    if len(rows) > 1:
        show(rows)
        print()
    for table, key, value, reason in outcome.choices:
        print(f"{table}.{key} = {toml_value(value)}: {reason}")
    if outcome.choices:
        print()
    rows = [["split", "recordings", "minutes", "events", "classes"]]
    for role in ORDER:
        if total := outcome.totals.get(role):
            counts = total.recordings, f"{total.seconds / 60:.1f}", total.events.total(), len(total.events)
            rows.append([role, *map(str, counts)])
    show(rows)
    for sentence in outcome.changes:
        print(sentence)
