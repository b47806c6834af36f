"""A folder of isolated sounds, shared out among the splits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from modsed_cli.audio.finding import find_audio
from modsed_cli.audio.sound import BadAudio
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.hashes import hash_file
from modsed_cli.core.logs import log
from modsed_cli.project_setup.mixer import Background, load

HELD_OUT_SHARE = 0.15

ROLES = {"train": "strong", "validation": "validation", "test": "test"}
TAKE = re.compile(r"(?<=\d)[-_][A-Za-z]$")  # 1-30226-A and 1-30226-B are cut from one recording


@dataclass
class Soundbank:
    rate: int
    seed: int
    split_of: dict[Path, str] = field(default_factory=dict)
    unreadable: int = 0
    _by_content: dict[int, str] = field(default_factory=dict)

    def readable(self, folder: Path) -> list[Path]:
        good = []
        for path in find_audio(folder):
            try:
                load(path, self.rate)
                good.append(path)
            except BadAudio as error:
                log.error(str(error))
                self.unreadable += 1
        return good

    def divide(self, paths: Sequence[Path]) -> dict[str, list[Path]]:
        """By split. Takes of one recording stay together, and a file's copies are used in one split only."""
        takes = defaultdict(list)
        for path in paths:
            takes[path.with_name(TAKE.sub("", path.stem))].append(path)
        sources = list(takes.values())
        held = max(round(HELD_OUT_SHARE * len(sources)), 1) if len(sources) >= 3 else 0
        divided = defaultdict(list)
        for place, index in enumerate(np.random.default_rng(self.seed).permutation(len(sources))):
            split = "test" if place < held else "validation" if place < 2 * held else "train"
            for path in sources[index]:
                if self._by_content.setdefault(hash_file(path), split) == split:
                    divided[split].append(path)
                    self.split_of[path] = split
        return divided

    def backgrounds(self, folder: Path | None) -> dict[str, list[Background]]:
        paths = self.readable(folder) if folder and folder.is_dir() else []
        if folder and not paths:
            raise ModsedError(f"There is no audio in {folder}.")
        divided = self.divide(paths)
        if len(divided) == len(ROLES):
            return {split: list(map(Background, divided[split])) for split in ROLES}
        parts = (0, 0.7), (0.7, 0.85), (0.85, 1)  # too few to share out, so each split gets its own stretch
        self.split_of |= dict.fromkeys(paths, "a stretch in each")
        return {split: [Background(path, part) for path in paths] for split, part in zip(ROLES, parts, strict=True)}
