"""Declares and checks a command's options, for both Python and the command line.

The options are the fields of a dataclass. A field with an `Option` is also a flag.
"""

import inspect
import math
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, ParamSpec, Self, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from modsed_cli.audio.timeline import expanded_by
from modsed_cli.config import limits
from modsed_cli.config.project import HeldOutSplit, Project, time_expansion_in
from modsed_cli.config.schema import Tables
from modsed_cli.config.settings import Method, Preset, Settings
from modsed_cli.core.caller import option
from modsed_cli.core.errors import UsageError, nearest
from modsed_cli.core.logs import Hook, reporting_to
from modsed_cli.core.registry import plugins_loaded
from modsed_cli.storage import workspace

if TYPE_CHECKING:
    from modsed_cli.audio.clock import Clock
    from modsed_cli.inference.run import Run
    from modsed_cli.training.job import JobOptions

P = ParamSpec("P")
T = TypeVar("T", bound="Options")
R = TypeVar("R")


@dataclass(frozen=True)
class Option:
    """An option's help text, allowed range and form on the command line."""

    help: str
    metavar: str | None = None
    least: float | None = None  # the lower bound of a number, or of each value of a dict
    most: float = math.inf
    is_argument: bool = False  # positional, so given without a flag
    typed_as: Any = None  # the type on the command line, if it differs from the field's
    parse: Callable[[Any], Any] | None = None  # converts the command line's value to the field's
    alias: str | None = None  # a second flag


def declared(member: Field) -> tuple[Any, Option | None]:
    """Returns a field's type, and its `Option` if it has one."""
    kind, about = get_args(member.type) if get_origin(member.type) is Annotated else (member.type, None)
    return kind, about


def _checked(name: str, kind: Any, about: Option, value: Any) -> Any:
    """Returns the value converted to its declared type, such as a string to a `Path`, and checks its range."""
    if get_origin(kind) is Sequence and isinstance(value, str | Path):
        value = [value]
    try:
        value = TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        choices = [
            each for member in (kind, *get_args(kind)) if get_origin(member) is Literal for each in get_args(member)
        ]
        if len(choices) > 1:
            raise UsageError(f"{option(name)} takes one of {', '.join(choices)}; not {value!r}.") from error
        raise UsageError(f"{option(name)}: {error.errors()[0]['msg']}, not {value!r:.60}.") from error
    for number in value.values() if isinstance(value, dict) else [value]:
        if about.least is None or not isinstance(number, int | float):
            continue
        if not (about.least <= number <= about.most and math.isfinite(number)):
            wanted = f"from {about.least:g} to {about.most:g}" if about.most < math.inf else f"{about.least:g} or more"
            raise UsageError(f"{option(name)} must be {wanted}, not {number:g}.")
    return value


@dataclass(kw_only=True)
class Options:
    """The options that every command takes."""

    plugin: Annotated[
        Sequence[Path], Option("A Python file with parts of your own. Repeat it for several.", "FILE.py")
    ] = ()
    progress: Hook | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            (kind, about), value = declared(each), getattr(self, each.name)
            if about and kind is not Any and value is not each.default:
                setattr(self, each.name, _checked(each.name, kind, about, value))
        self.check()

    def check(self) -> None:
        """Raises `UsageError` for options that do not go together."""

    @property
    def expansion(self) -> float | None:
        """The time expansion that the user gave, or else the project's."""
        given = vars(self)
        return given.get("time_expansion") or time_expansion_in(given.get("project", HERE))

    @classmethod
    def given(cls, *arguments: Any, **keywords: Any) -> Self:
        return cls(*arguments, **keywords)


