"""Builds a command's flags from the options that its function in `api` declares."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, fields
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from modsed_cli.api.options import Option, Options, declared
from modsed_cli.core.caller import FLAG_NAMES, option
from modsed_cli.core.errors import UsageError

Given = dict[str, Any]  # the options that were typed, as the keywords of a Python function
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _typed_as(kind: Any, about: Option) -> Any:
    """Returns the type that typer parses for a field."""
    if about.typed_as or about.parse:
        return about.typed_as or str
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    return list[get_args(kind)[0]] if get_origin(kind) is Sequence else kind  # type: ignore[misc]


def _parameter(field: Field, kind: Any, about: Option) -> inspect.Parameter:
    """Returns typer's parameter for a field. It defaults to None, so that only the field defines a default."""
    typed, default = _typed_as(kind, about), None
    if about.is_argument:
        info = typer.Argument(help=about.help, metavar=about.metavar, show_default=False)
        default = inspect.Parameter.empty if field.default is MISSING else None
    else:
        name = FLAG_NAMES.get(field.name, field.name).replace("_", "-")
        can_be_turned_off = typed is bool and NoneType in get_args(kind)
        flags = [f"--{name}/--no-{name}" if can_be_turned_off else f"--{name}", *filter(None, [about.alias])]
        info = typer.Option(*flags, help=about.help + _default_text(field.default), metavar=about.metavar)
    annotation = Annotated[typed | None, info]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _default_text(default: object) -> str:
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    shown = isinstance(default, str | int | float) and not isinstance(default, bool) and default != ""
    return f" By default {default}." if shown else ""


def _own_fields_first(kind: type[Options]) -> list[Field]:
    by_name = {field.name: field for field in fields(kind)}
    return [by_name[name] for owner in kind.__mro__ for name in inspect.get_annotations(owner) if name in by_name]


def with_flags(
    function: Callable[..., None], *kinds: type[Options], without: Sequence[str] = ()
) -> Callable[..., None]:
    """Returns a command for typer that has a flag for each option of `kinds`.

    `function` takes the `Given` options first. Its other parameters are flags that only the command line has.
    """
    own = [each.replace(kind=each.KEYWORD_ONLY) for each in list(inspect.signature(function).parameters.values())[1:]]
    options: dict[str, Option] = {}
    parameters = []
    for field in (field for kind in kinds for field in _own_fields_first(kind)):
        kind, about = declared(field)
        if about and field.name not in (*options, *without):
            options[field.name] = about
            parameters.append(_parameter(field, kind, about))

    def command(**values: Any) -> None:
        given = {}
        for name, about in options.items():
            if (value := values.pop(name)) not in (None, []):
                given[name] = about.parse(value) if about.parse else value
        function(given, **values)

    command.__name__, command.__doc__ = function.__name__, function.__doc__
    command.__signature__ = inspect.Signature([*parameters, *own])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in (*parameters, *own)}
    return command


def only(given: Given, kind: type[Options], situation: str) -> Given:
    """Returns `given` unchanged, or raises `UsageError` if it has an option that `kind` lacks."""
    if others := sorted(given.keys() - {field.name for field in fields(kind)}):
        raise UsageError(f"{option(others[0])} does not go with {situation}.")
    return given
