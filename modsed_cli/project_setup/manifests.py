"""Project files for known data sets."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

import tomlkit

from modsed_cli.config.project import FILE_NAME
from modsed_cli.core import files
from modsed_cli.core.caller import option
from modsed_cli.core.errors import ModsedError, UsageError, some
from modsed_cli.core.logs import log
from modsed_cli.project_setup.project_file import fill

PATH_KEYS = "audio", "labels", "train", "validation", "test"
_PACKAGE = Path(__file__).resolve().parent.parent
# The manifests are inside the package in a wheel, and beside it in a checkout.
FOLDER = next(filter(Path.is_dir, [_PACKAGE / "data_manifests", _PACKAGE.parent / "data_manifests"]))


def manifest_text(name: str, root: Path | None, preset: str | None, project: Path | None = None) -> str:
    """Return the project file for a known data set.

    Its paths are adjusted to where the downloads lie under `root` or, without one, in the `project` folder.
    """
    known = {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
    path = known.get(name.lower().replace("_", "-").replace("urbansed", "urban-sed"))
    if path is None:
        raise UsageError(
            f"There is no manifest '{name}'. Choose one of {', '.join(known)}, or pass {option('source', 'FOLDER')}."
        )
    if root and not root.is_dir():
        raise ModsedError(f"There is no folder {root}.")
    document = tomlkit.parse(files.read_text(path))
    if (folder := root or project) and path.stem != "template":
        _follow_downloads(document, folder)
    return fill(document, {"root": root and str(root.resolve()), "preset": preset}).as_string()


def _follow_downloads(document: Any, root: Path) -> None:
    tables = [*document["splits"].values(), document.get("folds", {})]
    paths = [(table, key) for table in tables for key in PATH_KEYS if isinstance(table.get(key), str)]
    missing = []
    for table, key in paths:
        if found := _found(root, table[key]):
            fill(table, {key: found})
        elif not table.get("optional"):
            missing.append(table[key])
    if missing:
        log.warning(f"{root} still lacks {some(dict.fromkeys(missing))}. The comments in {FILE_NAME} say more.")


def _found(root: Path, wanted: str) -> str | None:
    """Return the relative path at which `wanted` really lies under `root`, or None.

    An archive or a repository often unpacks into a folder of its own, and a table may have been copied into `root`.
    """
    first = wanted.replace("{fold}", "1")
    if (root / first).exists():
        return wanted
    homes = [each.name for each in root.glob("[!._]*") if os.path.exists(each / first)]  # noqa: PTH110
    if len(homes) == 1:
        return f"{homes[0]}/{wanted}"
    return PurePosixPath(wanted).name if (root / PurePosixPath(first).name).is_file() else None


def free_project_file(folder: Path, force: bool) -> Path:
    if (folder / FILE_NAME).exists() and not force:
        raise ModsedError(f"{folder / FILE_NAME} is already there. Pass {option('force', True)} to replace it.")
    return folder / FILE_NAME
