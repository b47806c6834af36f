"""Reads an experiment file, and works out the settings of each of its rows."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from modsed_cli.config.project import Project
from modsed_cli.config.recipes import merge
from modsed_cli.config.schema import StrictModel, Tables, parse, read_toml
from modsed_cli.config.settings import Method, Seed
from modsed_cli.core.caller import option, settings_source
from modsed_cli.core.errors import ModsedError, UsageError, nearest
from modsed_cli.metrics.evaluation import known_statistics
from modsed_cli.training.configuration import configured, refusal, unused_settings

SHIPPED = Path(__file__).parent / "grids"
# The settings that depend on the machine and the amount of data, and are not part of a method.
BUDGET = {
    "pretrain": {"epochs", "steps", "batch", "decoder_width"},
    "finetune": {
        "epochs", "steps", "validations", "weak_holdout", "batch_strong", "batch_weak", "batch_unlabeled", "batch_soft",
    },
    "postprocess": set(),
}  # fmt: skip


class GridRow(StrictModel):
    name: str
    pretrain: Tables = Field(default_factory=dict)
    finetune: Tables = Field(default_factory=dict)
    plugins: Tables = Field(default_factory=dict)
    postprocess: Method | None = None
    seeds: tuple[Seed, ...] | None = Field(None, min_length=1)
    ensemble: bool = False  # the seeds' scores are averaged into one system
    paper: dict[str, float] = Field(default_factory=dict)

    @property
    def tables(self) -> Tables:
        return self.model_dump(include={"pretrain", "finetune", "plugins"})


class ExperimentGrid(StrictModel):
    title: str = ""
    seeds: tuple[Seed, ...] = Field((0, 1, 2), min_length=1)
    metrics: tuple[str, ...] = Field(("psds1", "psds2"), min_length=1)
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    inherit: Literal["all", "budget"] = "all"  # which of the project file's training settings apply
    pretrain: Tables = Field(default_factory=dict)
    finetune: Tables = Field(default_factory=dict)
    postprocess: Tables = Field(default_factory=dict)
    plugins: Tables = Field(default_factory=dict)
    rows: tuple[GridRow, ...] = Field(min_length=1)

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        for key in keys:
            if key not in known_statistics():
                similar = nearest(key, known_statistics())
                raise ValueError(f"unknown metric '{key}'; the nearest known one is '{similar}'")
        return keys

    def varied(self, seeds: list[int] | None, embeddings: str | None) -> "ExperimentGrid":
        """Returns a copy with these seeds for every row, and this embedding model for the rows that use one."""
        content = self.model_dump()
        for table in [content, *content["rows"]]:
            table["seeds"] = seeds or table["seeds"]
            if embeddings and "embeddings" in table["finetune"]:
                table["finetune"]["embeddings"] = embeddings
        return parse(ExperimentGrid, content, option("seeds"), UsageError)

    @property
    def tables(self) -> Tables:
        return self.model_dump(include={"pretrain", "finetune", "postprocess", "plugins"})

    def projects(self, project: Project) -> list[Project]:
        """Returns the project with each row's settings. A setting for all rows is refused if no row uses it."""
        by_row = [self.project_for(row, project) for row in self.rows]
        first, *others = (unused_settings(each, merge(self.tables, *project.flags)) for each in by_row)
        if unused := {name: reason for name, reason in first.items() if all(name in each for each in others)}:
            raise UsageError(refusal(unused))
        return by_row

    def project_for(self, row: GridRow, project: Project) -> Project:
        """Returns the project with one row's settings. In rising priority: project file, grid, row, flags."""
        file = project.file
        if self.inherit == "budget":
            kept = {
                table: {k: v for k, v in getattr(file, table).items() if k in keys} for table, keys in BUDGET.items()
            }
            if kept["finetune"].get("batch_unlabeled") == 0:  # 0 changes the method, not just the batch size
                del kept["finetune"]["batch_unlabeled"]
            file = file.model_copy(update=kept)
        try:
            varied = replace(project, file=file, flags=()).overridden(self.tables, row.tables, *project.flags)
            varied = configured(varied, follow_pretrained=False)
            if unused := unused_settings(varied, row.tables):
                raise ModsedError(refusal(unused))
            return varied
        except ModsedError as error:
            raise ModsedError(f"Row '{row.name}': {str(error).removeprefix(settings_source() + ': ')}") from error


def read_grid(name: str) -> ExperimentGrid:
    path = Path(name) if Path(name).is_file() else SHIPPED / f"{name}.toml"
    if not path.is_file():
        shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.toml")))
        raise UsageError(f"There is no experiment file '{name}'. These come with modsed: {shipped}.")
    grid = parse(ExperimentGrid, read_toml(path), path)
    if len({row.name for row in grid.rows}) < len(grid.rows):
        raise ModsedError(f"{path}: two rows have one name.")
    return grid
