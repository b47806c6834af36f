"""Tracks whether the caller is the command line or a Python program, and spells options for messages to match."""

from collections.abc import Iterator
from contextlib import contextmanager

FLAG_NAMES = {"source": "from", "classes": "class", "settings": "set"}  # where a flag differs from its keyword
is_command_line = False  # the command line owns its process, whereas a Python program only calls modsed


@contextmanager
def command_line() -> Iterator[None]:
    global is_command_line
    before, is_command_line = is_command_line, True
    try:
        yield
    finally:
        is_command_line = before


def option(keyword: str, value: object = None) -> str:
    """Returns an option as the caller would type it: `--split test` or `split='test'`.

    A value in capitals, such as FILE, is a placeholder and is not quoted.
    """
    if is_command_line:
        flag = "--" + FLAG_NAMES.get(keyword, keyword).replace("_", "-")
        if value is None or value is True:
            return flag
        values = value if isinstance(value, list) else [value]
        return f"{flag} " + ",".join(f"{each:g}" if isinstance(each, float) else str(each) for each in values)
    if value is None:
        return f"`{keyword}`"
    return f"{keyword}={value}" if str(value).isupper() else f"{keyword}={value!r}"


def command(command_name: str, **keywords: object) -> str:
    """Returns a command as the caller would type it: `modsed pretrain --force` or `pretrain(force=True)`."""
    options = [option(keyword, value) for keyword, value in keywords.items()]
    if is_command_line:
        return f"`{' '.join(['modsed', command_name.replace('_', '-'), *options])}`"
    return f"`{command_name}({', '.join(options)})`"


def settings_source() -> str:
    """Returns the word that messages use for the settings that the caller gave."""
    return "Flags" if is_command_line else "Settings"
