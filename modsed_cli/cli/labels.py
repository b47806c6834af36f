import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from modsed_cli.cli.label_options import (
    DurationColumn,
    FileColumn,
    LabelColumn,
    ModelLabels,
    OffsetColumn,
    OnsetColumn,
)
from modsed_cli.cli.survey_options import Replace, shown_progress, target_of
from modsed_cli.console import log
from modsed_cli.data.labels.columns import Columns
from modsed_cli.data.labels.writers import Format
from modsed_cli.errors import UsageError

BY_ENDING: dict[str, Format] = {".csv": "csv", ".json": "json"}
NOT_WRITTEN = (".xlsx", ".xls", ".textgrid", ".rttm", ".mat")


def labels(
    source: Annotated[Path, Argument(metavar="FOLDER", help="Recordings with their labels, or one label file.")],
    kind: Annotated[Format | None, Option("--format", help="By default tsv, or what --out ends in.")] = None,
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
    from modsed_cli import outputs
    from modsed_cli.data.audio import is_audio
    from modsed_cli.data.labels.converting import find_labels
    from modsed_cli.data.labels.saving import file_for_each, one_table

    target, is_folder = target_of(out)
    if offset_column and duration_column:
        raise UsageError("Give --offset-column or --duration-column, not both.")
    if target and not is_folder and (is_audio(target) or target.suffix.lower() in NOT_WRITTEN):
        raise UsageError(f"Labels are not written as {target.suffix}. Name a .tsv, .csv, .json or .txt, or a folder.")
    kind = kind or BY_ENDING.get(target.suffix.lower() if target and not is_folder else "", "tsv")
    columns = Columns(label_column, onset_column, offset_column, file_column, duration_column)
    with shown_progress("recordings") as progress:
        found = find_labels(source, columns, soft, model_labels, progress)
    failed, about = found.unreadable, f"labels of {source.resolve()}"
    if not target:
        sys.stdout.write(one_table(found, kind, soft))
    elif is_folder:
        failed += (kept := file_for_each(found, kind, soft, target, force, about))
        log.info(f"Wrote {len(found.recordings) - kept} file(s) to {target}.")
    else:
        detection = len(found.model_labelled) == len(found.recordings)
        outputs.write(target, one_table(found, kind, soft), force, source=about, detection=detection)
        log.info(f"Wrote the labels of {len(found.recordings)} recording(s) to {target}.")
    if failed:
        raise Exit(1)
