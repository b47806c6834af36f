"""The recordings that a survey's files and folders hold, and their names in its results."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from modsed_cli.core.errors import ModsedError
from modsed_cli.data.audio import find_audio
from modsed_cli.data.score_files import stems

CLIPS_MARKER = ".modsed-clips"  # in a folder of clips, which are not to be counted again as recordings


class Recording(NamedTuple):
    name: str
    stem: str  # names its own files
    path: Path


def find_recordings(inputs: Sequence[Path]) -> list[Recording]:
    """A file goes by its name, and one in a folder by its path below that. Names that clash get more folders."""
    found: dict[Path, str] = {}
    for given in inputs:
        inside = _without_clips(given) if given.is_dir() else None
        if inside == []:
            raise ModsedError(f"There is no audio in {given}.")
        for path in inside or [given]:
            found.setdefault(Path(os.path.abspath(path)), path.relative_to(given).as_posix() if inside else path.name)  # noqa: PTH100
    names = list(found.values())
    if len(set(names)) < len(names):
        names = distinct_names([path.parts for path in found])
    return list(map(Recording, names, stems(names), found))


def distinct_names(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """Absolute paths without the folders that all share. Where drives differ, each becomes a folder."""
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    return [
        "/".join(
            part.replace("\\", "/").replace(":", "").strip("/") if not at else part
            for at, part in enumerate(parts)
            if at >= shared
        )
        for parts in paths
    ]


def _without_clips(folder: Path) -> list[Path]:
    @cache
    def holds_clips(below: Path) -> bool:
        return below != folder and ((below / CLIPS_MARKER).exists() or holds_clips(below.parent))

    return [path for path in find_audio(folder) if not holds_clips(path.parent)]
