"""The recordings in a folder."""

from pathlib import Path

from modsed_cli.core.errors import some
from modsed_cli.core.files import walk
from modsed_cli.core.logs import log

NEVER_AUDIO_NAMES = {"readme", "license", "licence", "makefile"}


def _endings(names: str) -> set[str]:
    return {f".{name}" for name in names.split()}


ENDINGS = _endings(
    "wav wave bwf w64 rf64 aif aiff aifc caf au snd sph flac wv ape tta ogg oga opus spx mp2 mp3 m4a m4b aac ac3 amr "
    "wma mka weba 3gp 3gpp 3ga 3g2 mp4 m4v mov mkv webm avi wmv mpg mpeg mts m2ts flv ogv"
)

# Labels, notes, pictures and modsed's results: nobody expects these to be heard.
NEVER_AUDIO = _endings(
    "txt tsv csv tab json jsonl jams xml xlsx xls ods lab ann rttm textgrid eaf mat toml yaml yml ini db log md rst "
    "tex pdf doc docx html png jpg jpeg svg py sh ipynb onnx safetensors h5"
)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS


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
