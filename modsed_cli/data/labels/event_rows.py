"""Turns the rows of a table into events, and events into listings."""

from collections.abc import Iterable, Iterator

from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.logs import log
from modsed_cli.data.labels.cells import Row, to_number
from modsed_cli.data.labels.columns import options
from modsed_cli.data.labels.events import IGNORE, LABELLED, Event, Listing, reserved
from modsed_cli.data.labels.headings import unit_of
from modsed_cli.data.labels.label_file import LabelFile

NO_TIME = {"", "nan", "na", "n/a", "null", "none", "<na>"}


class Listings:
    """Collects what one file says, by the name that it gives each recording. The name is empty if it gives none."""

    def __init__(self, file: LabelFile, soft: bool = False) -> None:
        self.file, self.soft = file, soft
        self.by_name: dict[str, Listing] = {}

    def of(self, name: str, where: str) -> Listing:
        if name not in self.by_name:
            self.by_name[name] = Listing(name, where if name else str(self.file.path), soft=self.soft)
        return self.by_name[name]

    def add(self, name: str, event: Event) -> None:
        listing, (onset, offset), kind = self.of(name, event.where), event[:2], reserved(event.label)
        if offset < onset:
            raise ModsedError(f"{event.where}: the offset {offset:g} comes before the onset {onset:g}.")
        if onset < 0:
            raise ModsedError(f"{event.where}: the onset {onset:g} is negative.")
        if kind == LABELLED and onset == offset:
            raise ModsedError(f"{event.where}: {LABELLED} marks a stretch, so it needs an end after its start.")
        if onset == offset or not event.label:
            listing.unclear.append(event)
        elif kind:
            (listing.ignored if kind == IGNORE else listing.labelled).append((onset, offset))
        else:
            listing.events.append(event)

    def done(self) -> list[Listing]:
        path, unclear = self.file.path, [event for listing in self.by_name.values() for event in listing.unclear]
        for lack, effect, events in (
            ("label", "Their time is", [event for event in unclear if event.offset > event.onset]),
            ("length", "The time around them is", [event for event in unclear if event.offset == event.onset]),
        ):
            if places := [event.where.removeprefix(f"{path}, ") for event in events]:
                log.warning(f"{path}: {len(places)} mark(s) have no {lack}: {some(places)}. {effect} ignored.")
        return list(self.by_name.values()) or [self.of("", "")]


class EventRows:
    """Reads a table whose columns are known."""

    def __init__(self, file: LabelFile, columns: dict[str, int]) -> None:
        self.file, self.columns, table = file, columns, file.table
        self.end = "offset" if "offset" in columns else "duration"
        self.units = {key: unit_of(table.header[at]) for key, at in columns.items() if at < len(table.header)}
        soft = bool(table.filled(columns.get("value"))) if file.reading.soft is None else file.reading.soft
        if lacking := [key for key, found in (("onset", "onset"), ("offset", self.end)) if found not in columns]:
            raise ModsedError(
                f"{file.path}: there is no {lacking[0]} column among {some(table.header, 20)}. "
                f"Name it with {options(*lacking)}."
                + f" {option('duration_column')} names lengths."
                * ("offset" in lacking)
            )
        if soft and "value" not in columns and table.rows:
            raise ModsedError(f"{file.path}: there is no value column among {some(table.header, 20)}.")
        for key in ("onset", self.end):
            if self.units.get(key) == 0:
                raise ModsedError(f"{file.path}: '{table.header[columns[key]]}' is not in seconds. Convert it.")
        table.require_plain_numbers(columns["onset"], columns[self.end])
        self.listings, file.names_recordings = Listings(file, soft), "file" in columns

    def text(self, row: Row, meaning: str) -> str:
        return row.text(self.columns.get(meaning))

    def name(self, row: Row) -> str:
        if not (name := self.text(row, "file")) and "file" in self.columns:
            raise ModsedError(f"{row.where}: the file name is missing.")
        return name

    def has_times(self, row: Row) -> bool:
        return not {self.text(row, "onset").casefold(), self.text(row, self.end).casefold()} <= NO_TIME

    def event(self, row: Row) -> Event:
        onset, end = (row.seconds(self.columns[key], key, self.units.get(key, 1)) for key in ("onset", self.end))
        label, value = self.text(row, "label"), 1.0
        if self.listings.soft and label and not reserved(label):
            value = row.number(self.columns["value"], "soft label's value")
            value = 1.0 if 1 < value < 1 + 1e-6 else value  # shares that were added up in floats
            if not 0 <= value <= 1:
                raise ModsedError(f"{row.where}: the soft value {value:g} of '{label}' is outside 0 to 1.")
        band = [(to_number(self.text(row, key)) or 0) * self.units.get(key, 1) for key in ("low", "high")]
        event = Event(onset, end if self.end == "offset" else round(onset + end, 9), label, value, row.where)
        return with_band(event, *band)

    def events(self, rows: Iterable[Row]) -> Iterator[tuple[Row, str, Event]]:
        """A row with only a name is a recording with no events."""
        for row in rows:
            name = self.name(row)
            self.listings.of(name, row.where)
            if self.has_times(row) or self.text(row, "label").casefold() not in NO_TIME:
                yield row, name, self.event(row)

    def read(self, rows: Iterable[Row]) -> list[Listing]:
        for _, name, event in self.events(rows):
            self.listings.add(name, event)
        return self.listings.done()


def with_band(event: Event, low_hz: float, high_hz: float) -> Event:
    """Audacity gives -1 for a bound that was not set."""
    return event._replace(low_hz=max(low_hz, 0), high_hz=high_hz) if high_hz > max(low_hz, 0) else event
