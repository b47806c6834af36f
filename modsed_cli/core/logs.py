"""Logging and progress: messages go to the logger `modsed`, and progress to the caller's display or hook."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial

Hook = Callable[[str, int, int], object]  # hook(title, done, total)
Advance = Callable[..., None]  # advance(count=1, status="")
Display = Callable[[str, int, int], AbstractContextManager[Advance]]  # takes the same arguments as `progress`

QUIET_SECONDS = 5  # how long work runs before progress is first reported
log = logging.getLogger("modsed")
_display: ContextVar[Display | None] = ContextVar("display", default=None)

log.addHandler(logging.NullHandler())


@contextmanager
def if_slow(note: str) -> Iterator[None]:
    """Logs `note` if the block lasts more than a few seconds. It is for work that has no steps to count."""
    timer = threading.Timer(QUIET_SECONDS, log.info, [note])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def progress(title: str, total: int, done: int = 0) -> AbstractContextManager[Advance]:
    """Returns a context that reports the progress of counted steps. It yields `advance(count=1, status="")`."""
    display = _display.get() or partial(_hook_display, lambda *_: None)
    return display(title, total, done)


@contextmanager
def displayed_by(display: Display) -> Iterator[None]:
    before = _display.set(display)
    try:
        yield
    finally:
        _display.reset(before)


@contextmanager
def _hook_display(hook: Hook, title: str, total: int, done: int) -> Iterator[Advance]:
    def advance(count: int = 1, status: str = "") -> None:
        nonlocal done
        done += count
        hook(title, done, total)

    yield advance


def reporting_to(hook: Hook | None) -> AbstractContextManager[None]:
    """Sends all progress within the block to a caller's hook, so that the hook need not be passed down."""
    return displayed_by(partial(_hook_display, hook)) if hook else nullcontext()


@contextmanager
def quietened(*libraries: str) -> Iterator[None]:
    """Makes these libraries' loggers pass on only errors within the block."""
    levels = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
