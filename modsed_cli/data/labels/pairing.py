"""Pairs the recordings in a folder with what label files say about them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modsed_cli.console import log
from modsed_cli.data.labels.columns import Columns
from modsed_cli.data.labels.events import Listing, merged
from modsed_cli.data.labels.matching import NameIndex
from modsed_cli.data.labels.readers import LABEL_ENDINGS, NotLabels, read_labels, recording_name
from modsed_cli.errors import ModsedError, some
from modsed_cli.files import walk

LABEL_SUFFIX = re.compile(r"[ ._-](labels?|annotations?)$", re.IGNORECASE)


@dataclass
class Pairing:
    listings: dict[str, Listing] = field(default_factory=dict)  # by the recording's own name
    missing: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # the label files that were used

    @property
    def merges(self) -> int:
        return sum(listing.merges for listing in self.listings.values())

    def add(self, recording: str, listing: Listing) -> None:
        if (known := self.listings.setdefault(recording, listing)) is not listing:
            known.events += listing.events
            known.tags = known.tags | listing.tags if known.tags is not None and listing.tags else known.tags


def pair(
    sources: Sequence[Path],
    recordings: Sequence[str],
    columns: Columns | str | None = None,
    soft: bool | None = False,
    *,
    model_labels: bool = False,
    seconds: Callable[[str], float] | None = None,
) -> Pairing:
    """`sources` are label files and folders of them. Overlapping events of one class come back merged."""
    label_column = columns.label if isinstance(columns, Columns) else columns
    index, pairing = NameIndex({name: name for name in recordings}), Pairing()
    labelled_in: dict[str, Path] = {}
    strangers = []
    for source in sources:
        in_folder = source.is_dir()
        for path in [path for path in walk(source) if path.suffix.lower() in LABEL_ENDINGS] if in_folder else [source]:
            folder = path.parent.relative_to(source).as_posix() if in_folder else ""
            try:
                listings = read_labels(path, label_column, soft)
            except ModsedError as error:
                # A folder also holds notes and other tables; only a recording's namesake must be labels.
                unreadable = isinstance(error, NotLabels) or isinstance(error.__cause__, UnicodeDecodeError)
                if not in_folder or not unreadable or _namesake(index, path, folder):
                    raise
                strangers.append(str(error))
                continue
            if in_folder and not any(listing.timed or listing.tags is not None for listing in listings):
                continue  # a list of names or durations
            for listing in listings:
                found = (
                    index.find(listing.name, listing.where, folder) if listing.name else _namesake(index, path, folder)
                )
                if found is None:
                    pairing.missing.append(listing.name or recording_name(path))
                    continue
                if labelled_in.setdefault(found, path) != path:
                    raise ModsedError(f"{found} has labels in both {labelled_in[found]} and {path}. Keep one.")
                pairing.add(found, listing)
    if strangers:
        log.warning(f"Passed over {len(strangers)} file(s) that are not labels. {some(strangers, 2)}")
    pairing.files, pairing.missing = sorted(set(labelled_in.values())), list(dict.fromkeys(pairing.missing))
    for listing in pairing.listings.values():
        if not listing.soft:
            events = merged(listing.events)
            listing.events, listing.merges = events, len(listing.events) - len(events)
    return pairing


def _namesake(index: NameIndex[str], label_file: Path, folder: str) -> str | None:
    """The recording that a label file is named after. Among several, the one whose folders are most like its own."""
    name = recording_name(label_file)
    candidates = index.named(name) or index.named(LABEL_SUFFIX.sub("", name))
    own = label_file.resolve().parent.parts

    def likeness(candidate: str) -> tuple[bool, bool, int]:
        folders = Path(candidate).parent.parts
        return Path(candidate).parent == Path(folder or "/"), Path(candidate).name == name, len(set(folders) & set(own))

    best = [candidate for candidate in candidates if likeness(candidate) == max(map(likeness, candidates))]
    if len(best) > 1:
        raise ModsedError(f"{label_file} could be for any of {some(best)}. Put it beside its recording.")
    return best[0] if best else None
