"""Chooses a new project's front end from its labelled sounds: how long they are, how close, and how high."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.settings import Preset, Pretrain
from modsed_cli.core.logs import if_slow, log
from modsed_cli.data.class_bands import FrequencyRange
from modsed_cli.project_setup.spectra import measure_bands

CLIP_FRAMES = 256
PAPER_FRAME_RATE = 15.625
TEXTURE_SECONDS = 0.02  # longer hops blur the texture of even a long sound
TAGGED_SECONDS = 2  # the duration assumed for sounds whose labels have no times
MANY_CLASSES = 20


class Choice(NamedTuple):
    table: str
    key: str
    value: object
    reason: str


class EventDurations(NamedTuple):
    short: float  # a tenth of the events are shorter
    usual: float
    gap: float  # a tenth of the repeats follow more closely


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _hz(hertz: float) -> str:
    return f"{hertz / 1000:.4g} kHz" if hertz >= 1000 else f"{hertz:.3g} Hz"


def _timing(annotations: Sequence[Annotation]) -> EventDurations:
    lengths, gaps = defaultdict(list), []
    for annotation in annotations:
        ends: dict[str, float] = {}
        for onset, offset, label, *_ in sorted(annotation.counted_events()):
            lengths[label].append(offset - onset)
            if label in ends:
                gaps.append(max(onset - ends[label], 0))
            ends[label] = offset
    if not lengths:
        return EventDurations(TAGGED_SECONDS / 2, TAGGED_SECONDS, math.inf)
    # Events are weighted as training draws them, so that a rare class counts, but does not decide.
    weights = [len(own) ** -0.5 for own in lengths.values() for _ in own]
    short, usual = np.quantile(
        np.concatenate(list(lengths.values())), [0.1, 0.5], method="inverted_cdf", weights=weights
    )
    return EventDurations(float(short), float(usual), float(np.quantile(gaps, 0.1)) if gaps else math.inf)


def _range(bands: Mapping[str, FrequencyRange | None], rate: int) -> tuple[float, float, str]:
    """Return f_min and f_max in Hz, and the reason for them."""
    known = [band for band in bands.values() if band]
    if not known or len(known) < len(bands):
        unclear = min((label for label, band in bands.items() if not band), default=None)
        reason = f"nothing shows which part of the spectrum holds '{unclear}'" if unclear else "no label has times"
        return 0, rate / 2, f"all that the recordings hold, since {reason}"
    low, high = min(band[0] for band in known), max(band[1] for band in known)
    top = min(float(f"{1.4 * high:.2g}"), rate / 2)
    return float(f"{min(low / 1.4, top / 4):.2g}"), top, f"the labelled sounds lie from {_hz(low)} to {_hz(high)}"


def _frames(timing: EventDurations, bandwidth: float) -> tuple[float, int, str]:
    """Return the hop in seconds, the number of hops in an output frame, and the reason for them."""
    frame = min(timing.usual / 16, timing.short / 6)
    reason = f"events usually last {_time(timing.usual)}, and short ones {_time(timing.short)}"
    if timing.gap / 3 < frame:
        frame = max(timing.gap / 3, frame / 1.4)
        reason += f"; repeats can be {_time(timing.gap)} apart"
    longest = max(TEXTURE_SECONDS, 16 / bandwidth)  # a narrow range needs long windows
    pool = 2 ** min(max(int(math.log2(frame / longest / 2)), 0), 3)
    return min(frame, longest * max(frame / longest / 16, 1)), pool, reason


@if_slow("Listening to the labelled sounds.")
def choose_settings(recordings: Sequence[tuple[Path, Annotation]], preset: Preset) -> list[Choice]:
    timing = _timing([annotation for _, annotation in recordings])
    source_rate, bands = measure_bands(recordings, timing.usual)
    f_min, f_max, range_reason = _range(bands, source_rate)
    rate = source_rate
    while rate % 2 == 0 and rate / 2 >= max(2.2 * f_max, 200):  # resampling spoils the top tenth of the band
        rate //= 2
    seconds, pool, hop_reason = _frames(timing, f_max - f_min)
    hop = int(np.clip(round(seconds * rate / 8) * 8, 16, 2**14))
    close = timing.gap * rate < 2 * hop and timing.usual * rate < 40 * hop
    window = max(2 ** round(math.log2(hop * (2 if close else 3.5))), 64)
    classes = {label for _, annotation in recordings for label in annotation.labels()}
    bins, most = (f_max - f_min) * window / rate, 96 if len(classes) > MANY_CLASSES else 64
    mels = int(np.clip(round(bins / 1.5 / 16) * 16, 16, most))
    frame = hop * pool / rate
    rate_reason = "the recordings' own" if rate == source_rate else f"enough for {_hz(f_max)}"
    window_reason = "two hops, to keep close repeats apart" if close else "a few hops, for fine detail in pitch"
    cutoffs = [float(f"{fc / frame / PAPER_FRAME_RATE:.2g}") for fc in Pretrain().fc]
    choices = [
        Choice("features", "sample_rate", rate, rate_reason),
        Choice("features", "f_min", f_min, range_reason),
        Choice("features", "f_max", f_max, range_reason),
        Choice("features", "hop_length", hop, f"{_time(hop / rate)}: {hop_reason}"),
        Choice("features", "window_length", window, f"{_time(window / rate)}: {window_reason}"),
        Choice("features", "n_mels", mels, f"for {bins:.0f} frequency bins and {len(classes)} class(es)"),
        Choice("features", "window", "hann", "it leaks little of a loud band into quiet ones"),
        Choice("features", "level", "relative", "so that a recording's gain does not matter"),
        Choice("model", "time_pool", pool, f"a score every {_time(frame)}"),
        Choice("model", "clip_seconds", round(CLIP_FRAMES * frame, 5), f"the context: {CLIP_FRAMES} scores at a time"),
        Choice("pretrain", "fc", cutoffs, "the paper's cutoffs, scaled to this frame rate"),
        Choice("finetune", "recipe", "auto", "it takes its length and balance from the labels"),
    ]
    if preset == "paper":  # its epochs are sized for DESED; on an hour of audio they would be a few hundred steps
        choices += [Choice("pretrain", "steps", 6000, "for a GPU"), Choice("pretrain", "ema", 0.99, "for that length")]
    return choices


def preset_for_this_machine() -> Preset:
    from modsed_cli.runtime.devices import choose_device

    if choose_device().type == "cuda":
        log.info("There is a GPU, so the preset is paper.")
        return "paper"
    log.info("There is no GPU, so the preset is small.")
    return "small"
