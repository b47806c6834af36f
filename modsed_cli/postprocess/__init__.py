"""Turns frame scores into events. Each method has its own parameters, decoder and tuner."""

from pkgutil import resolve_name

from modsed_cli.config.settings import Method
from modsed_cli.postprocess.base import PostProcessor

# Each is imported when it is used, since the boxes need numba.
METHODS: dict[Method, str] = {
    "median": "median:FixedMedian",
    "tuned": "median:TunedMedian",
    "boxes": "boxes:Boxes",
    "events": "onsets:Onsets",
}


def post_processor(method: Method) -> PostProcessor:
    return resolve_name(f"{__name__}.{METHODS[method]}")()
