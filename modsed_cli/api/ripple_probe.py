"""The `ripple-probe` and `modulation-spectrum` stages: the rates that networks answer to, and that classes have."""

import json
from dataclasses import dataclass
from pathlib import Path

from modsed_cli.analysis.ripples import Response, load_pretrained, probe_all, probe_finetuned, strf_before_and_after
from modsed_cli.config.project import Project, ProjectLike
from modsed_cli.core import files
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError
from modsed_cli.core.logs import Hook, if_slow, reports_progress
from modsed_cli.models.checkpoints import DetectorCheckpoint
from modsed_cli.models.strf import StrfConv
from modsed_cli.reporting import selectivity_figures as figures
from modsed_cli.reporting.canvas import save
from modsed_cli.runtime.devices import choose_device
from modsed_cli.storage import workspace


@dataclass(frozen=True)
class Selectivity:
    folder: Path  # of the figures and probe.json
    encoders: list[Response]
    controls: list[Response]
    finetuned: list[Response]
    strf: tuple[StrfConv, StrfConv] | None  # before and after training

    @property
    def responses(self) -> list[Response]:
        return self.encoders + self.controls + self.finetuned

    def as_json(self) -> dict[str, object]:
        kinds = {"encoders": self.encoders, "controls": self.controls, "finetuned": self.finetuned}
        strf = {
            when: {"rates_hz": layer.rates.tolist(), "scales": layer.scales.tolist()}
            for when, layer in zip(("before", "after"), self.strf or (), strict=False)
        }
        responses = {kind: [each.as_json() for each in found] for kind, found in kinds.items()}
        return {**responses, **({"strf": strf} if strf else {})}


@reports_progress
@if_slow("Playing ripples to the encoders.")
def ripple_probe(
    run: str | Path | None = None,
    *,
    project: ProjectLike = ".",
    device: str | None = None,
    progress: Hook | None = None,
) -> Selectivity:
    """Probes the project's pretrained encoders, and those of `run`. STRF kernels are that run's, or the latest's."""
    project, chosen = Project.given(project), choose_device(device)
    pretrained, strf, finetuned = load_pretrained(project), None, []
    runs = [project.work / "runs" / name for name in workspace.finished_runs(project.folder)]
    if run or not all(map(workspace.failure_of, runs)):
        member = DetectorCheckpoint.load(workspace.checkpoints_of(workspace.find_run(project.folder, run))[0])
        strf, finetuned = strf_before_and_after(member), probe_finetuned(member, chosen) if run else []
    if not (pretrained or strf or finetuned):
        remedy = f"Run {command('pretrain')}, or {command('finetune', model='tb-strfnet')}."
        raise ModsedError(f"There is nothing to probe. {remedy}")
    found = Selectivity(project.work / "ripple-probe", *probe_all(pretrained, chosen), finetuned, strf)
    if found.responses:
        grid = next(iter(pretrained.values())).header.grid if pretrained else member.header.architecture.grid
        save(figures.ripple_figure(found.responses, grid), found.folder / "rates.png")
        save(figures.rate_scale_figure(found.responses), found.folder / "rate-by-scale.png")
    if strf:
        save(figures.strf_figure(*strf), found.folder / "strf.png")
    files.write(found.folder / "probe.json", json.dumps(found.as_json()) + "\n")
    return found
