"""Events from an export and its metadata alone, as docs/export.md describes them. It uses no code of modsed."""

import json
from itertools import groupby, pairwise

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d


def stretches(flags):
    groups = [(flag, [at for at, _ in group]) for flag, group in groupby(enumerate(flags), lambda pair: pair[1])]
    return [(places[0], places[-1] + 1) for flag, places in groups if flag]


def boxes(scores, step_frames, merge_difference, merge_ratio):
    padded = np.pad(scores.astype(float), step_frames)
    edges = range(len(scores) + 1)
    change = [
        round((padded[e + step_frames : e + 2 * step_frames].sum() - padded[e : e + step_frames].sum()) * 1e9)
        for e in edges
    ]
    levels = [(value, list(places)) for value, places in groupby(edges, change.__getitem__)]
    values = [-np.inf, *(value for value, _ in levels), np.inf]
    around = list(zip(values, levels, values[2:], strict=False))
    onsets = [places[-1] for before, (value, places), after in around if before < value > after]
    offsets = [places[0] for before, (value, places), after in around if before > value < after]
    pieces = list(zip(onsets, offsets, strict=True))
    joined = [list(piece) for piece in pieces[:1]]
    for (first, stop), (start, last) in pairwise(pieces):
        valley, peak = scores[stop:start].min(), max(scores[first:stop].max(), scores[start:last].max())
        if peak - valley < merge_difference or peak < merge_ratio * valley:
            joined[-1][1] = last
        else:
            joined.append([start, last])
    return [(start, stop, scores[start:stop].mean()) for start, stop in joined]


def candidates(scores, onsets, onset_threshold, shortest_frames, bridge_frames):
    for first, last in stretches(scores > 0.05):
        cuts = [first]
        for start, stop in stretches(onsets[first:last] > onset_threshold / 2):
            peak = first + start + int(onsets[first + start : first + stop].argmax())
            if (
                peak > first
                and onsets[peak] > onset_threshold
                and (len(cuts) == 1 or peak - cuts[-1] >= shortest_frames)
            ):
                cuts.append(peak)
        for left, right in pairwise([*cuts, last]):
            piece, spans = np.pad(scores[left:right], 1), []
            for start, stop in stretches(piece > piece.max() / 2):
                if spans and start - spans[-1][1] <= bridge_frames:
                    start = spans.pop()[0]
                spans.append((start, stop))
            for start, stop in (span for span in spans if span[1] - span[0] >= shortest_frames):
                onset = left + start - (piece[start - 1] + piece[start]) / piece.max()
                offset = left + stop - 2 + (piece[stop - 1] + piece[stop]) / piece.max()
                yield onset, offset, piece[start:stop].mean(), slice(left + start - 1, left + stop - 1)


def in_context(scores, reach):
    if not reach:
        return scores
    weighted = scores * np.sqrt(uniform_filter1d(scores.astype(float), 2 * reach + 1, 0, mode="constant") + 1e-5)
    return np.minimum(weighted * (scores.sum(1) / weighted.sum(1).clip(min=1e-12))[:, None], 1)


def read_events(session, inputs):
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    scores, *onsets = session.run(None, inputs)
    method, found, offered = about["decoding"].pop("method"), [], []
    scores = in_context(scores, about["decoding"].pop("context_frames", [0])[0])
    for column, label in enumerate(about["classes"]):
        own = {key: values[column] for key, values in about["decoding"].items()}
        if method == "tuned":
            smooth = median_filter(scores[:, column], own["median_frames"], mode="reflect")
            found += [(*span, label) for span in stretches(smooth > own["median_threshold"])]
        elif method == "boxes":
            limit = own.pop("box_threshold")
            found += [(start, stop, label) for start, stop, mean in boxes(scores[:, column], **own) if mean > limit]
        else:
            limit = own.pop("event_threshold")
            offered += [(*each, label, limit) for each in candidates(scores[:, column], onsets[0][:, column], **own)]
    explained = np.zeros(len(scores) + 1)
    for onset, offset, confidence, frames, label, limit in sorted(offered, key=lambda each: -each[2]):
        span = explained[round(onset) : max(round(offset), round(onset) + 1)]
        if offset > onset and (span.mean() < 0.3 or scores[frames].sum(1).mean() - span.mean() > 0.5):
            span += 1
            found += [(onset, offset, label)] * bool(confidence > limit)
    seconds, frame = len(inputs["waveform"]) / about["sample_rate"], about["frame_seconds"]
    return sorted((a * frame, seconds if b >= len(scores) else min(b * frame, seconds), label) for a, b, label in found)
