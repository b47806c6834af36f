"""Figures of rates and scales: the ripple probe, STRF kernels and modulation spectra."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from modsed_cli.analysis.modulation import Profile
from modsed_cli.analysis.ripples import SCALES, Response, ripples_for
from modsed_cli.config.grid import FrameGrid
from modsed_cli.models.strf import StrfConv
from modsed_cli.reporting.canvas import BLUE, GREY, ORANGE, draw_spectrogram, new_figure

HALVES = ("low", "high")
EXAMPLE_RATES = (1, 5)  # indices into the probe's rates: 0.5 and 2 Hz at the paper's frame rate


def _draw_response(axes: Axes, response: Response) -> None:
    for half, curve, shade in zip(HALVES, response.curves, (BLUE, ORANGE), strict=True):
        axes.plot(response.rates, curve / max(curve.max(), 1e-30), ".-", color=shade, label=f"{half} half")
    if response.fc:
        axes.axvline(response.fc, color=GREY, linestyle="--", label="cutoff")
    axes.set(title=response.name, xlabel="ripple rate (Hz)", ylabel="energy / peak", ylim=(0, 1.05))


def ripple_figure(responses: Sequence[Response], grid: FrameGrid | None = None) -> Figure:
    """Returns a figure of each encoder's response by ripple rate, like Kothinti and Elhilali's figure 3.

    With `grid`, two example ripples are drawn above the responses.
    """
    columns = min(len(responses), 4)
    rows = math.ceil(len(responses) / columns)
    example_rows = 1 if grid else 0
    figure = new_figure(max(3 * columns, 6), 2.4 * (rows + example_rows))
    curves = figure.add_subfigure(figure.add_gridspec(rows + example_rows, 1)[example_rows:])
    if grid:
        ripples = ripples_for(grid)
        examples = figure.add_subfigure(figure.add_gridspec(rows + 1, 1)[0]).subplots(1, 2)
        for axes, index in zip(examples, EXAMPLE_RATES, strict=True):
            mels = ripples.mels[index, SCALES.index(0.5), 0]
            draw_spectrogram(axes, mels, grid.features, 0, grid.clip_frames / grid.rate)
            axes.set(title=f"ripple: {ripples.rates[index]:g} Hz, 0.5 cycles per octave", xlabel="seconds")
    for number, response in enumerate(responses, 1):
        _draw_response(curves.add_subplot(rows, columns, number), response)
    curves.legend(*curves.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def rate_scale_figure(responses: Sequence[Response]) -> Figure:
    figure = new_figure(9, 0.5 + 1.7 * len(responses))
    panels = figure.subplots(len(responses), 2, squeeze=False)
    for row, response in zip(panels, responses, strict=True):
        for axes, half, energy in zip(row, HALVES, response.by_scale, strict=True):
            shown = axes.pcolormesh(response.rates, range(len(SCALES)), energy.T / max(energy.max(), 1e-30), vmin=0)
            axes.set_yticks(range(len(SCALES)), [f"{scale:g}" for scale in SCALES])
            axes.set_title(f"{response.name}, {half} half")
    figure.supxlabel("rate (Hz)")
    figure.supylabel("scale (cycles per octave)")
    figure.colorbar(shown, ax=panels, label="energy / peak", aspect=40)
    return figure


def strf_figure(before: StrfConv, after: StrfConv) -> Figure:
    kernels = after.kernels().detach().cpu().numpy()
    pairs = len(kernels) // 2
    rows = 2 * math.ceil(pairs / 8)
    figure = new_figure(13, max(4, 1.15 * rows))
    halves = figure.add_gridspec(1, 2, width_ratios=(1, 2.4))
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    points = [np.array([layer.rates.tolist(), layer.scales.tolist()]) for layer in (before, after)]
    axes = left.subplots()
    axes.plot(*np.stack(points, 1), color=GREY, linewidth=0.8)
    axes.scatter(*points[0], facecolors="none", edgecolors=GREY, label="before training")
    axes.scatter(*points[1], color=BLUE, label="after")
    axes.set(xlabel="rate (Hz)", ylabel="scale (cycles per octave)", xlim=0, ylim=0)
    left.legend(loc="outside upper center", ncols=2)
    seconds, octaves = float(after.seconds[-1] - after.seconds[0]), float(after.octaves[-1])
    right.suptitle(f"Learned kernels: {seconds:.1f} s across, {octaves:.1f} octave up and down")
    for index, kernel in enumerate(kernels):
        upward, pair = divmod(index, pairs)
        axes = right.add_subplot(rows, 8, upward * rows * 4 + pair + 1)
        reach = np.abs(kernel).max()
        axes.imshow(kernel.T, origin="lower", aspect="auto", cmap="RdBu_r", vmin=-reach, vmax=reach)
        axes.set_title(
            f"{'up' if upward else 'down'} {points[1][0, pair]:.2f} Hz\n{points[1][1, pair]:.2f} c/oct", size=7
        )
        axes.set_axis_off()
    return figure


def modulation_figure(profiles: Sequence[Profile]) -> Figure:
    """Returns a figure of each class's modulation spectrum, like Kothinti and Elhilali's figure 1c."""
    columns = min(len(profiles), 4)
    rows = math.ceil(len(profiles) / columns)
    figure = new_figure(1 + 3 * columns, 0.5 + 2.1 * rows)
    for number, profile in enumerate(profiles, 1):
        axes = figure.add_subplot(rows, columns, number)
        decibels = 10 * np.log10(profile.power.T / max(profile.power.max(), 1e-30) + 1e-9)
        shown = axes.pcolormesh(profile.rates, profile.scales, decibels, vmin=-35, vmax=0, cmap="magma")
        reach = min(-profile.rates[0], 32 * (profile.rates[1] - profile.rates[0]))
        axes.set(title=profile.label, xlim=(-reach, reach), ylim=(0, 4))
    figure.supxlabel("rate (Hz): negative is upward, positive downward")
    figure.supylabel("scale (cycles per octave)")
    figure.colorbar(shown, ax=figure.axes, label="dB under the class's peak", aspect=40)
    return figure
