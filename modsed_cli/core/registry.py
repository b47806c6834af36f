"""Registries of named parts, to which modsed's own modules and users' plug-ins add in the same way."""

import importlib
import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, nearest
from modsed_cli.core.hashes import digest

ENTRY_POINTS = "modsed.plugins"
T = TypeVar("T")
_plugin_files: dict[Path, str] = {}  # the module name of each loaded plug-in file


class Origin(NamedTuple):
    """The plug-in that a part came from."""

    name: str  # the name of its file or package
    source: str  # a digest of its code


class _Part(NamedTuple):
    value: Any
    module: str
    origin: Origin | None  # None for modsed's own


_parts: dict[tuple[str, str], _Part] = {}


class Registry(Generic[T]):
    """The parts of one kind. Every module of `package` is imported when the first part is looked up."""

    def __init__(self, kind: str, package: str | None = None) -> None:
        self.kind, self._package = kind, package

    def register(self, name: str) -> Callable[[T], T]:
        """Returns a decorator that adds a class or a function under this name."""
        caller = sys._getframe(1).f_globals
        return lambda value: self._add(name, value, caller)

    def add(self, name: str, value: T) -> None:
        """Adds an object under this name."""
        self._add(name, value, sys._getframe(1).f_globals)

    def _add(self, name: str, value: T, caller: dict[str, Any]) -> T:
        module, origin = caller.get("__name__", ""), _origin_of(caller)
        if origin:
            _import_modules_of(self._package)
        taken = _parts.get((self.kind, name))
        if taken and taken.module != module and taken.origin != origin:
            owner = taken.origin.name if taken.origin else "modsed"
            raise ModsedError(f"There is a {self.kind} '{name}' already, from {owner}. Choose another name.")
        _parts[self.kind, name] = _Part(value, module, origin)
        return value

    def _all(self) -> dict[str, _Part]:
        _import_modules_of(self._package)
        _load_installed_plugins()
        return {name: part for (kind, name), part in _parts.items() if kind == self.kind}

    def __contains__(self, name: str) -> bool:
        return name in self._all()

    def __getitem__(self, name: str) -> T:
        if name not in (parts := self._all()):
            raise UsageError(
                f"There is no {self.kind} '{name}'; the nearest known one is '{nearest(name, parts)}'. "
                f"If a plug-in defines it, install that or pass {option('plugin', 'FILE')}."
            )
        return parts[name].value

    def values(self) -> list[T]:
        return [part.value for part in self._all().values()]

    def origin(self, name: str) -> Origin | None:
        """Returns the plug-in that defines a part, or None if modsed does."""
        return self._all()[name].origin


def _origin_of(module: dict[str, Any]) -> Origin | None:
    """Returns the plug-in that a module belongs to, or None for modsed's own modules.

    The digest covers the module's file or, if it is in a package, all files of that package.
    """
    package = (module.get("__package__") or "").partition(".")[0]
    if package == __name__.partition(".")[0]:
        return None
    if package:
        paths = sorted(path for folder in sys.modules[package].__path__ for path in Path(folder).rglob("*.py"))
    elif (path := Path(module.get("__file__", ""))).is_file():
        paths = [path]
    else:
        raise ModsedError("A part must be defined in a file, so that a run can record which code trained it.")
    # The files are read as text, because line ends differ between checkouts of the same code.
    return Origin(package or paths[0].name, digest([each.read_text("latin-1") for each in paths]))


@cache
def _import_modules_of(package: str | None) -> None:
    if package:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")


@cache
def _load_installed_plugins() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        with _plugin_errors(f"The installed plug-in {entry.name}"):
            entry.load()


@contextmanager
def _plugin_errors(plugin: str) -> Iterator[None]:
    """Turns any error in a plug-in's code into a message that names the place."""
    try:
        yield
    except ModsedError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
        raise ModsedError(f"{plugin} failed to load: {type(error).__name__}: {error}{place}.") from error


def plugin_files() -> list[Path]:
    """Returns the loaded plug-in files, so that a worker process can load them too."""
    return list(_plugin_files)


def load_plugin(path: Path) -> None:
    """Runs a plug-in file, which registers its parts. Pass only a path that the user gave."""
    path, name = path.resolve(), f"modsed_plugin_{digest(str(path.resolve()))}"
    if path in _plugin_files:
        return
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        raise UsageError(f"There is no Python file {path}.")
    _plugin_files[path], sys.modules[name] = name, importlib.util.module_from_spec(spec)
    with _plugin_errors(f"The plug-in {path.name}"):
        # The import loader is avoided, because its bytecode cache can miss an edit and litters the user's folder.
        exec(compile(path.read_bytes(), path, "exec"), vars(sys.modules[name]))


@contextmanager
def plugins_loaded(paths: Iterable[Path]) -> Iterator[None]:
    """Loads plug-in files for the length of one command."""
    before = set(_plugin_files)
    try:
        for path in paths:
            load_plugin(path)
        yield
    finally:
        for path in _plugin_files.keys() - before:
            module = _plugin_files.pop(path)
            del sys.modules[module]
            for key in [key for key, part in _parts.items() if part.module == module]:
                del _parts[key]
