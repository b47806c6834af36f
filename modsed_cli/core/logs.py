"""How a stage says what it is doing: notes go to the logger `modsed`, and progress to whoever asked for it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec, TypeVar, cast

Hook = Callable[[str, int, int], object]  # what is being done, how many are done, and of how many
Advance = Callable[..., None]  # advance(count=1, status="")
Display = Callable[[str, int, int], AbstractContextManager[Advance]]  # takes what `progress` takes
P = ParamSpec("P")
T = TypeVar("T")

QUIET_SECONDS = 5  # before the first word of progress
log = logging.getLogger("modsed")
_display: ContextVar[Display | None] = ContextVar("display", default=None)

log.addHandler(logging.NullHandler())


@contextmanager
def if_slow(note: str) -> Iterator[None]:
    """For work that has no steps to count: says what it is, once it has lasted a few seconds."""
    timer = threading.Timer(QUIET_SECONDS, log.info, [note])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def progress(title: str, total: int, done: int = 0) -> AbstractContextManager[Advance]:
    """For work with steps to count. It yields `advance(count=1, status="")`."""
    display = _display.get() or partial(_telling, lambda *_: None)
    return display(title, total, done)


@contextmanager
def displayed_by(display: Display) -> Iterator[None]:
    before = _display.set(display)
    try:
        yield
    finally:
        _display.reset(before)


@contextmanager
def _telling(hook: Hook, title: str, total: int, done: int) -> Iterator[Advance]:
    def advance(count: int = 1, status: str = "") -> None:
        nonlocal done
        done += count
        hook(title, done, total)

    yield advance


def reports_progress(stage: Callable[P, T]) -> Callable[P, T]:
    """Sends all progress within a stage to the hook in its keyword `progress`, so that it need not be passed down."""

    @wraps(stage)
    def reporting(*arguments: P.args, **keywords: P.kwargs) -> T:
        if (hook := keywords.get("progress")) is None:
            return stage(*arguments, **keywords)
        with displayed_by(partial(_telling, cast(Hook, hook))):
            return stage(*arguments, **keywords)

    return reporting


@contextmanager
def quietened(*libraries: str) -> Iterator[None]:
    """Meanwhile, these loggers pass on only errors."""
    levels = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
