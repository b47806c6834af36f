"""Audio files and arrays as streams of mono blocks at any rate."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from modsed_cli.config import limits
from modsed_cli.data.audio.resampling import Resampler
from modsed_cli.errors import ModsedError
from modsed_cli.files import walk

SOUNDFILE_ENDINGS = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".rf64", ".caf"}
PYAV_ENDINGS = {".m4a", ".aac", ".wma", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"}
ENDINGS = SOUNDFILE_ENDINGS | PYAV_ENDINGS
BLOCK_SECONDS = 12
UNKNOWN_LENGTH = 0x7FFF0000  # a WAV written to a pipe declares about 2 or 4 GB


class BadAudio(ModsedError):
    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}.")
        self.reason = reason


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS


def find_audio(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if is_audio(path)]


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """soundfile seeks after each read if it can, which makes the MP3 decoder drop frames."""
        return False


class Sound:
    """A recording. `rate` and `seconds` are known once its blocks have been read to the end."""

    def __init__(self, source: Path | np.ndarray, rate: int = 0, channel: int | None = None) -> None:
        """An array is [sample] or [sample, channel]. Channels count from 1, and are averaged by default."""
        self.source, self.rate, self.channel = source, rate, channel
        self.name = str(source) if isinstance(source, Path) else "The array"
        self.seconds = 0.0

    def blocks(self, rate: int, steady_ends: bool = False) -> Iterator[np.ndarray]:
        """With `steady_ends`, resampling holds the first and last sample, so that an offset leaves no click."""
        resampler, samples = None, 0
        for block in self._decoded():
            if not 0 < self.rate <= limits.SAMPLE_RATE:
                raise BadAudio(self.name, f"its sample rate is {self.rate} Hz; the limit is {limits.SAMPLE_RATE}")
            mono = self._mono(block)
            samples += len(mono)
            if self.rate != rate:
                resampler = resampler or Resampler(self.rate, rate, steady_ends)
                mono = resampler.push(mono)
            yield mono
        if not samples:
            raise BadAudio(self.name, "it holds no audio")
        self.seconds = samples / self.rate
        if resampler:
            yield resampler.finish()

    def read(self, rate: int) -> np.ndarray:
        return np.concatenate(list(self.blocks(rate)))

    def measure(self) -> "Sound":
        """Finds `rate` and `seconds` by decoding, since a header may promise more than the file holds."""
        samples = sum(len(block) for block in self._decoded())
        if not samples:
            raise BadAudio(self.name, "it holds no audio")
        self.seconds = samples / self.rate
        return self

    def _mono(self, block: np.ndarray) -> np.ndarray:
        channels = block.shape[1]
        if self.channel and self.channel > channels:
            raise BadAudio(self.name, f"it has {channels} channel(s), so there is no channel {self.channel}")
        if self.channel or channels == 1:
            mono = np.ascontiguousarray(block[:, (self.channel or 1) - 1])
        else:
            mono = sum(block.T[1:], block[:, 0]) / np.float32(channels)
        if not np.abs(mono).max(initial=0) < 1e12:
            raise BadAudio(self.name, "it holds samples that are NaN or infinite")
        return mono

    def _decoded(self) -> Iterator[np.ndarray]:
        if isinstance(self.source, np.ndarray):
            step = max(self.rate, 1) * BLOCK_SECONDS
            for start in range(0, len(self.source), step):
                block = self.source[start : start + step]
                yield block.reshape(len(block), -1).astype(np.float32)
        elif not self.source.is_file():
            raise BadAudio(self.name, "there is no such file")
        elif self.source.suffix.lower() in PYAV_ENDINGS:
            yield from self._from_pyav(self.source)
        else:
            yield from self._from_soundfile(self.source)

    def _from_soundfile(self, path: Path) -> Iterator[np.ndarray]:
        try:
            with _Sequential(path) as file:
                self.rate, samples = file.samplerate, 0
                size = min(self.rate * BLOCK_SECONDS, 2**22 // file.channels)
                as_stored = file.subtype == "PCM_16"  # numpy converts these faster than libsndfile does
                while len(block := file.read(size, "int16" if as_stored else "float32", always_2d=True)):
                    samples += len(block)
                    yield block * np.float32(2**-15) if as_stored else block
                if _cut_short(file, samples):
                    raise BadAudio(self.name, f"it is truncated after {samples / self.rate:.1f} s")
        except UnicodeEncodeError as error:
            raise BadAudio(self.name, "its name is not UTF-8; rename it") from error
        except soundfile.LibsndfileError as error:
            raise BadAudio(self.name, f"it cannot be read as audio ({error.error_string.strip('. ')})") from error

    def _from_pyav(self, path: Path) -> Iterator[np.ndarray]:
        import av

        try:
            # An open file, so that FFmpeg never takes a name with a colon for a protocol.
            with path.open("rb") as file, av.open(file, "r") as container:
                if not container.streams.audio:
                    raise BadAudio(self.name, "it has no sound track")
                stream = container.streams.audio[0]
                self.rate = stream.rate
                to_float = av.AudioResampler("flt", rate=self.rate)  # keeps the channels: FFmpeg's downmix is louder
                samples, origin = 0, (container.start_time or 0) / av.time_base
                for decoded in container.decode(stream):
                    # A sound track may start late or have gaps; silence keeps its times on the video's clock.
                    gap = round(((decoded.time or 0) - origin) * self.rate) - samples
                    if gap > self.rate // 20:
                        samples += gap
                        for left in range(gap, 0, -self.rate):
                            yield np.zeros((min(left, self.rate), decoded.layout.nb_channels), np.float32)
                    for frame in to_float.resample(decoded):
                        samples += frame.samples
                        yield frame.to_ndarray().reshape(frame.samples, -1)
                declared = float((stream.duration or 0) * (stream.time_base or 0))
                if container.format.name != "aac" and samples / self.rate < declared - 0.5:  # raw AAC's is a guess
                    raise BadAudio(self.name, f"it is truncated after {samples / self.rate:.1f} s")
        except (av.FFmpegError, OSError, ValueError) as error:
            raise BadAudio(self.name, f"it cannot be read as audio ({getattr(error, 'strerror', error)})") from error


def _cut_short(file: soundfile.SoundFile, samples: int) -> bool:
    """libsndfile reads a truncated file without complaint, and only notes it in its log."""
    if sizes := re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info, re.MULTILINE):
        return int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_LENGTH
    if file.format == "OGG":
        return _ends_within_a_page(Path(file.name))
    if file.format == "MP3":  # its length is only known where it has a Xing or Info frame
        with Path(file.name).open("rb") as raw:
            return samples < file.frames - file.samplerate // 2 and bool(re.search(b"Xing|Info", raw.read(4096)))
    return samples < file.frames < 2**62


def _ends_within_a_page(ogg: Path) -> bool:
    """The log cannot tell: it also misses the end of short whole files, and of streams that never flag their end."""
    with ogg.open("rb") as raw:
        raw.seek(max(ogg.stat().st_size - 2**17, 0))
        tail = raw.read()
    page = tail[tail.rfind(b"OggS") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])  # header, sizes, segments


def pieces(blocks: Iterable[np.ndarray], size: int, overlap: int = 0) -> Iterator[np.ndarray]:
    """Regroups a stream into pieces of `size`, each repeating `overlap` of the one before; then what is left."""
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            joined = np.concatenate(held)
            while len(joined) >= size:
                yield joined[:size]
                joined = joined[size - overlap :]
            held, count = [joined], len(joined)
    if count:
        yield np.concatenate(held)
