"""An experiment file, and the trainings that it needs."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, field_validator

from modsed_cli import workspace
from modsed_cli.config.project import Project
from modsed_cli.config.schema import Table, Tables, digest, nearest, parse, read_toml, toml_value
from modsed_cli.config.settings import Seed, Smoothing
from modsed_cli.errors import ModsedError, UsageError
from modsed_cli.evaluation.metrics import FIGURES
from modsed_cli.training import initialisation

SHIPPED = Path(__file__).parent / "grids"


class Row(Table):
    name: str
    finetune: Tables = Field(default_factory=dict)
    postprocess: Smoothing | None = None
    seeds: tuple[Seed, ...] | None = Field(None, min_length=1)
    ensemble: bool = False  # the seeds' scores are averaged into one system
    paper: dict[str, float] = Field(default_factory=dict)


class Grid(Table):
    title: str = ""
    seeds: tuple[Seed, ...] = Field((0, 1, 2), min_length=1)
    metrics: tuple[str, ...] = Field(("psds1", "psds2"), min_length=1)
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    finetune: Tables = Field(default_factory=dict)
    rows: tuple[Row, ...] = Field(min_length=1)

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        for key in keys:
            if key not in FIGURES:
                raise ValueError(f"unknown metric '{key}'; the nearest known one is '{nearest(key, FIGURES)}'")
        return keys

    def varied(self, seeds: list[int] | None, embeddings: str | None) -> "Grid":
        """With other seeds for every row, and another embedding model for the rows that have one."""
        content = self.model_dump()
        for table in [content, *content["rows"]]:
            table["seeds"] = seeds or table["seeds"]
            if embeddings and "embeddings" in table["finetune"]:
                table["finetune"]["embeddings"] = embeddings
        return parse(Grid, content, "--seeds", UsageError)


@dataclass(frozen=True)
class Training:
    """One `modsed` command, and the folder that it fills."""

    folder: Path
    arguments: tuple[str, ...]
    project: Project  # with this training's settings

    @property
    def finished(self) -> bool:
        return all((workspace.in_fold(self.folder, fold) / workspace.MODEL).exists() for fold in self.project.folds)


@dataclass(frozen=True)
class Plan:
    encoders: list[Training]
    runs: list[Training]
    runs_by_row: list[list[Training]]


def read_grid(name: str) -> Grid:
    path = Path(name) if Path(name).is_file() else SHIPPED / f"{name}.toml"
    if not path.is_file():
        shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.toml")))
        raise UsageError(f"There is no experiment file '{name}'. These come with modsed: {shipped}.")
    grid = parse(Grid, read_toml(path), path)
    if len({row.name for row in grid.rows}) < len(grid.rows):
        raise ModsedError(f"{path}: two rows have one name.")
    return grid


def _as_flags(layers: tuple[Tables, ...]) -> list[str]:
    return [
        f"--set={table}.{key}={toml_value(value)}"
        for layer in layers
        for table, values in layer.items()
        for key, value in values.items()
        if value is not None
    ]


def plan(project: Project, grid: Grid, data: str) -> Plan:
    """A run is named after its settings and `data`, so rows and grids that agree share it."""
    encoders: dict[Path, Training] = {}
    runs: dict[Path, Training] = {}
    by_row = []
    base = Project.open(project.folder)
    for row in grid.rows:
        defaults = {"fc": project.settings.finetune.fc or project.settings.pretrain.fc}
        layers = [{"finetune": table} for table in (defaults, grid.finetune, row.finetune)]
        try:
            varied = initialisation.with_cutoffs(base.overridden(*layers, *project.flags))
        except ModsedError as error:
            raise ModsedError(f"Row '{row.name}': {str(error).removeprefix('Flags: ')}") from error
        settings = varied.settings.finetune
        for prior, kind in workspace.ENCODER_KINDS.items():
            for fc in settings.fc or () if kind == settings.init else ():
                one = project.overridden({"pretrain": {"fc": [fc], "prior": prior}})
                folder = workspace.encoder_folder(project, kind, fc)
                encoders[folder] = Training(folder, ("pretrain", *_as_flags(one.flags)), one)
        identity = varied.settings.chosen(
            exclude={"finetune", "pretrain"} if settings.init == "random" else {"finetune"}
        )
        identity["finetune"] = settings.chosen(exclude={"seed"})
        stem = f"{settings.init if settings.fc else settings.model}-{digest([identity, data])[:6]}"
        row_runs = []
        for seed in dict.fromkeys(row.seeds or grid.seeds):
            one, name = varied.overridden({"finetune": {"seed": seed}}), f"{stem}-seed{seed}"
            training = Training(
                workspace.run_folder(project, name), ("finetune", "--name", name, *_as_flags(one.flags)), one
            )
            row_runs.append(runs.setdefault(training.folder, training))
        by_row.append(row_runs)
    return Plan(list(encoders.values()), list(runs.values()), by_row)
