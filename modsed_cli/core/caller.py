"""Who calls: the command line, which has flags and owns its process, or a Python program."""

from collections.abc import Iterator
from contextlib import contextmanager

FLAG_NAMES = {"source": "from", "classes": "class", "settings": "set"}  # where a flag differs from its keyword
is_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    global is_command_line
    before, is_command_line = is_command_line, True
    try:
        yield
    finally:
        is_command_line = before


def option(keyword: str, value: object = None) -> str:
    """For a message, as the caller would type it: `--split test` or `split='test'`. Capitals stand for any value."""
    if is_command_line:
        flag = "--" + FLAG_NAMES.get(keyword, keyword).replace("_", "-")
        if value is None or value is True:
            return flag
        values = value if isinstance(value, list) else [value]
        return f"{flag} " + ",".join(f"{each:g}" if isinstance(each, float) else str(each) for each in values)
    if value is None:
        return f"`{keyword}`"
    return f"{keyword}={value}" if str(value).isupper() else f"{keyword}={value!r}"


def command(stage: str, **keywords: object) -> str:
    """For a message, as the caller would type it: `modsed pretrain --force` or `pretrain(force=True)`."""
    options = [option(keyword, value) for keyword, value in keywords.items()]
    if is_command_line:
        return f"`{' '.join(['modsed', stage.replace('_', '-'), *options])}`"
    return f"`{stage}({', '.join(options)})`"


def settings_source() -> str:
    """What a message calls the settings that the caller gave."""
    return "Flags" if is_command_line else "Settings"
