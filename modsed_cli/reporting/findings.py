"""Turns metrics into tables and sentences, for both the terminal and the HTML report."""

from collections.abc import Mapping, Sequence

from modsed_cli.core.errors import duration_text, some
from modsed_cli.core.spans import length, without
from modsed_cli.metrics.base import Statistic, Value
from modsed_cli.metrics.evaluation import Metrics
from modsed_cli.metrics.events import ENOUGH_EVENTS
from modsed_cli.reporting.tables import TextTable

ROUGH_BELOW_EVENTS = 100  # with this many events, one standard error of recall is up to 0.05
ENOUGH_OTHER_SECONDS = 600  # with no false alarm in so long, there may still be 22 an hour
MOST_CONFUSIONS = 5
MOST_ROWS = 25


def _rows(statistics: Sequence[Statistic], named: Sequence[tuple[str, Mapping[str, Value]]]) -> TextTable:
    return [
        ["", *(statistic.title for statistic in statistics)],
        *([name, *(statistic.with_interval(values) for statistic in statistics)] for name, values in named),
    ]


def _commonest_first(metrics: Metrics) -> list[str]:
    """Returns the classes that were labelled or detected, those with the most labelled events first."""
    counts = {
        label: (metrics.count("true_events", [label]), metrics.count("detected_events", [label]))
        for label in metrics.evidence.classes
    }
    return sorted((label for label in counts if any(counts[label])), key=counts.__getitem__, reverse=True)


def class_rows(metrics: Metrics, family: str, shortened: bool = False) -> TextTable:
    """Returns a table of one family of metrics by class. If `shortened`, a long table pools its rarer classes."""
    statistics = [statistic for statistic in metrics.statistics_of(family) if statistic.by_class and statistic.in_table]
    keys = [key for statistic in statistics for key in (statistic.key, *(statistic.interval or ()))]
    ranked = _commonest_first(metrics)
    labels = ranked if family == "events" else list(metrics.classes)
    common = set(ranked[: MOST_ROWS - 5] if shortened and len(labels) > MOST_ROWS else labels)
    named = [(label, metrics.classes.get(label) or metrics.of([label], keys)) for label in labels if label in common]
    if rest := [label for label in labels if label not in common]:
        named.append((f"{len(rest)} others", metrics.of(rest, keys)))
    return _rows(statistics, [*named, ("overall", metrics.overall)])


def headline(metrics: Metrics) -> list[str]:
    true, detected, matched = (metrics.count(f"{kind}_events") for kind in ("true", "detected", "matched"))
    minutes = sum(clip.seconds for clip in metrics.evidence.clips) / 60
    length = f"{minutes:.0f} minutes" if minutes >= 2 else f"{60 * minutes:.0f} s"
    statistics = [f for f in metrics.statistics_of("events") if f.key == "event_f1_micro" or not f.by_class]
    summary = ", ".join(
        f"{f.title} {f.text(value)}" for f in statistics if (value := metrics.overall[f.key]) is not None
    )
    recall, alarms = (
        metrics.statistics[key].with_interval(metrics.overall)
        for key in ("event_recall_micro", "false_alarms_per_hour")
    )
    return [
        f"Found {matched} of {true} labelled events, with {detected - matched} false alarm(s), "
        f"in {len(metrics.evidence.recordings)} recording(s) ({length}).",
        f"Recall {recall}, with {alarms} false alarms an hour. In brackets are 95% intervals.",
        f"{summary[:1].upper()}{summary[1:]}.",
    ]


def class_notes(metrics: Metrics, most_names: int) -> list[str]:
    """Returns sentences that name the classes that are confused, are never detected, or have too few events."""
    true = {label: count for label in _commonest_first(metrics) if (count := metrics.count("true_events", [label]))}
    confused = [f"{label} as {other} ({n})" for (label, other), n in metrics.confusions.most_common(MOST_CONFUSIONS)]
    never = [label for label in true if not metrics.count("detected_events", [label])]
    few = [label for label, count in true.items() if count < ENOUGH_EVENTS]
    notes = {
        "Most often confused": confused,
        f"Never detected ({len(never)} of {len(true)} classes)": never,
        f"Too few events to judge, under {ENOUGH_EVENTS} each ({len(few)} of {len(true)} classes)": few,
    }
    return [f"{title}: {some(names, most_names)}." for title, names in notes.items() if names]


def _seconds_of_other_sound(metrics: Metrics) -> float:
    clips = metrics.evidence.clips
    return sum(length(without([(0, clip.seconds)], [event[:2] for event in clip.events])) for clip in clips)


def caveats(metrics: Metrics, most_names: int) -> list[str]:
    """Returns sentences that say why the metrics may mislead."""
    notes = []
    if (events := metrics.count("true_events")) < ROUGH_BELOW_EVENTS:
        notes.append(f"The scores are rough: they rest on only {events} labelled event(s).")
    if (other := _seconds_of_other_sound(metrics)) < ENOUGH_OTHER_SECONDS:
        notes.append(
            f"Only {duration_text(other)} of the scored audio lies outside labelled events. That is too little other "
            "sound to judge false alarms, and a survey may get many more. Recordings with empty label files add some."
        )
    if partly := sum(each.parts[0] is not each.recording for each in metrics.evidence.recordings):
        notes.append(f"Only a part of {partly} recording(s) is scored; the rest is unlabelled, ignored or trained on.")
    if metrics.absent:
        notes.append(f"Left out of the means, with no event in the ground truth: {some(metrics.absent, most_names)}.")
    return notes
