"""Samplers, which choose the clips of each training step.

A batch depends on the seed and the step alone, so a resumed training draws what an unbroken one would.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from modsed_cli.annotations.events import Annotation
from modsed_cli.config.grid import DECIBEL_RANGES, mirrored
from modsed_cli.config.project import LABELLED, Role
from modsed_cli.config.settings import Finetune
from modsed_cli.data.clips import Batch, Clip, ClipReader, Segment
from modsed_cli.data.corpus import Splits
from modsed_cli.data.splits import StoredRecording
from modsed_cli.models.heads import Head
from modsed_cli.runtime.distributed import Distributed
from modsed_cli.training.distractors import Distractors

MIXUP_BETA = 0.2
ANYWHERE = 0.15  # the least share of crops that are placed at random, not around an event
REJECTED = 0.2, 0.4  # the most that lie around rejected detections: of labelled crops, and of unlabelled ones
FEW_REJECTED = 20  # fewer get a smaller share
OVERLAY = 0.2  # the share of crops that have another laid over them


class Tiles:
    """Recordings cut end to end into clips, and shuffled anew in every epoch. Each process gets different clips."""

    def __init__(
        self, reader: ClipReader, recordings: Sequence[StoredRecording], batch: int, seed: list[int], ranks: Distributed
    ) -> None:
        self.reader, self.tiles, self.seed = reader, reader.tiles(recordings), seed
        self.size = -(-batch // ranks.size) if self.tiles else 0
        self.rank, self.stride = ranks.rank, self.size * ranks.size
        self._epoch, self._order = -1, np.empty(0, int)

    @property
    def steps_per_pass(self) -> int:
        return max(len(self.tiles) // self.stride, 1)

    def _shuffled(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([*self.seed, epoch]).permutation(len(self.tiles))
        return self._order

    def clips(self, step: int, steps_per_epoch: int) -> list[Clip]:
        epoch, within = divmod(step, steps_per_epoch)
        first, length = within * self.stride + self.rank * self.size, self.reader.grid.clip_frames
        # In a long recording a clip is shifted from its tile, so that no event is always cut at the same place.
        slides = np.random.default_rng([*self.seed, step, self.rank, 1]).integers(-length // 2, length // 2, self.size)
        clips = []
        for position, slide in enumerate(slides, first):
            tile = self.tiles[self._shuffled(epoch)[position % len(self.tiles)]]
            clips.append(self.reader.inside(tile._replace(start=tile.start + int(slide))))
        return clips


class Crop(NamedTuple):
    segment: Segment
    start: float  # in output frames of the recording
    speed: float  # the recording's frames for each of the crop's


class Crops:
    """Time-stretched clips around events. A class is drawn in proportion to the square root of its event count."""

    def __init__(
        self, reader: ClipReader, recordings: Sequence[StoredRecording], classes: Sequence[str], time_stretch: float
    ) -> None:
        whole = [each for each in recordings if each.role != "reviewed"] or recordings
        self.grid, self.time_stretch, self.tiles = reader.grid, time_stretch, reader.tiles(whole)
        self.segments = [segment for recording in recordings for segment in reader.segments(recording)]
        self.events, self.rejected = (self._rows(read, classes) for read in (reader.events, reader.absences))
        columns, values = self.events[:, 2].astype(int), self.events[:, 3]
        self.chances = np.cumsum(values / np.sqrt(np.bincount(columns, values)[columns]))
        # Where events are few and far between, the background needs more crops to be learned at all.
        by_events = np.maximum(self.events[:, 1] - self.events[:, 0], self.grid.clip_frames).sum()
        empty = 1 - by_events / (len(self.tiles) * self.grid.clip_frames)
        self.anywhere = max(empty / 2, ANYWHERE) if len(self.events) else 1
        self.rejected_share = REJECTED[not len(self.events)] * min(
            len(self.rejected) / max(len(self.events), FEW_REJECTED), 1
        )

    def _rows(self, read: Callable[..., np.ndarray], classes: Sequence[str]) -> np.ndarray:
        """Returns a row for each event: onset and offset in frames, class, value, and the segment's number."""
        rows = []
        for number, (recording, first, stop, _) in enumerate(self.segments):
            events = read(recording, classes, first, stop)
            frames = (events[:, :2] * self.grid.rate).clip(first, stop)
            rows.append(np.column_stack([frames, events[:, 2:], np.full(len(events), number)]))
        return np.concatenate(rows)

    def draw(self, random: np.random.Generator) -> Crop:
        speed = math.exp(random.uniform(-self.time_stretch, self.time_stretch))
        length = self.grid.clip_frames * speed
        is_rejected = len(self.rejected) and random.random() < self.rejected_share
        if not is_rejected and random.random() < self.anywhere:
            segment, tile = self.tiles[random.integers(len(self.tiles))]
            centre = random.uniform(tile, min(tile + length, segment.stop))
        else:
            share = random.random()
            if is_rejected:
                onset, offset, *_, number = self.rejected[int(share * len(self.rejected))]
            else:
                onset, offset, *_, number = self.events[np.searchsorted(self.chances, share * self.chances[-1])]
            segment = self.segments[int(number)]
            centre = random.uniform(onset, offset) + random.uniform(-0.45, 0.45) * length
        return Crop(segment, max(min(centre - length / 2, segment.stop - length), segment.first), speed)


