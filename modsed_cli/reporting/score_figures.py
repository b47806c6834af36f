"""Figures of how well a detector does."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from modsed_cli.metrics.base import Value
from modsed_cli.metrics.evaluation import Metrics
from modsed_cli.metrics.psds import MAX_EFPR, overall_roc
from modsed_cli.reporting.canvas import GREY, colour, new_figure

MOST_NAMED, MOST_IN_LEGEND = 20, 17
Curves = Mapping[str, Sequence[Sequence[float]]]


def roc_figure(metrics: Metrics) -> Figure:
    figure, many = new_figure(10.5, 4), len(metrics.classes) > MOST_IN_LEGEND
    for axes, (name, by_class) in zip(figure.subplots(1, 2), metrics.rocs.items(), strict=True):
        lines = []
        for index, roc in enumerate([*by_class.values(), overall_roc(by_class)]):
            own = (GREY, 0.4) if many else (colour(index), 1)
            shade, width = ("black", 2.2) if index == len(by_class) else own
            steps = np.append(roc.rates, MAX_EFPR), np.append(roc.ratios, roc.ratios[-1])
            lines += axes.step(*steps, where="post", color=shade, linewidth=width)
        axes.set(xlabel="effective false positives per hour", ylabel="true positive ratio")
        axes.set(title=f"{name.upper()} {metrics.overall[name]:.3f}", xlim=(0, MAX_EFPR), ylim=(0, 1.02))
    named = ["each class"] if many else list(by_class)
    figure.legend([lines[-1], *lines[: len(named)]], ["mean less deviation", *named], loc="outside right upper")
    return figure


def class_bars(panels: Mapping[str, Mapping[str, Mapping[str, Value]]]) -> Figure:
    """Returns a bar chart with a panel for each metric, a group of bars for each class, and a bar for each system."""
    systems = next(iter(panels.values()))
    classes = list(next(iter(systems.values())))
    figure = new_figure(10.5, min(1.3 + len(classes) * (0.12 + 0.11 * len(systems)), 60))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    height = 0.8 / len(systems)
    for axes, (metric, by_system) in zip(row, panels.items(), strict=True):
        bars = [
            axes.barh(
                np.arange(len(classes)) + index * height, [values[c] or 0 for c in classes], height, color=colour(index)
            )
            for index, values in enumerate(by_system.values())
        ]
        axes.set(title=metric, xlim=(0, max(axes.get_xlim()[1], 1)))
    row[0].set_yticks(np.arange(len(classes)) + 0.4 - height / 2, classes)
    row[0].set_ylim(len(classes) + 0.1 - height / 2, -0.3 - height / 2)
    if len(systems) > 1:
        figure.legend(bars, list(systems), loc="outside lower center", ncols=3)
    return figure


def psds_bars(metrics: Metrics) -> Figure:
    """Returns a bar chart of each class's PSDS. If there are many classes, it shows only the commonest."""
    ranked = sorted(metrics.classes, key=lambda label: -metrics.count("true_events", [label]))
    shown = {label: each for label, each in metrics.classes.items() if label in ranked[:MOST_NAMED]}
    note = f", the {MOST_NAMED} commonest classes" if len(ranked) > MOST_NAMED else ""
    return class_bars({key.upper() + note: {"": {c: each[key] for c, each in shown.items()}} for key in metrics.rocs})


def confusion_table(metrics: Metrics) -> tuple[list[str], np.ndarray]:
    """Returns class names and a confusion matrix of event counts, indexed by [labelled, detected] class.

    The last two rows and columns stand for all other classes, and for no event (a false alarm or a miss).
    """
    counts = {
        label: [metrics.count(f"{kind}_events", [label]) for kind in ("true", "detected", "matched")]
        for label in metrics.evidence.classes
    }
    confused = Counter(label for pair in metrics.confusions.elements() for label in pair)
    ranked = sorted((c for c in counts if any(counts[c])), key=lambda c: (confused[c], counts[c]), reverse=True)
    names = [label for label in counts if label in ranked[:MOST_NAMED]]
    places = {label: names.index(label) if label in names else len(names) for label in counts}
    table = np.zeros((len(names) + 2, len(names) + 2), int)
    for label, (true, detected, matched) in counts.items():
        table[places[label], places[label]] += matched
        table[places[label], -1] += true - matched
        table[-1, places[label]] += detected - matched
    for (label, other), count in metrics.confusions.items():
        table[places[label], places[other]] += count
        table[places[label], -1] -= count
        table[-1, places[other]] -= count
    return names, table


def confusion_figure(metrics: Metrics) -> Figure:
    """Returns the confusion matrix as a figure, with each cell shaded by its share of its row."""
    names, table = confusion_table(metrics)
    if table[-2].any() or table[:, -2].any():
        names = [*names, "(other classes)"]
    else:
        table = np.delete(np.delete(table, -2, 0), -2, 1)
    longest, shares = 0.06 * max(map(len, names)), table / np.maximum(table.sum(1, keepdims=True), 1)
    figure = new_figure(2.5 + longest + 0.42 * len(table), 1.5 + longest + 0.34 * len(table))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in zip(*table.nonzero(), strict=True):
        shade = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(table[row, column]), ha="center", va="center", color=shade)
    axes.set_xticks(range(len(table)), [*names, "(missed)"], rotation=45, ha="right")
    axes.set_yticks(range(len(table)), [*names, "(false alarm)"])
    axes.set(xlabel="detected", ylabel="labelled")
    return figure


def learning_figure(histories: Sequence[Curves]) -> Figure:
    """Returns a figure of the training and validation curves. With cross-validation, each fold has its own lines."""
    figure = new_figure(10.5, 3.3)
    for axes, split in zip(figure.subplots(1, 2), ("train", "validation"), strict=True):
        names = [name for name in histories[0] if name.startswith(split) and "learning_rate" not in name]
        for index, name in enumerate(names):
            for number, curves in enumerate(histories):
                points = np.array(curves.get(name, [])).reshape(-1, 2)
                bins = min(max(len(points), 1), 100)
                means = np.array([part.mean(0) for part in np.array_split(points, bins)])
                label = None if number else name.partition("/")[2].replace("_", " ")
                axes.plot(*means.T, ".-" if len(means) < 30 else "-", color=colour(index), label=label)
        axes.set(title="training losses" if split == "train" else split, xlabel="step")
        if names:
            axes.legend()
    return figure
