"""Loads trained runs, and computes their frame scores and events for audio."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import tee
from pathlib import Path
from typing import Self

import numpy as np
import torch

from modsed_cli.annotations.events import Event
from modsed_cli.audio.blocks import BlockReader
from modsed_cli.audio.sound import Sound
from modsed_cli.config import limits
from modsed_cli.config.architecture import Embedding
from modsed_cli.config.decoding import consensus
from modsed_cli.config.settings import Features, Method
from modsed_cli.core.caller import command
from modsed_cli.core.errors import ModsedError, UsageError, some
from modsed_cli.core.logs import log
from modsed_cli.core.registry import plugin_files
from modsed_cli.data.store import FeatureStore
from modsed_cli.inference.bandwidth_extension import BandwidthExtension, out_of_reach
from modsed_cli.inference.embeddings import rows_of
from modsed_cli.inference.novelty import Novelty
from modsed_cli.inference.windows import batch_size, stream_windows, window_values
from modsed_cli.models.checkpoints import DetectorCheckpoint
from modsed_cli.models.heads import HEADS
from modsed_cli.postprocess import post_processor
from modsed_cli.postprocess.base import EventStream, PostProcessor
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage import workspace

BLOCK_FRAMES = 1024
Audio = str | Path | np.ndarray


@dataclass(frozen=True)
class FrameScores:
    classes: tuple[str, ...]
    edges: np.ndarray  # in seconds; frame t spans edges[t] to edges[t + 1]
    outputs: np.ndarray  # each class's scores, followed by the head's other output channels

    @property
    def values(self) -> np.ndarray:
        """The scores as [frame, class], not smoothed."""
        return self.outputs[:, : len(self.classes)]


class Run:
    """One detector, or the average of several: a run's folds, or several runs."""

    def __init__(self, paths: Sequence[Path], runtime: Runtime) -> None:
        self.paths, self.runtime = list(paths), runtime
        self.plugins = plugin_files()  # for worker processes, which open the run again
        self.files = [file for path in paths for file in workspace.checkpoints_of(path)]
        with torch.random.fork_rng([]):  # building a network draws random weights, which must not use up the RNG
            self.members = [DetectorCheckpoint.load(file) for file in self.files]
        self.classes = self.members[0].header.architecture.classes
        for file, member in zip(self.files, self.members, strict=True):
            if differing := set(self.classes) ^ set(member.header.architecture.classes):
                raise ModsedError(
                    f"{self.files[0]} and {file} cannot be averaged: their classes differ in {some(sorted(differing))}."
                )
            runtime.for_inference(member.network, member.header.trained_in_bf16)
        jobs = {file: member.header.job for file, member in zip(self.files, self.members, strict=True)}
        for path in paths:
            if len({job for file, job in jobs.items() if path in file.parents}) > 1:
                raise ModsedError(
                    f"The folds of {path} come from different trainings. Repeat its {command('finetune')}."
                )
        self.embedding_stores: dict[Features | Embedding, FeatureStore] = {}
        self._agree()

    def _agree(self) -> None:
        """Set the frame grid, head and decoding that the members share. The first sets the grid and class order."""
        headers = [member.header for member in self.members]
        self.grid, self.bands = headers[0].architecture.grid, headers[0].bands
        # Members with different heads share only the simplest head's output channels, so that head decodes them.
        self.head = min((HEADS[header.architecture.head] for header in headers), key=lambda head: head.CHANNELS)
        orders = [[header.architecture.classes.index(label) for label in self.classes] for header in headers]
        self.columns = [
            [channel * len(order) + column for channel in range(self.head.CHANNELS) for column in order]
            for order in orders
        ]
        self.decoding = consensus(
            [
                header.decoding.model_copy(update={"classes": [header.decoding.classes[column] for column in order]})
                for header, order in zip(headers, orders, strict=True)
                if HEADS[header.architecture.head] is self.head
            ]
        )

    def only(self, keep: Callable[[DetectorCheckpoint], bool]) -> Self | None:
        """Return a run that averages only the members that `keep` accepts, or None if it accepts none."""
        part = copy.copy(self)
        part.members = list(filter(keep, self.members))
        if not part.members:
            return None
        part._agree()
        return part

    def use_cached_embeddings(self, folder: Path) -> None:
        wanted = {embedding for member in self.members if (embedding := member.header.architecture.cached_embedding)}
        self.embedding_stores = {embedding: FeatureStore(folder, embedding.identity) for embedding in wanted}

    @property
    def scoring_method(self) -> Method:
        return self.decoding.postprocess.method

    @property
    def detection_method(self) -> Method:
        return self.decoding.detection_method

    def scores(
        self, audio: Audio, rate: int | None = None, *, channel: int | None = None, time_expansion: float | None = None
    ) -> FrameScores:
        """Return the frame scores of a file, or of an array of [sample] or [sample, channel] with its `rate`."""
        sound = _sound(audio, rate, channel, time_expansion)
        values = np.concatenate(list(self.score_blocks(sound)))
        return FrameScores(self.classes, self.grid.edges(len(values), sound.seconds), values)

    def detect(
        self,
        audio: Audio,
        rate: int | None = None,
        *,
        channel: int | None = None,
        threshold: float | None = None,
        time_expansion: float | None = None,
    ) -> list[Event]:
        """Return the detected events in order of time. `threshold` replaces the tuned ones."""
        sound = _sound(audio, rate, channel, time_expansion)
        return self.event_stream(threshold=threshold).decode(self.score_blocks(sound), lambda: sound.seconds)

    def smoothed(self, found: FrameScores, method: Method) -> np.ndarray:
        """Return the post-processed scores, [frame, class], from which DCASE's metrics are computed."""
        return self.post_processor(method).smooth(found.outputs, self.decoding)

    def decode(self, found: FrameScores, method: Method | None = None) -> list[Event]:
        """Return the events that `detect` gives for these scores."""
        return self.event_stream(method).decode([found.outputs], lambda: float(found.edges[-1]))

    def post_processor(self, method: Method | None = None) -> PostProcessor:
        """Return the post-processor of `method`, by default `detect`'s. The head must give the outputs it reads."""
        chosen = post_processor(method or self.detection_method)
        if chosen.CHANNELS > self.head.CHANNELS:
            choices = " or ".join(self.head.METHODS)
            raise UsageError(f"The post-processing '{method}' needs the events head; choose {choices}.")
        return chosen

    def event_stream(
        self, method: Method | None = None, threshold: float | Sequence[float] | None = None
    ) -> EventStream:
        """Return a decoder for one recording. `threshold` replaces the tuned ones: one for all classes, or one each."""
        return self.post_processor(method).stream(self.decoding, self.classes, self.grid.rate, threshold)

    def with_band(self, event: Event, top_hz: float) -> Event:
        """Return the event with its class's frequency range, as far as it is known and lies under `top_hz`."""
        low, high = self.bands.get(event.label, (0, 0))
        return event._replace(low_hz=low, high_hz=min(high, top_hz)) if low < min(high, top_hz) else event

    @property
    def front_ends(self) -> Counter[Features | Embedding]:
        """The log-mel settings and embeddings that the members take as input, with how many members use each."""
        architectures = [member.header.architecture for member in self.members]
        return Counter(
            source
            for architecture in architectures
            for source in (architecture.features, architecture.cached_embedding)
            if source
        )

    def score_blocks(self, sound: Sound, novelty: Novelty | None = None) -> Iterator[np.ndarray]:
        """Yield the members' mean outputs in blocks. They run in step, so audio is decoded once for each front end."""
        architectures = [member.header.architecture for member in self.members]
        inputs = {
            source: _copies(rows_of(sound, source, self.runtime, self.embedding_stores.get(source)), copies)
            for source, copies in self.front_ends.items()
        }
        streams, extensions = [], []
        for member, architecture in zip(self.members, architectures, strict=True):
            usual, grid = member.network.front.usual_db(), architecture.grid
            extensions.append(BandwidthExtension(sound, grid, usual, architecture.cleans_input))
            blocks = extensions[-1].extended(inputs[architecture.features].pop())
            if novelty and member.familiar:
                blocks = novelty.watch(blocks, member.familiar, grid.clip_mel_frames)
            cached = architecture.cached_embedding
            embeddings = (cached, BlockReader(inputs[cached].pop())) if cached else None
            compute = partial(window_values, member.network.outputs, self.runtime.device, live=sound.live)
            batch = 1 if sound.live else batch_size(grid, self.runtime)
            streams.append(BlockReader(stream_windows(compute, grid, BlockReader(blocks), embeddings, batch)))
        possible_at, skipped = cache(partial(self._possible_at, sound.rate)), np.ravel(sound.timeline.skipped)
        start, least = 0, 1 if sound.live else BLOCK_FRAMES
        while len(frames := np.arange(start, min(streams[0].reach(start + least), start + BLOCK_FRAMES))):
            start += len(frames)
            centres = (frames + 0.5) / self.grid.rate
            outputs, *others = [
                stream.take((centres * architecture.grid.rate).astype(int)).take(columns, 1)
                for stream, architecture, columns in zip(streams, architectures, self.columns, strict=True)
            ]
            sound.upsampled_from = extensions[0].upsampled_from
            if others:
                outputs = np.mean([outputs, *others], axis=0)
            outputs[np.searchsorted(skipped, centres, side="right") % 2 == 1] = 0
            outputs[:, ~possible_at(extensions[0].rate)] = 0
            yield outputs

    def _possible_at(self, file_rate: int, rate: int) -> np.ndarray:
        """Return, for each column of the outputs, whether audio that has or had this `rate` can contain its class."""
        top, beyond = self.grid.features.top_hz, []
        if 0 < rate / 2 < top:
            beyond = out_of_reach(self.bands, rate / 2)
            lost = f"so it cannot hold {some(beyond, 20)}" if beyond else "so some events may be missed"
            audio = "Audio at" if rate == file_rate else "Audio that was upsampled from"
            log.warning(f"{audio} {rate} Hz lacks this run's range from {rate / 2:g} to {top:g} Hz, {lost}.")
        return np.tile([label not in beyond for label in self.classes], self.head.CHANNELS)


def _copies(blocks: Iterator[np.ndarray], copies: int) -> list[Iterator[np.ndarray]]:
    return list(tee(blocks, copies)) if copies > 1 else [blocks]  # tee would hold dozens of blocks in memory


def _sound(audio: Audio, rate: int | None, channel: int | None, expansion: float | None) -> Sound:
    if expansion is not None and not 1 <= expansion <= limits.TIME_EXPANSION:
        raise ModsedError(f"A time expansion is from 1 to {limits.TIME_EXPANSION}.")
    if channel is not None and channel < 1:
        raise ModsedError("Channels count from 1.")
    if isinstance(audio, str | Path):
        return Sound(Path(audio), channel=channel, expansion=expansion)
    samples = np.asarray(audio)
    if not rate:
        raise ModsedError("An array needs its sample rate.")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and samples.shape[1] > len(samples)):
        raise ModsedError(f"An array must be [sample] or [sample, channel], not of shape {samples.shape}.")
    if samples.dtype.kind != "f":
        raise ModsedError(f"An array must hold floats with a full scale of 1, not {samples.dtype}.")
    return Sound(samples, int(rate), channel, expansion)
