"""Cross-validation lists, and holding recordings out where there are none."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from modsed_cli.config.project import Project
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.hashes import short_hash
from modsed_cli.data.labels.matching import NameIndex
from modsed_cli.data.labels.readers import read_names
from modsed_cli.data.splits import Recording


class Fold(NamedTuple):
    train: set[Path]
    validation: set[Path]
    test: set[Path]
    unknown: list[str]  # names in the lists that are none of the recordings


def read_fold(project: Project, number: int, recordings: Sequence[Recording]) -> Fold:
    folds = project.file.folds
    assert folds
    index = NameIndex({each.path.as_posix(): each.path for each in recordings})

    def listed(pattern: str | None) -> dict[Path | str, str]:
        """Each recording with its place in the list. One without audio or labels stands as its name."""
        if pattern is None:
            return {}
        path = project.locate(pattern.replace("{fold}", str(number)))
        if not (names := read_names(path)):
            raise ModsedError(f"The fold list {path} names no recording.")
        return {index.find(name, where) or name: where for name, where in names.items()}

    train, validation, test = listed(folds.train), listed(folds.validation), listed(folds.test)
    for held, purpose in ((test, "test"), (validation, "validation")):
        for recording in sorted(train.keys() & held.keys(), key=str):
            raise ModsedError(
                f"{recording} is in both the training and the {purpose} list of fold {number} "
                f"({train[recording]}; {held[recording]})."
            )
    parts = [{path for path in part if isinstance(path, Path)} for part in (train, validation, test)]
    unknown = [f"'{name}' ({where})" for name, where in (train | validation | test).items() if isinstance(name, str)]
    return Fold(parts[0], parts[1], parts[2], unknown)


def hold_out(labels: Mapping[str, Collection[str]], share: float) -> set[str]:
    """About `share` of the recordings, the same every time: they cover the classes, and leave each to train on."""
    wanted = min(max(round(share * len(labels)), 1), len(labels) - 1)
    left = Counter(label for found in labels.values() for label in found)
    order = sorted(labels, key=lambda name: short_hash(name.encode()))
    held: set[str] = set()
    covered: set[str] = set()
    for new_classes_only in (True, False):
        for name in order:
            spare = name not in held and all(left[label] > 1 for label in labels[name])
            if len(held) < wanted and spare and not (new_classes_only and covered.issuperset(labels[name])):
                held.add(name)
                covered.update(labels[name])
                left.subtract(list(labels[name]))
    return held
