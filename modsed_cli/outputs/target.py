"""What a stage's `out` names."""

import os
from pathlib import Path


def target_of(out: str | Path | None) -> tuple[Path | None, bool]:
    """The path, and whether it is a folder."""
    if not out or out == "-":
        return None, False
    target = Path(out)
    return target, target.is_dir() or str(out).endswith(("/", os.sep)) or not (target.suffix or target.exists())
