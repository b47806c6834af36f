"""Cuts events out of their recordings, into a folder for each class."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
import soxr

from modsed_cli.annotations.events import Event
from modsed_cli.audio.blocks import Block, excerpts
from modsed_cli.audio.finding import CLIPS_MARKER, AudioFile
from modsed_cli.audio.sound import BadAudio, Sound
from modsed_cli.core.files import file_name
from modsed_cli.core.hashes import digest, hash_file
from modsed_cli.core.logs import log
from modsed_cli.storage import outputs
from modsed_cli.storage.append_log import Journal


@dataclass(frozen=True)
class ClipChoice:
    folder: Path
    padding: float = 0.5  # seconds on each side
    most_confident: int | None = None  # for each class; with neither limit, every event is cut
    least_confident: int | None = None


class _Wanted(NamedTuple):
    recording: AudioFile
    hashes: tuple[str, ...]
    event: Event


class ClipWriter:
    """Writes a clip for each event. With a limit, it keeps the most or least confident, and cuts them in `finish`."""

    def __init__(self, clips: ClipChoice, journal: Journal, force: bool) -> None:
        self._clips, self._journal, self._force = clips, journal, force
        self._former: dict[str, Sequence[str]] = {}  # an edited recording's former hash, by its present one
        limits = {1: clips.most_confident, -1: clips.least_confident}
        self._limits = {sign: limit for sign, limit in limits.items() if limit}
        self._best: dict[tuple[str, int], list[tuple[float, int, _Wanted]]] = defaultdict(list)
        self._order = count(0, -1)  # of two equally confident events, the first is kept
        self.cut = self.failed = 0

    def offer(
        self, recording: AudioFile, hashes: Sequence[str], events: Sequence[Event], former: Sequence[str]
    ) -> None:
        if former:
            self._former[hashes[0]] = former
        if not self._limits:
            self._cut(recording, hashes, events)
        for sign, limit in self._limits.items():
            for event in events:
                best = self._best[event.label, sign]
                entry = sign * event.confidence, next(self._order), _Wanted(recording, tuple(hashes), event)
                if len(best) < limit:
                    heapq.heappush(best, entry)
                else:
                    heapq.heappushpop(best, entry)

    def finish(self) -> None:
        by_recording = defaultdict(set)
        for *_, (recording, hashes, event) in (entry for best in self._best.values() for entry in best):
            by_recording[recording, hashes].add(event)
        for (recording, hashes), events in sorted(by_recording.items()):
            self._cut(recording, hashes, list(events))

    def _path(self, recording: AudioFile, event: Event) -> Path:
        stem = file_name(recording.stem.replace("/", "__"))
        channel = f"_ch{event.channel}" if event.channel else ""
        name = f"{event.confidence:.2f}_{stem}{channel}_{event.onset:.3f}-{event.offset:.3f}.wav"
        return self._clips.folder / file_name(event.label) / name

    def _cut(self, recording: AudioFile, hashes: Sequence[str], events: Sequence[Event]) -> None:
        padding, missing = self._clips.padding, []
        for event in sorted(events):
            path = self._path(recording, event)
            key = digest([path.name, event.label, hashes[:1], padding])
            if path.is_file() and self._journal.get(key) == hash_file(path):
                self.cut += 1
            else:
                missing.append((event, path, key))
        if not missing:
            return
        self._clips.folder.mkdir(parents=True, exist_ok=True)
        (self._clips.folder / CLIPS_MARKER).touch()
        try:
            spans = [(event.onset - padding, event.offset + padding) for event, *_ in missing]
            for at, parts in excerpts(Sound(recording.path).decoded(), spans):
                self._write(_joined(parts), *missing[at], hashes)
        except BadAudio as error:
            log.error(str(error))
            self.failed += 1

    def _write(self, clip: Block, event: Event, path: Path, key: str, hashes: Sequence[str]) -> None:
        samples = clip.samples[:, event.channel - 1] if event.channel else clip.samples
        whole = (samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
        try:
            with outputs.replacing(
                path, self._force, source=[hashes], former=self._former.get(hashes[0], ())
            ) as partial:
                scipy.io.wavfile.write(partial, clip.rate, whole if np.array_equal(whole / 2**15, samples) else samples)
        except outputs.Kept as error:
            log.error(str(error))
            self.failed += 1
        else:
            self._journal.put(key, hash_file(path))
            self.cut += 1


def _joined(parts: list[Block]) -> Block:
    """Returns the parts as one block, at the first one's rate and channels. Files joined end to end can differ."""
    rate, channels = parts[0].rate, np.arange(parts[0].samples.shape[1])
    alike = [samples if own == rate else soxr.resample(samples, own, rate) for samples, own in parts]
    return Block(np.concatenate([samples.take(channels, 1, mode="clip") for samples in alike]), rate)
