"""A clip's frame scores beside its ground truth."""

import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.events import TOUCHING, Event
from modsed_cli.core.spans import Span
from modsed_cli.evaluation.matching import overlapping


class ScoredClip(NamedTuple):
    name: str
    seconds: float
    edges: np.ndarray  # one more than there are frames
    scores: np.ndarray  # [frame, class]
    events: list[Event]


def known_parts(clip: ScoredClip, known_spans: Sequence[Span]) -> list[ScoredClip]:
    """A clip for each known stretch, with times that count from its start. A wholly known clip stays as it is."""
    if any(start <= 0 and stop >= clip.seconds - TOUCHING for start, stop in known_spans):
        return [clip]
    # An event that outlasts the recording keeps its end, as it does in a whole clip.
    stretches = [Event(start, stop if stop < clip.seconds else math.inf, "") for start, stop in known_spans]
    events: list[list[Event]] = [[] for _ in stretches]
    for stretch, at in overlapping(stretches, clip.events, same_class=False):
        (start, stop), event = stretches[stretch][:2], clip.events[at]
        onset, offset = (round(time - start, 6) for time in (max(event.onset, start), min(event.offset, stop)))
        if offset > onset:
            events[stretch].append(event._replace(onset=onset, offset=offset))
    parts, path = [], PurePosixPath(clip.name)
    for (start, stop), inside in zip(known_spans, events, strict=True):
        first = max(int(np.searchsorted(clip.edges, start + TOUCHING, side="right")) - 1, 0)
        last = min(int(np.searchsorted(clip.edges, stop - TOUCHING)), len(clip.scores))
        if last > first and stop - start > 2 * TOUCHING:
            name = f"{clip.name.removesuffix(path.suffix)}_{start * 1000:.0f}-{stop * 1000:.0f}ms{path.suffix}"
            edges = (clip.edges[first : last + 1].clip(start, stop) - start).round(6)
            parts.append(ScoredClip(name, round(stop - start, 6), edges, clip.scores[first:last], inside))
    return parts
