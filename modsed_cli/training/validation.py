"""Scores a detector on held-out recordings, with the same sliding windows as `detect`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.decoding import Decoding
from modsed_cli.core.spans import shared
from modsed_cli.data.clips import Clip, ClipReader, Segment
from modsed_cli.data.splits import StoredRecording
from modsed_cli.inference.windows import stitch, window_values
from modsed_cli.metrics.scored import ScoredRecording
from modsed_cli.models.detector import Detector
from modsed_cli.postprocess import post_processor
from modsed_cli.postprocess.base import ValidationSet
from modsed_cli.runtime.runtime import Runtime

BATCH = {"cpu": 12, "cuda": 48}
TAG_THRESHOLD = 0.5


class Validator:
    def __init__(
        self,
        reader: ClipReader,
        recordings: Sequence[StoredRecording],
        classes: Sequence[str],
        untuned: Decoding,
        runtime: Runtime,
    ) -> None:
        self.reader, self.classes, self.untuned, self.runtime = reader, classes, untuned, runtime
        self.batch = BATCH.get(runtime.device.type, BATCH["cpu"])
        self.timed = [segment for each in recordings if each.annotation.timed for segment in reader.segments(each)]
        self.tagged = [each for each in recordings if not each.annotation.timed]
        self.soft = all(segment.recording.annotation.soft for segment in self.timed)

    def examples(self) -> int:
        """Returns how many events and tags the figures rest on."""
        annotations = [self._labels_of(each)[1] for each in self.timed] + [each.annotation for each in self.tagged]
        return sum(len(each.examples()) for each in annotations)

    def scored(self, network: Detector) -> ValidationSet:
        """Returns the network's frame scores for the recordings whose labels have times."""
        grid = self.reader.grid
        starts = [grid.window_starts(segment.stop - segment.first) for segment in self.timed]
        clips = [Clip(each, each.first + start) for each, own in zip(self.timed, starts, strict=True) for start in own]
        windows = (
            window
            for batch in self.reader.batches(clips, self.batch, self.runtime.device)
            for window in window_values(network.outputs, self.runtime.device, batch["mels"], batch.get("embeddings"))
        )
        scored = []
        with self.runtime.validating():
            for segment, own in zip(self.timed, starts, strict=True):
                outputs = np.concatenate(list(stitch(grid, islice(windows, len(own)))))[: segment.stop - segment.first]
                seconds, annotation = self._labels_of(segment)
                edges = grid.edges(len(outputs), seconds)
                scored.append(ScoredRecording(annotation.name, seconds, edges, outputs, annotation))
        return ValidationSet(scored, self.classes, grid.rate)

    def _labels_of(self, segment: Segment) -> tuple[float, Annotation]:
        """Returns a segment's length in seconds, and its annotation with times counted from its start."""
        entry, annotation, rate = segment.recording.entry, segment.recording.annotation, self.reader.grid.rate
        start, stop = segment.first / rate, entry.seconds if segment.mel_stop == entry.rows else segment.stop / rate
        if (start, stop) == (0, entry.seconds):
            return stop, annotation
        inside = [event for event in annotation.events if event.onset < stop and event.offset > start]
        events = [event._replace(onset=max(event.onset - start, 0), offset=event.offset - start) for event in inside]
        known = [
            (first - start, last - start) for first, last in shared(annotation.known(entry.seconds), [(start, stop)])
        ]
        return stop - start, replace(annotation, events=events, labelled=known, ignored=[])

    def figures(self, network: Detector) -> dict[str, float]:
        """Returns the validation figures, whose sum chooses the best weights.

        They are those of the head's post-processing (for soft labels, the negative MSE), and F1 for weak labels.
        """
        figures = {}
        if self.timed and self.soft:
            figures["negative_mse"] = -self._squared_error(self.scored(network))
        elif self.timed:
            figures |= post_processor(network.head.METHODS[0]).validation_figures(self.scored(network), self.untuned)
        if self.tagged:
            figures["weak_f1"] = self._weak_f1(network)
        return figures

    def _squared_error(self, validation: ValidationSet) -> float:
        errors, grid, classes = [], self.reader.grid, len(self.classes)
        for segment, scored in zip(self.timed, validation.recordings, strict=True):
            targets = []
            for start in range(segment.first, segment.stop, grid.clip_frames):
                events = self.reader.events(segment.recording, self.classes, start, start + grid.clip_frames)
                targets.append(grid.paint(events.tolist(), start, classes))
            known = self.reader.is_known(segment.recording, np.arange(segment.first, segment.stop))
            errors.append((scored.scores[:, :classes] - np.concatenate(targets)[: len(scored.scores)])[known] ** 2)
        return float(np.concatenate(errors).mean())

    def _weak_f1(self, network: Detector) -> float:
        tiles, scores = self.reader.tiles(self.tagged), []
        for batch in self.reader.batches(tiles, self.batch, self.runtime.device):
            with self.runtime.validating():
                output = network(batch["mels"], batch.get("embeddings"))
            scores.append(output.clips(batch["valid"]).cpu().numpy())
        firsts = [at for at, tile in enumerate(tiles) if not at or tile.recording is not tiles[at - 1].recording]
        detected = np.maximum.reduceat(np.concatenate(scores), firsts) > TAG_THRESHOLD
        tags = [tiles[at].recording.annotation.tags or () for at in firsts]
        truth = np.array([[label in each for label in self.classes] for each in tags])
        hits, totals = (detected & truth).sum(0), detected.sum(0) + truth.sum(0)
        return float(np.mean(2 * hits[truth.any(0)] / totals[truth.any(0)])) if truth.any() else 0.0