class Sampler:
    """Draws a detector's batches. A batch holds the clips of each role in turn, at `rows`."""

    USES: ClassVar[tuple[str, ...]] = ()  # the optional keys of [finetune] that it reads
    FIXED_SHAPES: ClassVar[bool]  # whether every batch has the same shapes, as a CUDA graph needs
    rows: dict[Role, slice]
    steps_per_epoch: int

    def __init__(
        self,
        reader: ClipReader,
        splits: Splits,
        classes: Sequence[str],
        head: type[Head],
        settings: Finetune,
        ranks: Distributed,
    ) -> None:
        self.reader, self.classes, self.head, self.settings, self.ranks = reader, classes, head, settings, ranks
        self._has_rejections = any(each.annotation.absent for each in splits.training)
        self._prepare(splits)

    def _prepare(self, splits: Splits) -> None:
        raise NotImplementedError

    def draw(self, step: int, unlabelled: bool) -> Batch:
        """Chooses a step's clips on the host. `unlabelled` says whether unlabelled ones are wanted yet."""
        raise NotImplementedError

    def fill(self, batch: Batch) -> Batch:
        """Reads the chosen clips' features on the device."""
        return self.reader.fill(batch)

    def ignore_rejections(self) -> None:
        """From now on, draws clips as if no detection had been rejected."""
        self._has_rejections = False

    def _absent(self, crops: Sequence[Crop]) -> Batch:
        """Returns where each class was rejected, as [clip, frame, class]. It is left out if nothing ever was."""
        if not self._has_rejections:
            return {}
        grid, classes = self.reader.grid, len(self.classes)
        absent = np.zeros((len(crops), grid.clip_frames, classes), np.float32)
        for row, (segment, start, speed) in enumerate(crops):
            rows = self.reader.absences(segment.recording, self.classes, start, start + grid.clip_frames * speed)
            for onset, offset, column, _ in rows:
                first, stop = (max(round((time * grid.rate - start) / speed), 0) for time in (onset, offset))
                absent[row, first:stop, int(column)] = 1
        return _tensors(absent=absent)

    def _labels(self, recordings: Sequence[StoredRecording]) -> tuple[np.ndarray, np.ndarray]:
        """Returns empty frame targets, and each recording's tags."""
        classes = len(self.classes)
        targets = np.zeros((len(recordings), self.reader.grid.clip_frames, self.head.CHANNELS * classes), np.float32)
        tags = np.zeros((len(recordings), classes), np.float32)
        for row, recording in enumerate(recordings):
            tags[row, [self.classes.index(tag) for tag in recording.annotation.tags or ()]] = 1
        return targets, tags


