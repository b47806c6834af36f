"""Users' text as the name of a file."""

import re
import sys

from modsed_cli.config.schema import digest

# What Windows refuses, drops, or takes for a drive or a device.
NOT_ON_WINDOWS = r'[\x00-\x1f<>:"/\\|?*]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).'
UNSAFE = rf"{NOT_ON_WINDOWS}|^\.|%"  # also what hides a file, and the sign that stands in for all of those
LONGEST_NAME_BYTES = 150


def _escaped(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: f"%{ord(match[0]):02X}", text, flags=re.IGNORECASE)


def file_name(text: str) -> str:
    """Safe on every system. Different texts give different names."""
    safe = _escaped(UNSAFE, text)
    if len(safe.encode()) <= LONGEST_NAME_BYTES:
        return safe
    return f"{safe.encode()[:LONGEST_NAME_BYTES].decode(errors='ignore')}~{digest(text)}"


def local_name(name: str) -> str:
    """The name itself, wherever this system allows it."""
    return _escaped(NOT_ON_WINDOWS, name) if sys.platform == "win32" else name
