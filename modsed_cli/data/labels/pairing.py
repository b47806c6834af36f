"""Pairs the recordings in a folder with what label files say about them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.files import walk
from modsed_cli.core.logs import log, progress
from modsed_cli.core.spans import joined, length, shared
from modsed_cli.data.audio import BadAudio
from modsed_cli.data.labels import strays
from modsed_cli.data.labels.columns import NO_COLUMNS, Columns, options
from modsed_cli.data.labels.events import Listing
from modsed_cli.data.labels.label_file import KnownOtherFile, LabelFile, Reading
from modsed_cli.data.labels.matching import PathParts, split_name
from modsed_cli.data.labels.places import Places, is_only_called_labels, namesakes
from modsed_cli.data.labels.readers import has_label_ending, read_file
from modsed_cli.data.labels.settling import settle
from modsed_cli.storage import outputs

SLACK = 0.01  # seconds by which two files' stretches may overlap, since editors round times


@dataclass
class Pairing:
    listings: dict[str, Listing] = field(default_factory=dict)  # by the recording's own name
    missing: list[str] = field(default_factory=list)  # names in tables, and label files, with no recording
    labelled_in: dict[str, Path] = field(default_factory=dict)  # each recording's first label file
    further: list[Path] = field(default_factory=list)  # files that label other stretches of those recordings

    @property
    def files(self) -> list[Path]:
        return sorted({*self.labelled_in.values(), *self.further})

    @property
    def merges(self) -> int:
        return sum(listing.merges for listing in self.listings.values())


def pair(
    sources: Sequence[Path],
    recordings: Sequence[str],
    columns: Columns = NO_COLUMNS,
    soft: bool | None = False,
    *,
    model_labels: bool = False,
    seconds: Callable[[str], float] | None = None,
    keep_missing: bool = False,
) -> Pairing:
    """`sources` are label files and folders of them. `seconds` gives a recording's length, which few files need.

    In a folder, detections that nobody has corrected are passed over unless `model_labels`. With `keep_missing`,
    labels without a recording are kept, under the name that their file gives.
    """
    places = Places(recordings)
    reading = Reading(columns, soft, lambda name: places.index.has(name), len(recordings) == 1)
    pairer = _Pairer(places, reading, seconds, keep_missing)
    for source in sources:
        if source.is_dir():
            pairer.take_folder(source, model_labels)
        else:
            pairer.take(source, places.folder_of(source.parent), in_folder=False)
    return pairer.finish()


@dataclass
class _Pairer:
    places: Places
    reading: Reading
    measure: Callable[[str], float] | None
    keep_missing: bool
    pairing: Pairing = field(default_factory=Pairing)
    unread: list[tuple[Path, str | None]] = field(default_factory=list)  # each with the recording of its name
    passed_over: list[Path] = field(default_factory=list)
    detections: list[Path] = field(default_factory=list)
    parts: dict[str, dict[Path, Listing]] = field(default_factory=dict)  # what each file says of a recording
    dropped: int = 0

    def seconds(self, recording: str | None) -> float | None:
        if self.measure and recording and recording in self.places.index.things:
            with suppress(BadAudio):  # it is named when it is heard
                return self.measure(recording)
        return None

    def take_folder(self, source: Path, model_labels: bool) -> None:
        base, paths = self.places.folder_of(source), walk(source)
        with progress("reading labels", sum(map(has_label_ending, paths))) as advance:
            for path in paths:
                folder = base + split_name(path.relative_to(source).as_posix())[0][:-1]
                if has_label_ending(path):
                    if not model_labels and outputs.is_untouched_detection(path):
                        self.detections.append(path)
                    else:
                        self.take(path, folder, in_folder=True)
                    advance()
                elif path.suffix.lower() in strays.UNREAD_LABELS | strays.MAYBE_LABELS:
                    self.unread.append((path, self.places.namesake(path, folder)))

    def take(self, path: Path, folder: PathParts, in_folder: bool) -> None:
        file = LabelFile(path, self.reading, lambda name: self.seconds(self.places.named(name, str(path), folder)))
        try:
            listings = read_file(file)
        except ModsedError as error:
            if not in_folder or strays.looks_like_labels(file, error, bool(self.places.namesake(path, folder))):
                raise
            self.passed_over += [] if isinstance(error, KnownOtherFile) else [path]
            return
        if in_folder and not any(listing.timed or listing.tags is not None for listing in listings):
            self.passed_over.append(path)  # a list of names or durations
            return
        found: dict[str, Listing] = {}
        for recording, listing in self._matched(file, folder, listings):
            if (known := found.setdefault(recording, listing)) is not listing:
                if split_name(known.name)[0] != split_name(listing.name)[0]:
                    raise ModsedError(
                        f"{listing.where}: '{listing.name}' and '{known.name}' are two recordings, but both match "
                        f"{recording}. If they are one, name it in one way."
                    )
                known.absorb(listing)
        for recording, listing in found.items():
            self._keep(recording, listing, path)

    def _matched(self, file: LabelFile, folder: PathParts, listings: list[Listing]) -> Iterator[tuple[str, Listing]]:
        path, stems = file.path, Counter(split_name(listing.name)[0][-1] for listing in listings)
        for listing in listings:
            if name := listing.name:
                found = self.places.named(name, listing.where, folder, stems[split_name(name)[0][-1]] == 1)
            else:
                found = self.places.namesake(path, folder)
            if found:
                yield found, listing
            elif self.keep_missing and (name or not file.names_recordings):
                yield name or "/".join((*folder, [*namesakes(path)][-1])), listing
            elif name:
                self.pairing.missing.append(name)
            elif listing.events and is_only_called_labels(path):
                raise ModsedError(
                    f"{path} does not say which recording it is for. Name the file after its recording, or name "
                    f"the column of recordings with {options('file')}."
                )
            elif listing.events or listing.unclear:
                self.pairing.missing.append("/".join((*folder, path.name)))

    def _keep(self, recording: str, listing: Listing, path: Path) -> None:
        """Several files may label one recording, if each marks its own stretches as `_labelled`."""
        dropped, parts = settle(listing, lambda: self.seconds(recording)), self.parts.setdefault(recording, {})
        if any(known.says_the_same(listing) for known in parts.values()):
            return
        for other, known in parts.items():
            if not (known.labelled and listing.labelled) or length(shared(known.labelled, listing.labelled)) > SLACK:
                raise ModsedError(
                    f"{recording} has labels in both {other} and {path}. Keep one, or mark in each its own "
                    "stretches as `_labelled`, with no overlap."
                )
        parts[path] = listing
        self.dropped += dropped
        if (whole := self.pairing.listings.setdefault(recording, listing)) is listing:
            self.pairing.labelled_in[recording] = path
            return
        self.pairing.further.append(path)
        self.pairing.listings[recording] = replace(
            whole,
            events=sorted({event[:3]: event for event in listing.events + whole.events}.values()),
            labelled=joined(whole.labelled + listing.labelled),
            ignored=joined(whole.ignored + listing.ignored),
            unclear=whole.unclear + listing.unclear,
            merges=whole.merges + listing.merges,
        )

    def finish(self) -> Pairing:
        self.reading.require_met()
        pairing = self.pairing
        for path, recording in self.unread:
            if recording in pairing.listings:
                continue
            if path.suffix.lower() in strays.UNREAD_LABELS and (recording or is_only_called_labels(path)):
                raise strays.unread_error(path)
            self.passed_over.append(path)
        if self.passed_over:
            log.warning(f"Passed over {len(self.passed_over)} file(s) that show no labels: {some(self.passed_over)}.")
        if self.detections:
            log.warning(
                f"Passed over {len(self.detections)} model-labelled file(s) that nobody has corrected: "
                f"{some(self.detections, 3)}. "
                f"{option('model_labels', True)} (in a split, model_labels = true) reads them."
            )
        if self.dropped:
            log.info(f"Left out {self.dropped} event(s) that lie mostly in time that is marked _ignore.")
        pairing.missing = list(dict.fromkeys(pairing.missing))
        return pairing
