"""What `init --from` last saw. It tells a renamed recording from a new one, and a person's edit from news."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from modsed_cli.core import files
from modsed_cli.core.errors import ModsedError

FILE_NAME, VERSION = ".modsed-recordings.json", 1


@dataclass
class Ledger:
    """Each recording stands as its split's `audio`, a slash and its name."""

    file_hashes: dict[str, int] = field(default_factory=dict)
    timed: set[str] = field(default_factory=set)  # those that had labels with times

    @classmethod
    def read(cls, project_folder: Path) -> Self:
        if not (path := project_folder / FILE_NAME).exists():
            return cls()
        try:
            content = json.loads(files.read_text(path))
            if content["version"] > VERSION:
                raise ModsedError(f"{path} has format version {content['version']}, from a newer modsed. Upgrade.")
            return cls({key: int(text) for key, text in content["fingerprints"].items()}, set(content.get("timed", ())))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModsedError(f"{path} is damaged. Delete it; it only helps to recognise recordings.") from error

    def write(self, project_folder: Path) -> None:
        file_hashes = {key: str(each) for key, each in sorted(self.file_hashes.items())}
        content = {"version": VERSION, "fingerprints": file_hashes, "timed": sorted(self.timed)}
        files.write(project_folder / FILE_NAME, json.dumps(content, indent=0))
