"""Which recording a label file means, going by its own name and by where it lies."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath

from modsed_cli.core.errors import ModsedError, some
from modsed_cli.data.labels.headings import words
from modsed_cli.data.labels.matching import NameIndex, PathParts, split_name

LABEL_WORD = (
    r"labell?(?:s|ed)?|annot(?:ations?|ated)?|anno?|audacity|raven|praat|birdnet|kaleidoscope|results?|selections?|"
    r"tables?|tracks?|events|segments|manual|corrected|edited|checked|gt|(?:ground ?)?truth|textgrids?"
)
SUFFIX = re.compile(rf"\.Table\.\d+.*$|\.(r|not|cbin)$|[ ._-]+({LABEL_WORD})$|^({LABEL_WORD})[ _-]+", re.IGNORECASE)
LABEL_FOLDER = re.compile(rf"{LABEL_WORD}|meta(data)?|detections|txt|csv|tsv|rttm|lab|out(put)?")
AUDIO_FOLDER = re.compile(r"audios?|wav(e|s|es)?|flac|mp3|rec(ording)?s?|sounds?|clips|data|raw|files")


def namesakes(label_file: Path) -> Iterator[str]:
    """The names that a label file may be named after, with one more usual suffix off each time."""
    name = label_file.stem
    yield name
    while (shorter := SUFFIX.sub("", name, count=1)) not in (name, ""):
        yield (name := shorter)


def is_only_called_labels(label_file: Path) -> bool:
    return all(LABEL_FOLDER.fullmatch(word) or word == "all" for word in words(label_file.stem))


def _telling(folders: PathParts) -> set[str]:
    """The words that tell one site or day from another."""
    return {word for folder in folders for word in words(folder) if not AUDIO_FOLDER.fullmatch(word)}


def _in_common(one: PathParts, other: PathParts) -> tuple[int, int]:
    return len(set(one) & set(other)), len(_telling(one[-1:]) & _telling(other))


class Places:
    """Folders are given as their parts, below that of the recordings or below the source of labels."""

    def __init__(self, recordings: Sequence[str]) -> None:
        self.recordings, self.index = recordings, NameIndex({name: name for name in recordings})
        self.folders = {split_name(name)[0][:-1] for name in recordings}
        self.trees = {folder[:depth] for folder in self.folders for depth in range(1, len(folder) + 1)}
        self.folder_names = {tree[-1] for tree in self.trees}
        self.words = _telling(tuple(self.folder_names))
        self.may_label = lru_cache(maxsize=4096)(self._may_label)

    def folder_of(self, source: Path) -> PathParts:
        """Where a folder lies among the recordings; nothing if it lies apart from them."""
        for root in source.absolute().parents if self.recordings else ():
            parts = split_name(source.absolute().relative_to(root).as_posix() + "/_")[0][:-1]
            if parts[:1] in self.trees and all((root / self.recordings[at]).is_file() for at in (0, -1)):
                return parts
        return ()

    def _may_label(self, folder: PathParts, audio_folder: PathParts) -> bool:
        """Labels reach their own folder, those below it, and a parallel tree. They do not reach another site."""
        shared = next((at for at, (a, b) in enumerate(zip(folder, audio_folder, strict=False)) if a != b), None)
        shared = min(len(folder), len(audio_folder)) if shared is None else shared
        own, theirs = folder[shared:], audio_folder[shared:]
        for_labels = [name for name in own if any(map(LABEL_FOLDER.fullmatch, words(name)))]
        if not own:
            return True
        if folder[: shared + 1] in self.trees and own[0] not in for_labels:
            return False
        here = _telling(tuple(set(own) - set(for_labels))) | (_telling(tuple(for_labels)) & self.words)
        there = _telling(theirs)
        mirrors_another = own[-1] in self.folder_names and own[-1] not in (*audio_folder, *for_labels)
        return own[-1:] == theirs[-1:] or not (mirrors_another or (here - there and there - here))

    def namesake(self, label_file: Path, folder: PathParts) -> str | None:
        """Among several, the one whose folders are most like the label file's own."""
        for name in namesakes(label_file):
            candidates = self.index.within(folder, name) or [
                each for each in self.index.named(name) if self.may_label(folder, _folder(each))
            ]
            if candidates:
                break
        above = label_file.resolve().parent.parts
        likeness = {
            each: (_folder(each) == folder, PurePosixPath(each).name == name, *_in_common(above, _folder(each)))
            for each in candidates
        }
        most = max(likeness.values(), default=None)
        best = [each for each in candidates if likeness[each] == most]
        if len(best) > 1:
            raise ModsedError(f"{label_file} could be for any of {some(best)}. Put it beside its recording.")
        return best[0] if best else None

    def named(self, name: str, where: str, folder: PathParts, may_have_moved: bool = True) -> str | None:
        """The recording that a row of a table in `folder` names."""
        stated = _folder(name)

        def allowed(recording: str) -> bool:
            if not stated:
                return self.may_label(folder, _folder(recording))
            return bool(_folder(recording)) or stated[-1] not in self.folder_names

        found = self.index.find(name, where, "/".join(folder), allowed)
        if found or not may_have_moved or not stated or stated[-1] in self.folder_names:
            return found
        # A full path tells where a recording once was. One that lies right by the table has come along with it.
        near = [
            each
            for each in self.index.named(name)
            if self.may_label(folder, _folder(each)) and _telling(_folder(each)) <= _telling(folder)
        ]
        return near[0] if len(near) == 1 and PureWindowsPath(name).root else None


def _folder(name: str) -> PathParts:
    return split_name(name)[0][:-1]
