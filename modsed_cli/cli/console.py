"""Prints log messages and progress to stderr. Rich's markup is off, so that users' text is printed as it is."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from modsed_cli.core.logs import QUIET_SECONDS, displayed_by, log

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_LINE_SECONDS = 20


class _Notes(logging.Handler):
    """A log handler that prints each message only once, since a command may read the same file several times."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() in self.said:
            return
        self.said.add(record.getMessage())
        if record.levelno >= logging.ERROR:
            stderr.print(f"Error: {record.getMessage()}", style="red")
        else:
            stderr.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


@contextmanager
def showing_notes() -> Iterator[None]:
    handlers, propagate, level = log.handlers, log.propagate, log.level
    log.handlers, log.propagate = [_Notes()], False
    log.setLevel(logging.INFO)
    try:
        with displayed_by(_bar):
            yield
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


@contextmanager
def _bar(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Shows progress as a bar in a terminal, or else as an occasional log line. Yields a function that advances it."""
    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    ]
    live = stderr.is_terminal and log.isEnabledFor(logging.INFO)
    with Progress(*columns, console=stderr, disable=not live, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, completed=done, status="")
        began = time.monotonic()
        next_line = began + QUIET_SECONDS

        def advance(count: int = 1, status: str = "") -> None:
            nonlocal next_line
            bar.update(task, advance=count, status=status)
            now, completed = time.monotonic(), bar.tasks[0].completed
            if not live and now > next_line and completed > done:
                next_line = now + LOG_LINE_SECONDS
                left = timedelta(seconds=round((now - began) * max(total - completed, 0) / (completed - done)))
                log.info(f"{title}: {completed:.0f}/{total}, {left} left  {status}")

        yield advance
