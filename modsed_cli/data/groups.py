"""Groups recordings by their paths, such as those of one patient, site or night."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from modsed_cli.annotations.events import Annotation

MANY_GROUPS = 5  # enough to hold some out for both validation and test
LARGEST_GROUP = 0.75  # as a share of the recordings
FOLDER_RULES = [f"^({'[^/]+/' * depth})" for depth in (1, 2, 3)]
# The first one, two or three words of the file's name.
NAME_RULES = [f"(?:^|/)({f'[^/{gap}]+{gap}' * words})[^/]*$" for words in (1, 2, 3) for gap in ("_", "-", " ")]


def group_of(name: str, rule: str | None) -> str | None:
    """Return a path's group: what the regular expression captures or, without captures, what it matches."""
    match = re.search(rule, name) if rule else None
    if match is None:
        return None
    return "/".join(filter(None, match.groups())) or match[0] or None


def plain_rule(annotations: Mapping[str, Annotation]) -> str | None:
    """Return the coarsest built-in rule that gives many clear groups, or else the one that gives most, or None."""
    counts = {rule: _count_groups(annotations, rule) for rule in FOLDER_RULES + NAME_RULES}
    best = max(counts, key=lambda rule: min(counts[rule], MANY_GROUPS))
    return best if counts[best] > 1 else None


def describe(rule: str) -> str:
    return "folder" if rule in FOLDER_RULES else "the start of the name" if rule in NAME_RULES else f"'{rule}'"


def _count_groups(annotations: Mapping[str, Annotation], rule: str) -> int:
    """Return how many groups a rule makes of the labelled recordings, or 0 if they are not clearly groups."""
    groups = {name: group for name in annotations if (group := group_of(name, rule))}
    sizes = Counter(groups.values())
    grouped = sum(size for size in sizes.values() if size > 1)
    if not grouped or grouped < len(annotations) / 2 or max(sizes.values()) > LARGEST_GROUP * len(annotations):
        return 0
    # If most labels occur mainly in one group, the groups are the classes, and holding one out would lose a class.
    label_groups: dict[str, Counter[str]] = defaultdict(Counter)
    for name, group in groups.items():
        for label in annotations[name].labels():
            label_groups[label][group] += 1

    def is_confined(counts: Counter[str]) -> bool:
        ((group, count),) = counts.most_common(1)
        return count / counts.total() > (1 + sizes[group] / len(groups)) / 2  # halfway from chance to all

    confined = sum(each.total() for each in label_groups.values() if is_confined(each))
    return len(sizes) if confined < sum(each.total() for each in label_groups.values()) / 2 else 0
