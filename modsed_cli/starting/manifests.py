"""Project files for known data sets."""

from pathlib import Path

import tomlkit

from modsed_cli import files
from modsed_cli.config.project import FILE_NAME
from modsed_cli.errors import ModsedError, UsageError
from modsed_cli.starting.project_file import fill

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has them inside the package; a checkout, beside it.
FOLDER = next(filter(Path.is_dir, [_PACKAGE / "data_manifests", _PACKAGE.parent / "data_manifests"]))


def manifest_text(name: str, root: Path | None, preset: str | None) -> str:
    known = {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
    path = known.get(name.lower().replace("_", "-").replace("urbansed", "urban-sed"))
    if path is None:
        raise UsageError(f"There is no manifest '{name}'. Choose one of {', '.join(known)}, or pass --from FOLDER.")
    if root and not root.is_dir():
        raise ModsedError(f"There is no folder {root}.")
    document = tomlkit.parse(files.read_text(path))
    return fill(document, {"root": root and str(root.resolve()), "preset": preset}).as_string()


def free_project_file(folder: Path, force: bool) -> Path:
    if (folder / FILE_NAME).exists() and not force:
        raise ModsedError(f"{folder / FILE_NAME} is already there. Pass --force to replace it.")
    return folder / FILE_NAME
