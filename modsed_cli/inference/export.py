"""A run as one ONNX graph, from waveform to frame scores.

torch exports the network for a batch of windows. The graph around it repeats `data.logmel` and
`inference.windows` in ONNX's own operators, so that it holds for any length.
"""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from modsed_cli import files
from modsed_cli.config.grid import FrameGrid
from modsed_cli.data.logmel import LogMel
from modsed_cli.errors import ModsedError
from modsed_cli.inference.run import Run
from modsed_cli.inference.windows import fade_in

OPSET = 18
AROUND = """
modsed (float[samples] waveform) => (float[frames, {classes}] scores) {{
    padded = Pad(waveform, padding)
    wide = Cast<to = 11>(padded)
    signal = Unsqueeze(wide, outer_axes)
    complex = STFT<onesided = 1>(signal, hop, window)
    modulus = ReduceL2<keepdims = 0>(complex, last_axis)
    spectrum = Cast<to = 1>(modulus)
    batched_mels = MatMul(spectrum, filterbank)
    mels = Squeeze(batched_mels, first_axis)
    bounded = Clip(mels, floor, ceiling)
    nepers = Log(bounded)
    decibels = Mul(nepers, db_per_neper)

    samples_count = Size(waveform)
    hops = Div(samples_count, hop)
    mel_frames = Add(hops, one)
    rounded_hops = Add(hops, half_pool)
    pooled = Div(rounded_hops, pool)
    frame_count = Max(pooled, one)
    unshared = Sub(frame_count, overlap)
    start_limit = Max(unshared, one)
    starts = Range(zero, start_limit, stride)

    start_rows = Mul(starts, pool)
    first = Unsqueeze(start_rows, last_axis)
    length = Sub(mel_frames, first)
    period = Add(length, length)
    phase = Mod(clip_rows, period)
    last_phase = Sub(period, one)
    reflected = Sub(last_phase, phase)
    mirrored = Min(phase, reflected)
    rows = Add(first, mirrored)
    windows = Gather(decibels, rows)
    window_scores = Identity(windows)

    flat_scores = Flatten<axis = 2>(window_scores)
    frame = Range(zero, frame_count, one)
    window_count = Size(starts)
    last_window = Sub(window_count, one)
    begun = Div(frame, stride)
    newest = Min(begun, last_window)
    newest_start = Mul(newest, stride)
    position = Sub(frame, newest_start)
    skipped = Mul(newest, overlap)
    newer_row = Add(frame, skipped)
    stepped_back = Sub(newer_row, overlap)
    has_older = Greater(newest, zero)
    older_row = Where(has_older, stepped_back, newer_row)
    newer = Gather(flat_scores, newer_row)
    older = Gather(flat_scores, older_row)
    older_share = Gather(fade_out, position)
    difference = Sub(older, newer)
    correction = Mul(older_share, difference)
    scores = Add(newer, correction)
}}
"""


class _Average(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.networks, self.columns = nn.ModuleList(member.network for member in run.members), run.columns

    def forward(self, windows: Tensor) -> Tensor:
        scores = [net(windows).frames[..., order] for net, order in zip(self.networks, self.columns, strict=True)]
        return torch.stack(scores).clamp(0, 1).mean(0)


def _constants(grid: FrameGrid) -> dict[str, np.ndarray]:
    front, length = LogMel(grid.features), grid.features.window_length
    integers = {
        "zero": 0,
        "one": 1,
        "first_axis": [0],
        "last_axis": [-1],
        "outer_axes": [0, 2],
        "padding": [length // 2, length - length // 2],
        "hop": grid.features.hop_length,
        "pool": grid.pool,
        "half_pool": grid.pool // 2,
        "overlap": grid.overlap_frames,
        "stride": grid.stride_frames,
        "clip_rows": np.arange(grid.clip_mel_frames),
    }
    floats = {
        "filterbank": front.filterbank,
        "floor": front.limits[0],
        "ceiling": front.limits[1],
        "db_per_neper": 20 / np.log(10),
        "fade_out": np.pad(1 - fade_in(grid), ((0, grid.stride_frames), (0, 0))),
    }
    return (
        {name: np.array(value, np.int64) for name, value in integers.items()}
        | {name: np.array(value, np.float32) for name, value in floats.items()}
        | {"window": front.window.astype(np.float64)}  # runtimes' float32 transforms are too coarse for quiet bands
    )


def export(run: Run, path: Path) -> None:
    """`run` must be on the plain path, on the CPU."""
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise ModsedError('Export needs onnx: pip install ".[onnx]" in the checkout.') from error
    grid, designs = run.grid, [member.header.architecture for member in run.members]
    if any(design.embedding for design in designs):
        raise ModsedError("A run with --embeddings cannot be exported, since the embedding model is not part of it.")
    if len({(each.features, each.grid.pool, each.grid.clip_frames) for each in designs}) > 1:
        raise ModsedError("Runs with different front ends cannot be exported as one graph.")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Average(run).eval(),
            (torch.zeros(2, grid.clip_mel_frames, grid.features.n_mels),),
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model = onnx.compose.add_prefix(program.model_proto, "network/")
    inner, graph = model.graph, onnx.parser.parse_graph(AROUND.format(classes=len(run.classes)))
    for node in inner.node:
        del node.metadata_props[:]  # stack traces, with the paths of this installation
    nodes = list(graph.node)
    gap = next(index for index, node in enumerate(nodes) if node.output == ["window_scores"])
    nodes[gap : gap + 1] = [
        onnx.helper.make_node("Identity", ["windows"], [inner.input[0].name]),
        *inner.node,
        onnx.helper.make_node("Identity", [inner.output[0].name], ["window_scores"]),
    ]
    weights = [
        *inner.initializer,
        *(onnx.numpy_helper.from_array(value, name) for name, value in _constants(grid).items()),
    ]
    whole = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "modsed", graph.input, graph.output, weights),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        producer_name="modsed",
    )
    about = {
        "classes": run.classes,
        "sample_rate": grid.features.sample_rate,
        "frame_seconds": 1 / grid.rate,
        "median_frames": [each.median_frames for each in run.decoding.classes],
        "thresholds": [each.median_threshold for each in run.decoding.classes],
    }
    onnx.helper.set_model_props(whole, {key: json.dumps(value, ensure_ascii=False) for key, value in about.items()})
    onnx.checker.check_model(whole)
    files.write(path, whole.SerializeToString())