class TileSampler(Sampler):
    """The papers' sampler, which draws tiles of every recording and pairs them for mix-up."""

    FIXED_SHAPES = True

    def _prepare(self, splits: Splits) -> None:
        settings, sizes = self.settings, _batch_sizes(self.settings, splits)
        labelled = [role for role in sizes if role != "unlabeled"]
        if labelled in (["strong"], ["weak"]):  # the only labelled role also takes the other's share of the batch
            sizes[labelled[0]] = settings.batch_strong + settings.batch_weak
        self.pools = {
            role: Tiles(self.reader, _pool(splits, role), size, [settings.seed, number], self.ranks)
            for number, (role, size) in enumerate(sizes.items())
        }
        self.rows = _rows({role: pool.size for role, pool in self.pools.items()})
        self.steps_per_epoch = min(pool.steps_per_pass for pool in self.pools.values())

    def draw(self, step: int, unlabelled: bool) -> Batch:
        grid = self.reader.grid
        clips = [clip for pool in self.pools.values() for clip in pool.clips(step, self.steps_per_epoch)]
        targets, tags = self._labels([clip.recording for clip in clips])
        for row, clip in enumerate(clips):
            if clip.recording.annotation.timed:
                events = self.reader.events(clip.recording, self.classes, clip.start, clip.start + grid.clip_frames)
                targets[row] = self.head.targets(grid, events, clip.start, len(self.classes))

        partner, share = np.arange(len(clips)), np.ones(len(clips), np.float32)
        random = np.random.default_rng([self.settings.seed, step, self.ranks.rank, 2])
        if random.random() < self.settings.mixup:
            for rows in (self.rows[role] for role in ("strong", "weak") if role in self.rows):
                partner[rows], share[rows] = random.permutation(partner[rows]), random.beta(MIXUP_BETA, MIXUP_BETA)
        labels = _tensors(targets=targets, tags=tags, partner=partner, share=share)
        return self.reader.request(clips) | labels | self._absent([Crop(*clip, 1) for clip in clips])


