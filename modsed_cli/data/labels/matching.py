"""Which file a name in a table means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from modsed_cli.core.errors import ModsedError, some
from modsed_cli.data.audio import ENDINGS

T = TypeVar("T")
PathParts = tuple[str, ...]


def has_audio_ending(name: str) -> bool:
    return "." in name and "." + name.rpartition(".")[2].lower() in ENDINGS


@lru_cache(maxsize=2**16)
def split_name(name: str) -> tuple[PathParts, str]:
    """The folders and stem, and the audio ending if there is one."""
    path = PurePosixPath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/"))
    ending = path.suffix.lower() if path.suffix.lower() in ENDINGS else ""
    parts = tuple(part.strip() for part in path.parts if part not in ("/", "..")) or ("",)
    return (*parts[:-1], re.sub(f"{re.escape(ending)}$", "", parts[-1], flags=re.IGNORECASE)), ending


def _agree(one: PathParts, other: PathParts) -> bool:
    """Whether one path ends with the other."""
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


class NameIndex(Generic[T]):
    """Finds things by names that may lack, or add, leading folders and the ending."""

    def __init__(self, things: Mapping[str, T]) -> None:
        self.things = things
        self._by_stem: dict[str, list[tuple[PathParts, str, str]]] = defaultdict(list)
        # A stem may recur in thousands of folders, so a name that has one is looked up by both.
        self._by_tail: dict[PathParts, list[tuple[PathParts, str, str]]] = defaultdict(list)
        self._asked_as: dict[str, tuple[PathParts, str]] = {}
        for name in things:
            parts, ending = split_name(name)
            self._by_stem[parts[-1]].append((parts, ending, name))
            self._by_tail[parts[-2:]].append((parts, ending, name))

    def has(self, name: str) -> bool:
        """Whether any known name has this stem."""
        return split_name(name)[0][-1] in self._by_stem

    def named(self, name: str) -> list[str]:
        """Every known name with this stem."""
        return [key for *_, key in self._by_stem.get(split_name(name)[0][-1], ())]

    def within(self, folder: PathParts, name: str) -> list[str]:
        """Those of them that lie in this very folder."""
        wanted = (*folder, split_name(name)[0][-1])
        return [key for known, _, key in self._by_tail.get(wanted[-2:], ()) if known == wanted]

    def find(self, name: str, where: str, folder: str = "", allowed: Callable[[str], bool] = bool) -> T | None:
        """`folder`, where the naming table lies, settles a name that several folders hold."""
        parts, ending = split_name(name)
        home = PurePosixPath(folder).parts
        ranked = defaultdict(list)
        alike = self._by_stem.get(parts[-1], [])
        if len(parts) > 1:
            alike = self._by_tail.get(parts[-2:], []) + self._by_tail.get(parts[-1:], [])
        elif any(map(allowed, self.within(home, name))):  # none can rank above these
            alike = self._by_tail[(home + parts)[-2:]]
        for known, known_ending, key in alike:
            if _agree(parts, known) and allowed(key):
                below = bool(home) and known[: len(home)] == home
                shared = min(len(parts), len(known))
                ranked[shared, known == home + parts, below, known == parts, ending == known_ending].append(key)
        if not ranked:
            return None
        best = ranked[max(ranked)]
        if len(best) > 1:
            raise ModsedError(f"{where}: '{name}' could be any of {some(best)}. Name it with its folder and ending.")
        earlier, earlier_name = self._asked_as.setdefault(best[0], (parts, name))
        if not _agree(earlier, parts):
            raise ModsedError(f"{where}: '{name}' and '{earlier_name}' are two recordings, but both match {best[0]}.")
        if len(parts) > len(earlier):
            self._asked_as[best[0]] = parts, name
        return self.things[best[0]]
