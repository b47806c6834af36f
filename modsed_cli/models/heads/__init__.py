"""The heads that a detector can have."""

from modsed_cli.config.settings import HeadName
from modsed_cli.models.heads import events, frames
from modsed_cli.models.heads.base import Head

HEADS: dict[HeadName, type[Head]] = {
    "frames": frames.FramesHead,
    "events": events.EventsHead,
}