class CropSampler(Sampler):
    """A sampler that draws class-balanced crops, and pairs some of them for overlaying."""

    USES = "time_stretch", "variation"
    FIXED_SHAPES = False

    def _prepare(self, splits: Splits) -> None:
        settings, sizes = self.settings, _batch_sizes(self.settings, splits)
        labelled = [role for role in sizes if role != "unlabeled"]
        if labelled == ["weak"]:
            sizes["weak"] += settings.batch_strong
        self.pools = {
            role: Crops(self.reader, _pool(splits, role), self.classes, settings.time_stretch) for role in sizes
        }
        tiles = sum(len(self.pools[role].tiles) for role in labelled)
        if "unlabeled" in sizes:  # a little of it would not repay a full share of each step
            sizes["unlabeled"] = math.ceil(sizes["unlabeled"] * min(len(self.pools["unlabeled"].tiles) / tiles, 1))
        self.rows = _rows({role: -(-size // self.ranks.size) for role, size in sizes.items()})
        self.steps_per_epoch = -(-tiles // (self.rows[labelled[-1]].stop * self.ranks.size))

        annotations = [each.annotation for each in splits.of(*LABELLED)]
        usual_overlay = _overlay_for(annotations, tiles * self.reader.grid.sizes.clip_seconds)
        self.overlay = usual_overlay if settings.overlay is None else settings.overlay
        self.distractors = Distractors(self.reader.grid, settings.seed)

    def ignore_rejections(self) -> None:
        super().ignore_rejections()
        for pool in self.pools.values():
            pool.rejected = pool.rejected[:0]

    def draw(self, step: int, unlabelled: bool) -> Batch:
        grid, random = self.reader.grid, np.random.default_rng([self.settings.seed, step, self.ranks.rank])
        wanted = {role: rows for role, rows in self.rows.items() if unlabelled or role != "unlabeled"}
        crops = [self.pools[role].draw(random) for role, rows in wanted.items() for _ in range(rows.start, rows.stop)]
        targets, tags = self._labels([crop.segment.recording for crop in crops])
        for row, (segment, start, speed) in enumerate(crops):
            if segment.recording.annotation.timed:
                events = self.reader.events(segment.recording, self.classes, start, start + grid.clip_frames * speed)
                in_crop = np.column_stack([(events[:, :2] - start / grid.rate) / speed, events[:, 2:]])
                targets[row] = self.head.targets(grid, in_crop, 0, len(self.classes))

        partner = np.arange(len(crops))
        for rows in wanted.values():
            overlaid = random.random(rows.stop - rows.start) < self.overlay
            partner[rows] = np.where(overlaid, np.roll(partner[rows], 1), partner[rows])
        labels = _tensors(targets=targets, tags=tags, partner=partner) | self._absent(crops)
        return self._request(crops) | labels | self._draw_distractors(random, len(crops))

    def _draw_distractors(self, random: np.random.Generator, clips: int) -> Batch:
        """Chooses the clips that get a generated sound, and returns what the augmentation `distractors` needs."""
        chosen = random.random(clips) < (self.settings.distractors or 0)
        chosen[self.rows.get("weak", slice(0))] = False  # a tag's event could lie in the part that is replaced
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return {}
        return _tensors(
            distracted=rows,
            distractors=np.stack([self.distractors.draw(random) for _ in rows]),
            white_noise=np.stack([self.distractors.draw_white_noise(random) for _ in rows]),
            silence_db=np.array(DECIBEL_RANGES[self.reader.grid.features.level][0], np.float32),
        )

    def fill(self, batch: Batch) -> Batch:
        batch = super().fill(batch)
        mels, places = batch["mels"], batch["places"]
        clips, before = torch.arange(len(mels), device=mels.device)[:, None], places.long()
        return batch | {"mels": torch.lerp(mels[clips, before], mels[clips, before + 1], (places - before)[..., None])}

    def _request(self, crops: Sequence[Crop]) -> Batch:
        """Requests the mel frames that cover each crop. `places` are the positions where `fill` interpolates them."""
        grid, wanted, places = self.reader.grid, [], []
        rows = np.arange(math.ceil(grid.clip_mel_frames * math.exp(self.settings.time_stretch)) + 2)
        for segment, start, speed in crops:
            first = int(start * grid.pool)
            wanted.append((segment.recording, first + mirrored(rows, segment.mel_stop - first)))
            places.append(start * grid.pool - first + speed * np.arange(grid.clip_mel_frames))
        frames = [(segment, start + speed * np.arange(grid.clip_frames)) for segment, start, speed in crops]
        mels = {"mels": self.reader.features["mels"].request(wanted), "places": torch.tensor(np.stack(places)).float()}
        return mels | self.reader.request_beside(frames)


SAMPLERS: dict[str, type[Sampler]] = {"tiles": TileSampler, "crops": CropSampler}


def _batch_sizes(settings: Finetune, splits: Splits) -> dict[Role, int]:
    sizes: dict[Role, int] = {
        "strong": settings.batch_strong,
        "soft": settings.batch_soft,
        "weak": settings.batch_weak,
        "unlabeled": settings.batch_unlabeled,
    }
    return {role: size for role, size in sizes.items() if size and _pool(splits, role)}


def _pool(splits: Splits, role: Role) -> list[StoredRecording]:
    """Returns the recordings that a role's clips are drawn from. Verdicts are strong labels for their own time."""
    return splits.of(role, "reviewed") if role == "strong" else splits.of(role)


def _rows(sizes: Mapping[Role, int]) -> dict[Role, slice]:
    return {role: slice(stop - sizes[role], stop) for role, stop in zip(sizes, accumulate(sizes.values()), strict=True)}


def _tensors(**arrays: np.ndarray) -> Batch:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _overlay_for(annotations: Sequence[Annotation], seconds: float) -> float:
    """Returns the default share of crops to overlay.

    It is 0 for sounds that follow closely and hardly ever overlap, as syllables do, since overlays would mislead there.
    """
    neighbours = [pair for each in annotations for pair in pairwise(sorted(each.events))]
    overlaps = sum(
        one.label != other.label and one.offset - other.onset > (other.offset - other.onset) / 4
        for one, other in neighbours
    )
    filled = sum(event.offset - event.onset for each in annotations for event in each.events) / seconds
    return OVERLAY if overlaps > 0.02 * len(neighbours) or filled < 0.2 else 0
