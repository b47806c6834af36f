"""Finds the recordings in files and folders, and names them."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from modsed_cli.core.errors import ModsedError, some
from modsed_cli.core.files import walk
from modsed_cli.core.logs import log

NEVER_AUDIO_NAMES = {"readme", "license", "licence", "makefile"}
CLIPS_MARKER = ".modsed-clips"  # in a folder of clips, which are not to be counted again as recordings


def _endings(names: str) -> set[str]:
    return {f".{name}" for name in names.split()}


AUDIO_ENDINGS = _endings(
    "wav wave bwf w64 rf64 aif aiff aifc caf au snd sph flac wv ape tta ogg oga opus spx mp2 mp3 m4a m4b aac ac3 amr "
    "wma mka weba 3gp 3gpp 3ga 3g2 mp4 m4v mov mkv webm avi wmv mpg mpeg mts m2ts flv ogv"
)


# Labels, notes, pictures and modsed's results: nobody expects these to be heard.
NEVER_AUDIO = _endings(
    "txt tsv csv tab json jsonl jams xml xlsx xls ods lab ann rttm textgrid eaf mat toml yaml yml ini db log md rst "
    "tex pdf doc docx html png jpg jpeg svg py sh ipynb onnx safetensors h5"
)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_ENDINGS


def find_audio(folder: Path) -> list[Path]:
    """A note names every other file that could be a recording."""
    broken_links: list[Path] = []
    found = walk(folder, broken_links)
    unknown = [path for path in found if not is_audio(path) and _could_be_audio(path)]
    for paths, what in (
        (unknown, "file(s) whose ending is not that of a known audio format"),
        (list(filter(_could_be_audio, broken_links)), "link(s) to something that is not there"),
    ):
        if paths:
            log.warning(f"{folder}: passed over {len(paths)} {what}: {_each_kind(folder, paths)}.")
    return list(filter(is_audio, found))


def _could_be_audio(path: Path) -> bool:
    return path.suffix.lower() not in NEVER_AUDIO and path.name.lower() not in NEVER_AUDIO_NAMES


def _each_kind(folder: Path, paths: list[Path]) -> str:
    """One name for each ending comes first, so that a thousand files of one kind do not hide another."""
    examples = {path.suffix.lower(): path for path in reversed(paths)}
    ordered = dict.fromkeys([*sorted(examples.values()), *paths])
    return some((path.relative_to(folder) for path in ordered), 10)


class AudioFile(NamedTuple):
    name: str
    stem: str  # names its own files
    path: Path


def find_recordings(inputs: Sequence[Path]) -> list[AudioFile]:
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
    return list(map(AudioFile, names, stems(names), found))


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


def stems(names: Sequence[str]) -> list[str]:
    """Recordings' names without endings, for files that are named after them. `a.wav` beside `a.mp3` keeps its own."""
    bare = [str(PurePosixPath(name).with_suffix("")) for name in names]
    uses = Counter(stem.casefold() for stem in bare)
    return [stem if uses[stem.casefold()] == 1 else name for name, stem in zip(names, bare, strict=True)]
