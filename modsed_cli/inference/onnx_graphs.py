"""An export's front end and sliding windows, written in ONNX operators so that they take audio of any length.

It repeats `data.logmel`, `inference.windows` and `Embedder.rows`. A `Network` node stands for one that torch exports.
"""

import numpy as np

from modsed_cli.config.architecture import Embedding
from modsed_cli.config.grid import FrameGrid
from modsed_cli.data.logmel import DB_PER_NEPER, LogMel
from modsed_cli.inference.windows import fade_in

Constants = dict[str, np.ndarray]

WINDOWS = """
    padded = Pad<mode = "{padding}">(waveform, padding)
    wide = Cast<to = 11>(padded)
    signal = Unsqueeze(wide, outer_axes)
    with_offset = STFT<onesided = 1>(signal, hop, window)
    offset = Slice(with_offset, two_zeros, two_ones, bin_and_part)
    leakage = Mul(offset, offset_spectrum)
    complex = Sub(with_offset, leakage)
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
"""

SCORES = """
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
    planes = Add(newer, correction)
    scores = Slice(planes, first_axis, classes, last_axis)
"""

ONSETS = """
    onsets = Slice(planes, classes, twice_classes, last_axis)
"""

# Embeds the audio piece by piece, without padding the pieces, and then picks the row for each step of each window.
EMBEDDINGS = """
    heard_count = Size({waveform})
    rounded_up = Add(heard_count, row_samples_less_one)
    row_count = Div(rounded_up, row_samples)
    whole_count = Mul(row_count, row_samples)
    lacking = Sub(whole_count, heard_count)
    row_padding = Mul(lacking, at_the_end)
    whole = Pad<mode = "edge">({waveform}, row_padding)
    row_waves = Reshape(whole, row_shape)
    last_row = Sub(row_count, one)
    last_piece = Div(last_row, piece_rows)
    piece_count = Add(last_piece, one)
    always = Equal(one, one)
    all_rows = Loop(piece_count, always, no_rows) <
        body = each_piece (int64 piece, bool go, float[so_far, width] before)
            => (bool go_on, float[further, width] after) {{
            piece_start = Mul(piece, piece_rows)
            piece_first = Unsqueeze(piece_start, first_axis)
            piece_stop = Add(piece_first, piece_rows)
            piece_waves = Slice(row_waves, piece_first, piece_stop, first_axis)
            new_rows = Network(piece_waves)
            after = Concat<axis = 0>(before, new_rows)
            go_on = Identity(go)
        }}
    >
    start_column = Unsqueeze(starts, last_axis)
    wide_starts = Cast<to = 11>(start_column)
    centres = Add(wide_starts, step_centres)
    centre_seconds = Div(centres, frame_rate)
    places = Div(centre_seconds, row_seconds)
    whole_places = Cast<to = 7>(places)
    wanted_rows = Min(whole_places, last_row)
    embeddings = Gather(all_rows, wanted_rows)
"""


def _typed(dtype: type, **values: object) -> Constants:
    return {name: np.array(value, dtype) for name, value in values.items()}


def constants(grid: FrameGrid, classes: int) -> Constants:
    front, length = LogMel(grid.features), grid.features.window_length
    integers = _typed(
        np.int64,
        zero=0,
        one=1,
        first_axis=[0],
        last_axis=[-1],
        outer_axes=[0, 2],
        two_zeros=[0, 0],
        two_ones=[1, 1],
        bin_and_part=[2, 3],
        padding=[length // 2, length - length // 2],
        hop=grid.features.hop_length,
        pool=grid.pool,
        half_pool=grid.pool // 2,
        overlap=grid.overlap_frames,
        stride=grid.stride_frames,
        clip_rows=np.arange(grid.clip_mel_frames),
        classes=[classes],
        twice_classes=[2 * classes],
    )
    floats = _typed(
        np.float32,
        filterbank=front.filterbank,
        floor=front.magnitude_range[0],
        ceiling=front.magnitude_range[1],
        db_per_neper=DB_PER_NEPER,
        fade_out=np.pad(1 - fade_in(grid), ((0, grid.stride_frames), (0, 0))),
    )
    # The float32 STFT of ONNX runtimes is too imprecise for quiet bands.
    doubles = _typed(
        np.float64, window=front.window, offset_spectrum=np.stack([front.leakage.real, front.leakage.imag], -1)
    )
    return integers | floats | doubles


def embedding_constants(grid: FrameGrid, embedding: Embedding, row_samples: int, piece_rows: int) -> Constants:
    centres = np.arange(0, grid.clip_frames, embedding.stride) + embedding.stride / 2
    return (
        _typed(np.int64, row_samples=row_samples, row_samples_less_one=row_samples - 1, piece_rows=piece_rows)
        | _typed(np.int64, at_the_end=[0, 1], row_shape=[-1, row_samples])
        | _typed(np.float32, no_rows=np.empty((0, embedding.width)))
        | _typed(np.float64, step_centres=centres, frame_rate=grid.rate, row_seconds=embedding.row_seconds)
    )
