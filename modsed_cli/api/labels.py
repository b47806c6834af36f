"""The `labels` stage."""

from pathlib import Path

from modsed_cli.annotations.conversion import FoundLabels, file_for_each, find_labels, one_table
from modsed_cli.annotations.label_file import Columns
from modsed_cli.annotations.writers import FORMAT_BY_ENDING, OutputFormat
from modsed_cli.audio.finding import is_audio
from modsed_cli.core.caller import option, require_choice
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import Hook, log, reports_progress
from modsed_cli.storage import outputs
from modsed_cli.storage.outputs import target_of

NOT_WRITTEN = (".xlsx", ".xls", ".textgrid", ".rttm", ".mat")


@reports_progress
def labels(
    source: str | Path,
    *,
    out: str | Path | None = None,
    format: OutputFormat | None = None,
    label_column: str | None = None,
    onset_column: str | None = None,
    offset_column: str | None = None,
    duration_column: str | None = None,
    file_column: str | None = None,
    soft: bool = False,
    model_labels: bool = False,
    force: bool = False,
    progress: Hook | None = None,
) -> FoundLabels:
    """The labels of a folder or a file, as training would read them. With `out`, they are also written in `format`."""
    require_choice("format", format, OutputFormat)
    source, (target, is_folder) = Path(source), target_of(out)
    if offset_column and duration_column:
        raise UsageError(f"Give {option('offset_column')} or {option('duration_column')}, not both.")
    if target and not is_folder and (is_audio(target) or target.suffix.lower() in NOT_WRITTEN):
        raise UsageError(f"Labels are not written as {target.suffix}. Name a .tsv, .csv, .json or .txt, or a folder.")
    kind = format or FORMAT_BY_ENDING.get(target.suffix.lower() if target and not is_folder else "", "tsv")
    columns = Columns(label_column, onset_column, offset_column, file_column, duration_column)
    found, about = find_labels(source, columns, soft, model_labels), f"labels of {source.resolve()}"
    if target and is_folder:
        found.kept = file_for_each(found, kind, soft, target, force, about)
        log.info(f"Wrote {len(found.recordings) - found.kept} file(s) to {target}.")
    elif target:
        detection = len(found.model_labelled) == len(found.recordings)
        outputs.write(target, one_table(found, kind, soft), force, source=about, detection=detection)
        log.info(f"Wrote the labels of {len(found.recordings)} recording(s) to {target}.")
    return found
