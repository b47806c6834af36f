from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from modsed_cli.cli.options import HERE, Device, ProjectFolder, Runs
from modsed_cli.cli.survey_options import shown_progress
from modsed_cli.config.project import FILE_NAME, Project
from modsed_cli.console import log
from modsed_cli.errors import UsageError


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
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out takes a folder, and {out} is a file.")
    _suggest(paths[0], out, 60 * minutes, length, kind, runs, project, device)


def _accept(paths: list[Path]) -> None:
    from modsed_cli.suggesting.tracks import accept

    accepted = accept(paths)
    others = f" The other {count} already counted as yours." if (count := len(set(paths)) - len(accepted)) else ""
    print(f"Accepted {len(accepted)} track(s).{others}")


def _suggest(
    folder: Path,
    out: Path,
    seconds: float,
    length: float | None,
    kind: Literal["audacity", "raven"],
    runs: list[str] | None,
    home: Path,
    device: str | None,
) -> None:
    from modsed_cli.inference.run import Run
    from modsed_cli.inference.workers import usable_cores
    from modsed_cli.reporting.tables import show
    from modsed_cli.suggesting import stage
    from modsed_cli.suggesting.tracks import write_tracks

    run = Run.open(home, runs, device=device)
    project = Project.open(home) if (home / FILE_NAME).exists() or home != HERE else None
    if not project:
        log.warning("There is no project here, so held-out recordings may be suggested. --project DIR names one.")
    with shown_progress("suggest") as hook:
        found = stage.suggest(
            run, folder, seconds, length, project=project, tracks=out, workers=usable_cores(), progress=hook
        )
    if found.held_out:
        log.info(f"Passed over {found.held_out} recording(s) that belong with the validation or test side.")
    if tracks := write_tracks(run, found, out, kind):
        rows = [["track", "from (s)", "to (s)", "events", "most in doubt"]]
        for each in found.stretches:
            times = (f"{time:.3f}" for time in each.span)
            rows.append([str(tracks[each.recording]), *times, str(len(each.events)), run.classes[each.column]])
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
