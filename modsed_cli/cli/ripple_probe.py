import json
from typing import Annotated

from typer import Option

from modsed_cli import files, workspace
from modsed_cli.cli.options import HERE, AsJson, Device, ProjectFolder, print_json
from modsed_cli.config.project import Project
from modsed_cli.errors import ModsedError
from modsed_cli.notes import log


def ripple_probe(
    run: Annotated[
        str | None, Option(metavar="NAME_OR_PATH", help="Also probe this run's encoders and STRF kernels.")
    ] = None,
    as_json: AsJson = False,
    project: ProjectFolder = HERE,
    device: Device = None,
) -> None:
    """Show which modulation rates the pretrained encoders, and a run's STRF kernels, answer to."""
    opened = Project.open(project)
    from modsed_cli.checkpoint import DetectorCheckpoint
    from modsed_cli.cli.tables import show
    from modsed_cli.evaluation import probing
    from modsed_cli.models.devices import choose_device
    from modsed_cli.reporting import selectivity_figures as figures
    from modsed_cli.reporting.canvas import save

    pretrained, folder, strf = probing.load_pretrained(opened), opened.work / "ripple-probe", None
    finetuned, chosen = [], choose_device(device)
    if run or any(not workspace.failure_of(opened.work / "runs" / each) for each in workspace.finished_runs(project)):
        member = DetectorCheckpoint.load(workspace.checkpoints_of(workspace.find_run(project, run))[0])
        strf, finetuned = probing.strf_before_and_after(member), probing.probe_finetuned(member, chosen) if run else []
    if not (pretrained or strf or finetuned):
        raise ModsedError("There is nothing to probe. Run `modsed pretrain`, or `modsed finetune --model tb-strfnet`.")
    probed = probing.probe_all(pretrained, chosen)
    result: dict[str, object] = {key: [each.as_json() for each in found] for key, found in probed._asdict().items()}
    result["finetuned"] = [each.as_json() for each in finetuned]
    if responses := probed.encoders + probed.controls + finetuned:
        grid = next(iter(pretrained.values())).header.grid if pretrained else member.header.architecture.grid
        save(figures.ripple_figure(responses, grid), folder / "rates.png")
        save(figures.rate_scale_figure(responses), folder / "rate-by-scale.png")
        rows = [["encoder", "cutoff (Hz)", "low half's peak", "high half's peak", "crossover"]]
        rows += [
            [r.name, *(f"{hz:.2f}" if hz else "" for hz in (r.fc, *r.peaks_hz, r.crossover_hz))] for r in responses
        ]
        if not as_json:
            show(rows)
    if strf:
        save(figures.strf_figure(*strf), folder / "strf.png")
        states = dict(zip(("before", "after"), strf, strict=True))
        result["strf"] = {
            when: {"rates_hz": s.rates.tolist(), "scales": s.scales.tolist()} for when, s in states.items()
        }
        columns = [values.tolist() for layer in strf for values in (layer.rates, layer.scales)]
        rows = [["STRF pair", "rate before (Hz)", "scale before", "rate after", "scale after"]]
        rows += [
            [str(pair), *(f"{value:.3f}" for value in row)] for pair, row in enumerate(zip(*columns, strict=True), 1)
        ]
        if not as_json:
            show(rows)
    files.write(folder / "probe.json", json.dumps(result) + "\n")
    if as_json:
        print_json(result)
    log.info(f"The figures and probe.json are in {folder}.")
