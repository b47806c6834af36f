"""Parses TOML tables strictly, with errors that name the key and, for an unknown one, the nearest known key."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from modsed_cli.core.errors import ModsedError, nearest
from modsed_cli.core.files import read_text

Tables = dict[str, Any]


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; the nearest known one is '{nearest(key, cls.model_fields)}'")
        return given

    def chosen(self, **selection: Any) -> Tables:
        """Returns the values that differ from the defaults. Digests use these, so that a new setting changes none."""
        return self.model_dump(mode="json", exclude_defaults=True, **selection)


T = TypeVar("T", bound=StrictModel)


def parse(kind: type[T], given: Any, source: object, failure: type[ModsedError] = ModsedError) -> T:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            cause += f", not {first['input']!r:.60}"
        raise failure(f"{source}: {key + ': ' if key else ''}{cause}.") from error


def read_toml(path: Path) -> Tables:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ModsedError(f"{path} is not valid TOML: {error}.") from error


def toml_value(value: object) -> str:
    return tomlkit.item(value).as_string()
