"""What `detect`, `labels` and `summary` share."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from modsed_cli.console import progress
from modsed_cli.surveys.clock import Clock, zone_named

TimePattern = Annotated[
    str | None, Option(metavar="PATTERN", help="How paths give the time, such as %d-%m-%Y_%Hh%M, if it is unusual.")
]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="Give clock times in this zone, such as Europe/Paris or UTC+2.")
]
RecorderTimezone = Annotated[
    str | None, Option(metavar="ZONE", help="The recorders' zone, where files do not say; by default --timezone.")
]
Replace = Annotated[bool, Option("--force", help="Replace files that were edited, or are not modsed's.")]


def clock_from(pattern: str | None, zone: str | None, recorder_zone: str | None) -> Clock:
    return Clock(pattern, *(zone_named(name) if name else None for name in (zone, recorder_zone)))


def target_of(out: str | None) -> tuple[Path | None, bool]:
    """What --out names, and whether that is a folder."""
    if not out or out == "-":
        return None, False
    target = Path(out)
    return target, target.is_dir() or out.endswith(("/", os.sep)) or not (target.suffix or target.exists())


@contextmanager
def shown_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A progress hook, whose bar appears once the total is known."""
    with ExitStack() as stack:
        advance, before = None, 0

        def hook(done: int, total: int) -> None:
            nonlocal advance, before
            advance = advance or stack.enter_context(progress(title, total))
            advance(done - before)
            before = done

        yield hook