def takes(kind: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Returns a decorator that turns a function of one `Options` object into a function of that class's fields."""
    options_class: Any = kind

    def public(function: Callable[[T], R]) -> Callable[P, R]:
        @wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            options = options_class.given(*arguments, **keywords)
            with plugins_loaded(options.plugin), reporting_to(options.progress), expanded_by(options.expansion):
                return function(options)

        types = {each.name: declared(each)[0] for each in fields(options_class)}
        parameters = [each.replace(annotation=types[name]) for name, each in inspect.signature(kind).parameters.items()]
        call.__signature__ = inspect.signature(function).replace(parameters=parameters)  # type: ignore[attr-defined]
        return call

    return public


def require_ending(name: str, path: Path | None, *endings: str) -> None:
    if path and path.suffix.lower() not in endings:
        raise UsageError(f"{option(name)} takes a {' or '.join(endings)} file.")


def numbers(flag: str, kind: type[int] | type[float], example: str) -> Callable[[str], list]:
    """Returns a parser of comma-separated numbers."""

    def parse(text: str) -> list:
        try:
            return [] if text.lower() in ("", "none") else [kind(part) for part in text.split(",")]
        except ValueError as error:
            raise UsageError(
                f"{flag} takes numbers with commas between them, such as {example}; not '{text}'."
            ) from error

    return parse


def _assigned(assignments: list[str]) -> Tables:
    """Parses the TABLE.KEY=VALUE arguments of `--set` into settings tables."""
    tables: Tables = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        table, _, key = name.strip().partition(".")
        if not equals or not key:
            raise UsageError(f"--set takes TABLE.KEY=VALUE, such as finetune.dropout=0; not '{assignment}'.")
        if table not in Settings.model_fields:
            similar = nearest(table, Settings.model_fields)
            raise UsageError(f"--set: unknown table '{table}'; the nearest known one is '{similar}'.")
        values = tables.setdefault(table, {})
        if table == "plugins" and "." in key:
            part, _, key = key.rpartition(".")
            values = values.setdefault(part, {})
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:  # a string whose quotation marks the shell removed
            values[key] = text
    return tables


ProjectFolder = Annotated[Path, Option("The folder with modsed.toml.", "DIR")]
Runs = Annotated[  # in Python, also a loaded `Run`
    Any, Option("By default the latest run. Repeat it to average runs.", "NAME_OR_PATH", typed_as=list[str])
]
Device = Annotated[str | None, Option("By default a CUDA GPU that works, or else the CPU.", "cpu|cuda|cuda:N|mps")]
Plain = Annotated[bool, Option("Use the slow reference path.")]
Replace = Annotated[bool, Option("Replace files that were edited, or are not modsed's.")]
Memory = Annotated[float | None, Option("The most main memory to use.", "GB", least=0.1)]
Steps = Annotated[int | None, Option("Training steps, in place of the usual number.")]
DropEmpty = Annotated[bool, Option("Leave out clips with no events, as the DCASE baseline does.")]
Postprocess = Annotated[Method | None, Option("How scores become events; by default the run's own way.")]
ModelLabels = Annotated[bool, Option("Also read detections that nobody has corrected.")]
PresetChoice = Annotated[Preset | None, Option("By default the data set's, or paper with a GPU and small without.")]
SplitChoice = Annotated[HeldOutSplit | None, Option("By default test, if there is one.")]
Workers = Annotated[int | None, Option("Recordings at once; by default one for each core, or in Python one.", least=1)]
TimeExpansion = Annotated[
    float | None,
    Option("How many times slower the files play, where no metadata says so.", "N", 1, limits.TIME_EXPANSION),
]
HERE = Path()
FIGURE_ENDINGS = ".png", ".pdf", ".svg"


@dataclass(kw_only=True)
class SettingsOptions(Options):
    """The options of commands that take settings. A field or keyword named like a key of `TABLE` sets that key."""

    TABLE: ClassVar[str | None] = None
    settings: Annotated[
        Any, Option("Any setting, such as finetune.dropout=0.", "TABLE.KEY=VALUE", typed_as=list[str], parse=_assigned)
    ] = None

    further_keys: Tables = field(default_factory=dict, init=False)  # keywords that have no field of their own

    @classmethod
    def given(cls, *arguments: Any, **keywords: Any) -> Self:
        known = {each.name for each in fields(cls)}
        further = {key: keywords.pop(key) for key in list(keywords) if cls.TABLE and key not in known}
        options = cls(*arguments, **keywords)
        options.further_keys = further
        return options

    def open(self, folder: Path) -> Project:
        """Opens a project, with these settings overriding its file's. A value of None counts as not given."""
        layers = [self.settings or {}]
        if self.TABLE:
            keys = type(getattr(Settings(), self.TABLE)).model_fields
            layers.append({self.TABLE: {key: vars(self)[key] for key in keys if key in vars(self)} | self.further_keys})
        flags = []
        for name, table in (each for layer in layers for each in layer.items()):
            if name not in Settings.model_fields or not isinstance(table, dict):
                raise UsageError(
                    f"Settings are dicts under {', '.join(Settings.model_fields)}; not '{name}': {table!r}."
                )
            flags.append({name: {key: value for key, value in table.items() if value is not None}})
        return Project.open(folder).overridden(*flags)


@dataclass(kw_only=True)
class TrainingOptions(SettingsOptions):
    """The options of commands that train."""

    steps: Steps = None
    seed: Annotated[int | None, Option("The random seed; 0 by default.")] = None
    memory: Memory = None
    plain: Plain = False
    force: Annotated[bool, Option("Train anew, and replace what is there once that has finished.")] = False
    device: Device = None

    @contextmanager
    def job(self) -> Iterator["JobOptions"]:
        from modsed_cli.training.job import JobOptions, restoring_globals

        with restoring_globals():
            yield JobOptions.here(self.plain, self.force, self.memory, self.device)


@dataclass(kw_only=True)
class RunOptions(Options):
    """The options of commands that run a trained detector."""

    project: ProjectFolder = HERE
    device: Device = None

    def load(self, run: Any, plain: bool = False) -> "Run":
        """Loads the run, or the average of several. A run that is already loaded stays on its own device."""
        from modsed_cli.inference.run import Run
        from modsed_cli.runtime.runtime import Runtime

        if isinstance(run, Run):
            return run
        runtime = Runtime.best(plain, self.device)
        return Run(workspace.find_runs(self.project, run), runtime)


@dataclass(kw_only=True)
class ColumnOptions(Options):
    """The options of commands that read label files."""

    label_column: Annotated[str | int | None, Option("The labels' column: its heading, or its number.", "COLUMN")] = (
        None
    )
    onset_column: Annotated[str | int | None, Option("When each event starts.", "COLUMN")] = None
    offset_column: Annotated[str | int | None, Option("When each event ends.", "COLUMN")] = None
    duration_column: Annotated[str | int | None, Option("How long each event lasts.", "COLUMN")] = None
    file_column: Annotated[str | int | None, Option("Which recording each row is for.", "COLUMN")] = None

    def check(self) -> None:
        if self.offset_column and self.duration_column:
            raise UsageError(f"Give {option('offset_column')} or {option('duration_column')}, not both.")

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the user named, keyed by what they hold, such as "onset"."""
        given = {name: value for name, value in vars(self).items() if name.endswith("_column") and value}
        return {name.removesuffix("_column"): str(value) for name, value in given.items()}


@dataclass(kw_only=True)
class ClockOptions(Options):
    """The options of commands that give clock times."""

    time_pattern: Annotated[
        str | None, Option("How paths give the time, such as %d-%m-%Y_%Hh%M, if it is unusual.", "PATTERN")
    ] = None
    timezone: Annotated[str | None, Option("Give clock times in this zone, such as Europe/Paris or UTC+2.", "ZONE")] = (
        None
    )
    recorder_timezone: Annotated[
        str | None, Option("The zone that the recorders' clocks were set to, whatever files say.", "ZONE")
    ] = None

    def recorder_clock(self) -> "Clock":
        from modsed_cli.audio.clock import clock_from

        return clock_from(self.time_pattern, self.timezone, self.recorder_timezone)
