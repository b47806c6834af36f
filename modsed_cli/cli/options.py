"""Options that several commands take."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from modsed_cli.config.project import Project
from modsed_cli.config.schema import Tables
from modsed_cli.config.settings import Method, Preset, Settings
from modsed_cli.core.errors import UsageError, nearest

HERE = Path()
ProjectFolder = Annotated[Path, Option("--project", metavar="DIR", help="The folder with modsed.toml.")]
Runs = Annotated[
    list[str] | None,
    Option("--run", metavar="NAME_OR_PATH", help="By default the latest run. Repeat it to average runs."),
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="TABLE.KEY=VALUE", help="Any setting, such as finetune.mixup=0.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
DropEmpty = Annotated[bool, Option("--drop-empty", help="Leave out clips with no events, as the DCASE baseline does.")]
Plain = Annotated[bool, Option("--plain", help="Use the slow reference path.")]
Device = Annotated[
    str | None,
    Option("--device", metavar="cpu|cuda|cuda:N|mps", help="By default a CUDA GPU that works, or else the CPU."),
]
Retrain = Annotated[bool, Option("--force", help="Train anew, and replace what is there once that has finished.")]
Memory = Annotated[float | None, Option("--memory", metavar="GB", min=0.1, help="The most main memory to use.")]
Steps = Annotated[int | None, Option(min=1, help="Training steps, in place of the preset's.")]
Seed = Annotated[int | None, Option(min=0, help="The random seed; 0 by default.")]
PresetChoice = Annotated[Preset | None, Option("--preset", help="By default paper with a GPU, and small without.")]
Postprocessing = Annotated[
    Method | None, Option("--postprocess", help="How scores become events; by default the run's own way.")
]


def numbers(text: str | None, flag: str, kind: type[int] | type[float]) -> list[Any] | None:
    if text is None:
        return None
    try:
        return [] if text.lower() in ("", "none") else [kind(part) for part in text.split(",")]
    except ValueError as error:
        example = "8,4,2" if kind is int else "0.8,2.4,4"
        raise UsageError(f"{flag} takes numbers with commas between them, such as {example}; not '{text}'.") from error


def _assigned(assignment: str) -> Tables:
    name, equals, text = assignment.partition("=")
    table, _, key = name.strip().partition(".")
    if not equals or not key:
        raise UsageError(f"--set takes TABLE.KEY=VALUE, such as finetune.mixup=0; not '{assignment}'.")
    if table not in Settings.model_fields:
        raise UsageError(
            f"--set: unknown table '{table}'; the nearest known one is '{nearest(table, Settings.model_fields)}'."
        )
    try:
        return {table: {key: tomllib.loads(f"value = {text}")["value"]}}
    except tomllib.TOMLDecodeError:  # a word whose quotation marks the shell took
        return {table: {key: text}}


def open_project(folder: Path, assignments: list[str] | None, table: str = "finetune", **flags: object) -> Project:
    given = {key: value for key, value in flags.items() if value is not None}
    return Project.open(folder).overridden(*map(_assigned, assignments or ()), {table: given})


def print_json(content: object) -> None:
    print(json.dumps(content, ensure_ascii=False, allow_nan=False))
