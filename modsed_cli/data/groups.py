"""Groups recordings by their paths, such as those of one patient, site or night."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from modsed_cli.annotations.events import Annotation

LEAST_GROUPS = 5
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
    """Return the coarsest built-in rule by which the labelled recordings clearly form groups, or None."""
    return next((rule for rule in FOLDER_RULES + NAME_RULES if _forms_groups(annotations, rule)), None)


def describe(rule: str) -> str:
    return "folder" if rule in FOLDER_RULES else "the start of the name" if rule in NAME_RULES else f"'{rule}'"


def _forms_groups(annotations: Mapping[str, Annotation], rule: str) -> bool:
    groups = {name: group for name in annotations if (group := group_of(name, rule))}
    sizes = Counter(groups.values()).values()
    grouped = sum(size for size in sizes if size > 1)
    if len(sizes) < LEAST_GROUPS or max(sizes) > 0.6 * len(annotations) or grouped < len(annotations) / 2:
        return False
    # If most labels occur mainly in one group, the groups are the classes, and holding one out would lose a class.
    label_groups: dict[str, Counter[str]] = defaultdict(Counter)
    for name, group in groups.items():
        for label in annotations[name].labels():
            label_groups[label][group] += 1
    confined = sum(each.total() for each in label_groups.values() if max(each.values()) > 0.6 * each.total())
    return confined < sum(each.total() for each in label_groups.values()) / 2
