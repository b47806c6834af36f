"""Decodes files with FFmpeg, which reads to the last byte."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from modsed_cli.audio.blocks import Block
from modsed_cli.audio.containers import ByteRange
from modsed_cli.audio.decoding import Truncated, Undecodable, block_length

# Formats that contain their audio. Others, such as playlists, would have FFmpeg open further files.
FORMATS = (
    "wav,w64,aiff,caf,au,nistsphere,flac,wv,ape,tta,ogg,mp3,aac,loas,ac3,eac3,dts,amr,asf,mov,matroska,avi,flv,"
    "mpeg,mpegts,mxf,nut,rm,dss,dsf,voc"
)
WITH_A_TRUE_LENGTH = {"mov", "matroska", "avi", "asf", "wv", "ape", "tta", "flac"}  # others only estimate it
MISSING_SECONDS = 0.5
LONGEST_MP3_FRAME = 2881  # bytes


def read(path: Path, part: ByteRange) -> Iterator[Block]:
    try:
        with _open(path, part) as container:
            if not container.streams.audio:
                raise Undecodable("it has no sound track")
            rate, samples = container.streams.audio[0].rate, 0
            for block in _gathered(aligned_samples(container), rate):
                samples += len(block)
                yield Block(block, rate)
            if samples < ((part.mp3_seconds or _stated_seconds(container)) - MISSING_SECONDS) * rate:
                raise Truncated
    except (av.FFmpegError, OSError, ValueError) as error:
        raise Undecodable(f"it cannot be read as audio ({getattr(error, 'strerror', error)})") from error


def _open(path: Path, part: ByteRange) -> InputContainer:
    def open_from(start: int, kind: str | None, **options: str) -> InputContainer:
        # Naming the protocol also keeps FFmpeg from reading a file name with a colon as a protocol.
        address = f"subfile,,start,{start},end,{part.stop},,:file:{path}"
        options["protocol_whitelist"] = "subfile,file"
        return av.open(address, "r", kind, container_options=options, metadata_errors="replace")

    container = open_from(part.start, "mp3" if part.is_mp3 else None, format_whitelist=FORMATS)
    if part.samples_from is None or not container.streams.audio:
        return container
    with container:  # the header still gives the format of the samples
        codec = container.streams.audio[0].codec_context
        if not codec or not codec.name.startswith("pcm_"):
            raise Undecodable("the length in its header is wrong, and its samples are compressed")
        about = {"sample_rate": str(codec.sample_rate), "ch_layout": f"{codec.layout.nb_channels}C"}
        return open_from(part.samples_from, codec.name.removeprefix("pcm_"), **about)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yields the decoded frames, and raises `Undecodable` if the file is damaged.

    Bytes that are not audio, such as a tag or half a sample, are allowed only after the last frame.
    """
    stream, seconds, lost_bytes = container.streams.audio[0], 0.0, 0
    is_mp3 = container.format.name == "mp3"
    tolerated = 2 * LONGEST_MP3_FRAME if is_mp3 else 0  # MP3s are often cut between frames that depend on each other
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            lost_bytes += packet.size
            continue
        if is_mp3 and seconds:
            lost_bytes += max(packet.size - LONGEST_MP3_FRAME, 0)
        if frames and packet.size and lost_bytes > tolerated:
            raise Undecodable(f"it is damaged after {seconds:.1f} s")
        for frame in frames:
            seconds += frame.samples / frame.sample_rate
            yield frame
    if lost_bytes > max(tolerated, 2**12) and not is_mp3:
        raise Undecodable(f"it is damaged after {seconds:.1f} s")


def aligned_samples(container: InputContainer) -> Iterator[np.ndarray]:
    """Yields [sample, channel] arrays, with silence for a late start or a gap so that times match the video's."""
    rate, samples, origin = container.streams.audio[0].rate, 0, (container.start_time or 0) / av.time_base
    for _, frames in groupby(_frames(container), lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        to_float = av.AudioResampler("flt", rate=rate)  # keeps the channels: FFmpeg's downmix is louder
        for decoded in frames:
            gap = round(((decoded.time or 0) - origin) * rate) - samples
            if gap > rate // 20:
                samples += gap
                for left in range(gap, 0, -rate):
                    yield np.zeros((min(left, rate), decoded.layout.nb_channels), np.float32)
            for frame in to_float.resample(decoded):
                samples += frame.samples
                yield frame.to_ndarray().reshape(frame.samples, -1)


def _gathered(frames: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    for channels, alike in groupby(frames, lambda frame: frame.shape[1]):
        held, count = [], 0
        for frame in alike:
            held.append(frame)
            count += len(frame)
            if count >= block_length(rate, channels):
                yield np.concatenate(held)
                held, count = [], 0
        if held:
            yield np.concatenate(held)


def _stated_seconds(container: InputContainer) -> float:
    if container.format.name.partition(",")[0] not in WITH_A_TRUE_LENGTH:
        return 0
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    origin = (container.start_time or 0) / av.time_base
    if len(container.streams) == 1:
        return (container.duration or 0) / av.time_base - origin
    hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))  # Matroska's
    return 3600 * hours + 60 * minutes + seconds - origin
