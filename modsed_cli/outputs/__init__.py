"""The rule for every output: modsed replaces only what it wrote, from the same source, and nobody has edited since.

A `source` says what a result is about. It is a name, such as a run's, or a list of inputs, each given as the marks
that it is known by. A result may take the place of one that was made from all or some of its own inputs.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from modsed_cli import files
from modsed_cli.caller import option
from modsed_cli.errors import ModsedError
from modsed_cli.outputs import copies, unrecorded
from modsed_cli.outputs.record import Entry, Record

Source = str | Sequence[Sequence[str]]


class Kept(ModsedError):
    """A file was left as it is, since replacing it would lose something."""


class OtherSource(Kept):
    """The file is modsed's own, but about something else."""


def _inputs(source: Source) -> list[list[str]]:
    if isinstance(source, str):
        return [[source]] if source else []
    return [list(marks) for marks in source]


def _target(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path


def check(path: Path, force: bool = False, *, source: Source = "", detection: bool = False) -> None:
    """Raises `Kept` if `path` may not be written. Call it before long work; writing checks again."""
    if path.is_dir():
        raise ModsedError(f"Cannot write {path}: it is a folder.")
    if force or not path.is_file():
        return
    target = _target(path)
    entries, content = Record.of(target.parent).entries(target.name), files.fingerprint(target)
    if entry := next((entry for entry in reversed(entries) if entry.fingerprint == content), None):
        marks = {mark for known_by in _inputs(source) for mark in known_by}
        if any(marks.isdisjoint(known_by) for known_by in entry.source):
            raise OtherSource(
                f"{path} is kept: it holds results for other recordings or runs. {option('force', True)} replaces it."
            )
    elif entries:
        raise Kept(f"{path} is kept: it was edited after modsed wrote it. {option('force', True)} replaces it.")
    elif not unrecorded.is_own(target, detection):
        raise Kept(
            f"{path} is kept: modsed has no record of writing it as it is now. {option('force', True)} replaces it."
        )


@contextmanager
def replacing(
    path: Path,
    force: bool = False,
    *,
    source: Source = "",
    detection: bool = False,
    about: Sequence[Sequence[object]] = (),
) -> Iterator[Path]:
    """Yields a hidden path to write to, which then takes the place of `path` if the rule allows it."""
    if files.is_stream(path):
        yield path
        return
    target = _target(path)
    with files.staged(target) as partial:
        yield partial
        entry = Entry(target.name, files.fingerprint(partial), _inputs(source), detection, list(map(list, about)))
        record = Record.of(target.parent)
        with record.locked():
            unchanged = target.is_file() and files.fingerprint(target) == entry.fingerprint
            try:
                check(path, force, source=source, detection=detection)
            except Kept as kept:
                if unchanged and not isinstance(kept, OtherSource):
                    return  # it says the same, and it stays its author's
                raise
            # First, so that after a crash the old file and the new one are both known. Detections wait for the disk,
            # since without their entry they would pass for a person's labels.
            record.add(entry, durable=detection)
            if not unchanged:
                files.commit(partial, target)
            record.tidy()


def write(
    path: Path, content: str | bytes, force: bool = False, *, source: Source = "", detection: bool = False
) -> None:
    """`detection` marks labels that a model made."""
    with replacing(path, force, source=source, detection=detection) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def is_untouched(path: Path) -> bool:
    """Whether modsed wrote this file, and it is still as it was written."""
    return _entry(path) is not None


def is_untouched_detection(path: Path) -> bool:
    """Whether this file holds model-labelled events, exactly as `detect` wrote or printed them."""
    if entry := _entry(path):
        return entry.detection
    return path.is_file() and (unrecorded.is_detection(_target(path)) or copies.is_detection(path))


def origin(path: Path) -> Entry | None:
    """How modsed wrote this file, even if it has been corrected since; not if other detections took its place."""
    target = _target(path)
    entries = Record.of(target.parent).entries(target.name)
    return _entry(path) or (entries[-1] if entries and not copies.is_detection(path) else None)


def _entry(path: Path) -> Entry | None:
    target = _target(path)
    entries = Record.of(target.parent).entries(target.name)
    content = files.fingerprint(target) if entries and target.is_file() else None
    return next((entry for entry in reversed(entries) if entry.fingerprint == content), None)
