"""The heads that a detector can have."""

from modsed_cli.config.settings import HeadName, Method
from modsed_cli.core.errors import UsageError
from modsed_cli.models.heads import events, frames
from modsed_cli.models.heads.base import Head

HEADS: dict[HeadName, type[Head]] = {
    "frames": frames.FramesHead,
    "events": events.EventsHead,
}


def head_for(method: Method, own: type[Head]) -> type[Head]:
    """The head that decodes by `method`. It can read any run whose own head gives all of its planes."""
    name, head = next((name, head) for name, head in HEADS.items() if method in head.METHODS)
    if head.CHANNELS > own.CHANNELS:
        raise UsageError(f"The post-processing '{method}' needs the {name} head; choose {' or '.join(own.METHODS)}.")
    return head
