"""How a stage says what it is doing: notes go to the logger `modsed`, and progress to whoever asked for it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial

Hook = Callable[[str, int, int], object]  # what is being done, how many are done, and of how many
Advance = Callable[..., None]  # advance(count=1, status="")
Display = Callable[[str, int, int], AbstractContextManager[Advance]]  # takes what `progress` takes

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


def reporting_to(hook: Hook | None) -> AbstractContextManager[None]:
    """Sends all progress meanwhile to a caller's hook, so that the hook need not be passed down."""
    return displayed_by(partial(_telling, hook)) if hook else nullcontext()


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
