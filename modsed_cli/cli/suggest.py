from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

import modsed_cli
from modsed_cli.cli.options import HERE, Device, ProjectFolder, Runs
from modsed_cli.core.errors import UsageError
from modsed_cli.core.logs import log

if TYPE_CHECKING:
    from modsed_cli.api.suggest import Suggestions


def suggest(
    paths: Annotated[list[Path], Argument(metavar="FOLDER", help="The recordings; with --accept, tracks.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="For the tracks; best a new folder inside FOLDER.")] = None,
    minutes: Annotated[float, Option(help="How much time to suggest.")] = 5,
    length: Annotated[
        float | None, Option(metavar="SECONDS", help="Of a stretch; by default the run's context.")
    ] = None,
    kind: Annotated[Literal["audacity", "raven"], Option("--format", help="Of the tracks.")] = "audacity",
    accepting: Annotated[
        bool, Option("--accept", help="Count these tracks as your labels: you listened, and they were right.")
    ] = False,
    runs: Runs = None,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Pick the stretches most worth labelling next, and write them as tracks to correct."""
    if accepting:
        if out:
            raise UsageError("--accept changes the tracks where they are, so it takes no --out.")
        return _accept(paths)
    if len(paths) > 1 or not out:
        raise UsageError("Give one folder of recordings, and --out DIR for the tracks.")
    from modsed_cli.inference.workers import usable_cores

    found = modsed_cli.suggest(
        paths[0],
        runs,
        out=out,
        minutes=minutes,
        length=length,
        format=kind,
        project=project,
        workers=usable_cores(),
        device=device,
    )
    _show(found, paths[0], out)


def _accept(paths: list[Path]) -> None:
    accepted = modsed_cli.accept(*paths)
    others = f" The other {count} already counted as yours." if (count := len(set(paths)) - len(accepted)) else ""
    print(f"Accepted {len(accepted)} track(s).{others}")


def _show(found: "Suggestions", folder: Path, out: Path) -> None:
    from modsed_cli.cli.tables import show

    if found.held_out:
        log.info(f"Passed over {found.held_out} recording(s) that belong with the validation or test side.")
    if tracks := found.tracks:
        rows = [["track", "from (s)", "to (s)", "events", "most in doubt"]]
        for each in found.stretches:
            times = (f"{time:.3f}" for time in each.span)
            rows.append([str(tracks[each.recording]), *times, str(len(each.events)), found.classes[each.column]])
        show(rows)
        copy = "" if out.resolve().is_relative_to(folder.resolve()) else f"copy the tracks into {folder}, "
        log.info(
            f"Wrote {len(found.stretches)} stretch(es), {found.seconds / 60:.1f} minutes, in {len(tracks)} track(s). "
            f"Correct everything under `_labelled`, {copy}and run `modsed init --from` on {folder}. "
            "A track that is right as it is needs `modsed suggest --accept TRACK`."
        )
    elif not found.failed:
        log.warning(f"There is nothing to suggest: all of {folder} is labelled, suggested already or held out.")
    if found.failed:
        raise Exit(1)
