"""Events and annotations, and the checks that every reader's output goes through."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from modsed_cli.config import limits
from modsed_cli.core.errors import ModsedError, nearest
from modsed_cli.core.spans import Span, without

TOUCHING = 1e-6
IGNORE, LABELLED = "_ignore", "_labelled"
_RESERVED = {IGNORE: IGNORE, "_ignored": IGNORE, LABELLED: LABELLED, "_labeled": LABELLED}


def reserved(label: str) -> str | None:
    """Returns the reserved label (`_ignore` or `_labelled`) that this label is a spelling of, or None."""
    return _RESERVED.get(label.casefold())


class Event(NamedTuple):
    onset: float
    offset: float
    label: str
    confidence: float = 1.0  # a detection's score, or a soft label's value
    where: str = ""  # the file and line that it was read from
    low_hz: float = 0
    high_hz: float = 0  # 0 where the label gives no frequency range
    channel: int = 0  # counted from 1, for a detection in one channel among several


@dataclass
class Annotation:
    """What label files say about one recording."""

    name: str
    where: str
    events: list[Event] = field(default_factory=list)
    tags: dict[str, str] | None = None  # weak labels, each with its `where`; None in a table of events
    timed: bool = True  # False in a table without times
    soft: bool = False
    in_true_time: bool = False  # whether its format gives true times, also for a file that plays in other times
    merges: int = 0  # how many events were merged into another
    labelled: list[Span] = field(default_factory=list)  # `_labelled` spans: if there are any, the rest is unlabelled
    ignored: list[Span] = field(default_factory=list)  # `_ignore` spans: neither event nor background
    unclear: list[Event] = field(default_factory=list)  # events with no label or no length, which become ignored time
    absent: list[Event] = field(default_factory=list)  # rejected detections: other classes may be there

    def absorb(self, other: "Annotation") -> None:
        """Adds the labels that the same file gives under another name for this recording."""
        if other.timed != self.timed:
            raise ModsedError(f"{other.where}: {other.name} has both events with times and tags without.")
        self.events += other.events
        self.labelled += other.labelled
        self.ignored += other.ignored
        self.unclear += other.unclear
        self.merges += other.merges
        self.tags = self.tags | other.tags if self.tags is not None and other.tags else self.tags

    def events_and_spans(self, seconds: float) -> list[Event]:
        """Returns the events together with the `_labelled` and `_ignore` spans, as a label file would hold them."""
        spans = [(LABELLED, self.labelled), (IGNORE, self.ignored)]
        span_events = [Event(start, min(stop, seconds), label) for label, found in spans for start, stop in found]
        return sorted([*self.events, *(event for event in span_events if event.offset > event.onset)])

    def says_the_same(self, other: "Annotation") -> bool:
        """Whether both hold the same labels to within rounding, as a copy in another format does."""
        mine, theirs = (
            sorted(each.events_and_spans(math.inf), key=lambda event: event.label) for each in (self, other)
        )
        if self.timed != other.timed or self.labels().keys() != other.labels().keys() or len(mine) != len(theirs):
            return False
        return all(
            a.label == b.label and all(math.isclose(a[at], b[at], abs_tol=1e-3) for at in (0, 1, 3))  # type: ignore[arg-type]
            for a, b in zip(mine, theirs, strict=True)
        )

    def labelled_spans(self) -> list[Span]:
        """Returns the `_labelled` spans and the events' spans of a partly labelled recording, and otherwise nothing."""
        return [*self.labelled, *(event[:2] for event in self.events)] if self.labelled else []

    def known(self, seconds: float) -> list[Span]:
        """Returns the spans in which every event is labelled."""
        return without(self.labelled_spans() or [(0.0, seconds)], [*self.ignored, (seconds, math.inf)])

    def labels(self) -> dict[str, str]:
        """Returns each label with the place in a label file where it stands."""
        return {event.label: event.where for event in reversed(self.events)} | (self.tags or {})

    def counted_events(self) -> list[Event]:
        """Returns the events to count: touching repeats stay apart, and soft labels' segments merge into events."""
        return self.hard_events() if self.soft else self.events

    def examples(self) -> list[str]:
        """Returns the label of each event and each tag."""
        return [*(event.label for event in self.counted_events()), *(self.tags or ())]

    def hard_events(self) -> list[Event]:
        """Returns the events as DCASE's metrics need them: soft labels thresholded, and touching repeats merged."""
        return merged(event for event in self.events if not self.soft or event.confidence >= 0.5)


def merged(events: Iterable[Event]) -> list[Event]:
    """Joins events of one class that overlap or touch. The result is in order of time."""
    kept: list[Event] = []
    for event in sorted(events, key=lambda event: (event.label, event.onset)):
        if kept and kept[-1].label == event.label and event.onset <= kept[-1].offset + TOUCHING:
            kept[-1] = kept[-1]._replace(offset=max(kept[-1].offset, event.offset))
        else:
            kept.append(event)
    return sorted(kept)


def count_overruns(recordings: Iterable[tuple[Sequence[Event], str, float]]) -> int:
    """Returns how many events end after their recording, of recordings given as events, name and seconds.

    Times that cannot be seconds within it are an error. But where most recordings have one length, a shorter one was
    cut off, as a download may be, and its labels may run on to that length.
    """
    recordings, overruns = list(recordings), 0
    lengths = Counter(round(seconds, 1) for *_, seconds in recordings)
    usual = next((length for length, count in lengths.items() if 2 * count > len(recordings) > 2), 0)
    for events, name, seconds in recordings:
        for event in events:
            is_outside = event.onset >= seconds or event.offset > 10 * (seconds + 1)
            if is_outside and not (round(seconds, 1) < usual and round(event.offset, 1) <= usual):
                cause = (
                    "Are the labels for a longer version of it"
                    if event.offset < 2 * seconds
                    else f"Are the times in {'milliseconds' if event.offset <= 1001 * seconds else 'samples'}"
                )
                raise ModsedError(
                    f"{event.where}: the event at {event.onset:g} to {event.offset:g} s lies outside {name}, "
                    f"which lasts {seconds:.3f} s. {cause}? They must be seconds."
                )
            overruns += event.offset > seconds + 5e-4 + TOUCHING  # tables round to milliseconds
    return overruns


def distinct_labels(annotations: Iterable[Annotation]) -> dict[str, str]:
    """Returns each label with a place where it stands. Two spellings of one word are an error."""
    found: dict[str, str] = {}
    for annotation in annotations:
        for label, where in annotation.labels().items():
            found.setdefault(label, where)
    if len(found) > limits.CLASSES:
        raise ModsedError(f"The labels name {len(found)} classes; the limit is {limits.CLASSES}.")
    spellings: dict[str, str] = {}
    for label, where in found.items():
        word = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        if (other := spellings.setdefault(word, label)) != label:
            how = "case" if other.casefold() == label.casefold() else "a last period or the width of their letters"
            raise ModsedError(
                f"The labels '{other}' ({found[other]}) and '{label}' ({where}) differ only in {how}. Use one spelling."
            )
    return found


def require_known(labels: dict[str, str], classes: Sequence[str], owner: str) -> None:
    for label in sorted(labels.keys() - set(classes)):
        raise ModsedError(
            f"{labels[label]}: the label '{label}' is not among {owner}; the nearest is '{nearest(label, classes)}'."
        )
