"""Errors that the user can act on, which the command line prints without a traceback, and helpers to word them."""

import difflib
from collections.abc import Iterable


class ModsedError(Exception):
    """An error that the user can act on. Its message names the cause and, where there is one, the remedy."""


class UsageError(ModsedError):
    """A wrong option, or options that do not go together."""


class NeedsNewProcess(ModsedError):
    """This process cannot go on, but a new one with these variables can. The command line then starts that."""

    def __init__(self, message: str, environment: dict[str, str]) -> None:
        super().__init__(message)
        self.environment = environment


def some(names: Iterable[object], most: int = 5) -> str:
    """Returns the first few names and a count of the rest, for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def first_line(error: Exception) -> str:
    """Returns the start of a library's message, which may go on with pages of advice."""
    return str(error).strip().partition("\n")[0]


def in_brief(error: Exception) -> str:
    """Returns an unexpected error's type and the start of its message."""
    return f"{type(error).__name__}: {first_line(error):.200}"


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]


def in_words(names: Iterable[object]) -> str:
    """Returns all names as a list in a sentence: 'a, b and c'."""
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def duration_text(seconds: float) -> str:
    """Returns a length of time in the unit that suits it."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
