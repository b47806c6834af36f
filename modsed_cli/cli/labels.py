import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import modsed_cli
from modsed_cli.annotations.writers import OutputFormat
from modsed_cli.cli.label_options import (
    DurationColumn,
    FileColumn,
    LabelColumn,
    ModelLabels,
    OffsetColumn,
    OnsetColumn,
)
from modsed_cli.cli.survey_options import Replace
from modsed_cli.storage.outputs import target_of


def labels(
    source: Annotated[Path, Argument(metavar="FOLDER", help="Recordings with their labels, or one label file.")],
    kind: Annotated[OutputFormat | None, Option("--format", help="By default tsv, or what --out ends in.")] = None,
    out: Annotated[str | None, Option(metavar="PATH", help="One table, or a folder for a file per recording.")] = None,
    label_column: LabelColumn = None,
    onset_column: OnsetColumn = None,
    offset_column: OffsetColumn = None,
    duration_column: DurationColumn = None,
    file_column: FileColumn = None,
    soft: Annotated[bool, Option("--soft", help="Read each label's value from 0 to 1, as a soft split does.")] = False,
    model_labels: ModelLabels = False,
    force: Replace = False,
) -> None:
    """Show the labels as training would read them, or convert them to another format."""
    from modsed_cli.annotations.conversion import one_table

    found = modsed_cli.labels(
        source,
        out=out,
        format=kind,
        label_column=label_column,
        onset_column=onset_column,
        offset_column=offset_column,
        duration_column=duration_column,
        file_column=file_column,
        soft=soft,
        model_labels=model_labels,
        force=force,
    )
    if not target_of(out)[0]:
        sys.stdout.write(one_table(found, kind or "tsv", soft))
    if found.unreadable or found.kept:
        raise Exit(1)
