"""The `init` stage."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from modsed_cli.config.project import FILE_NAME
from modsed_cli.config.settings import Preset
from modsed_cli.core.caller import option, require_choice
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import Hook, reports_progress
from modsed_cli.project_setup.front_end import preset_for_this_machine
from modsed_cli.project_setup.manifests import free_project_file, manifest_text
from modsed_cli.project_setup.project_file import replace_keeping_a_copy

if TYPE_CHECKING:
    from modsed_cli.project_setup.findings import InitResult


@reports_progress
def init(
    source: str | Path | None = None,
    *,
    project: str | Path = ".",
    manifest: str | None = None,
    root: str | Path | None = None,
    group: str | None = None,
    no_group: bool = False,
    label_column: str | None = None,
    onset_column: str | None = None,
    offset_column: str | None = None,
    duration_column: str | None = None,
    file_column: str | None = None,
    model_labels: bool = False,
    preset: Preset | None = None,
    force: bool = False,
    progress: Hook | None = None,
) -> "InitResult | None":
    """Writes modsed.toml for the recordings and labels in `source`, or adds what is new there.

    Without a `source` it writes the `manifest` of a known data set under `root`, or a template, and returns None.
    """
    require_choice("preset", preset, Preset)
    options = {
        "label_column": label_column,
        "onset_column": onset_column,
        "offset_column": offset_column,
        "duration_column": duration_column,
        "file_column": file_column,
        "model_labels": model_labels,
    }
    reading = {key: value for key, value in options.items() if value}
    if source and (manifest or root):
        raise UsageError(
            f"{option('source')} takes the place of a manifest and its {option('root')}. Give one or the other."
        )
    if not source and (reading or group or no_group):
        raise UsageError(f"The options for groups and label files go with {option('source', 'FOLDER')}.")
    if offset_column and duration_column:
        raise UsageError(f"Give {option('offset_column')} or {option('duration_column')}, not both.")
    if group and no_group:
        raise UsageError(f"Give {option('group')} or {option('no_group')}, not both.")
    try:
        re.compile(group or "")
    except re.error as error:
        raise UsageError(
            f"{option('group')} takes a regular expression, such as 'site\\d+'; in '{group}': {error}."
        ) from error
    home = Path(project)
    if not source:
        path = free_project_file(home, force)
        replace_keeping_a_copy(path, manifest_text(manifest or "template", Path(root) if root else None, preset, home))
        return None
    from modsed_cli.project_setup.own_project import init_from

    preset = preset or (None if (home / FILE_NAME).exists() else preset_for_this_machine())
    return init_from(Path(source), home, preset, "" if no_group else group, reading)
