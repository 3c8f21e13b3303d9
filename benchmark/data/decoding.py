"""Decoding an audio file with PyAV, and refusing one that was cut short, which FFmpeg reads in silence."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..base.errors import UserError

# Playlists and scripts are left out, and no protocol is allowed, so FFmpeg reads nothing but the given file.
_CONTAINERS = (
    "wav,w64,aiff,au,caf,nistsphere,ircam,voc,flac,wv,ape,mp3,aac,ac3,amr,ogg,mov,matroska,asf,avi,flv,"
    "mpeg,mpegts"
)
# Without a limit on probing, FFmpeg searches 16-bit WAV for compressed audio, which takes most of the time.
_OPTIONS = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none", "max_probe_packets": "1"}
_BLOCK_SAMPLES = 2**18
_LARGE_FILE = 2**40
# A program that writes to a pipe cannot go back to the header, and leaves one of these largest sizes there.
_UNKNOWN_SIZES = (
    range(0x7EFF_0000, 0x8000_0100),
    range(0xFFFF_0000, 0x1_0000_0100),
    range(_LARGE_FILE // 2, 2**80),
)
# A stated length is rounded, and that of a lossy codec may count the encoder's padding.
_ROUNDING_SECONDS, _PADDING_SAMPLES = 0.002, 4096
# A decoder needs some audio before its output is right.
_LEAD_SECONDS = 1
_AGAIN = "Download or copy it again."


@contextmanager
def decode(path: Path) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """A file's sample rate, and its float32 blocks of [time, channels]. They raise if it is incomplete."""
    with _open(path) as stream:
        yield _samples(_whole(stream, path))


@contextmanager
def decode_part(path: Path, start: float, stop: float) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """Like `decode`, for the samples between two times. It does not check that the file is complete."""
    with _open(path) as stream:
        frames, origin = stream.container.decode(stream), 0.0
        if start > _LEAD_SECONDS:
            first = next(frames)
            stream.container.seek(first.pts + int((start - _LEAD_SECONDS) / stream.time_base), stream=stream)
            frames = stream.container.decode(stream)
            landed = next(frames, None)
            if landed is None:
                raise UserError(f"ends before {start:.2f} s")
            frames, origin = chain([landed], frames), float((landed.pts - first.pts) * stream.time_base)
        rate, blocks = _samples(frames)
        skipped = round(origin * rate)
        yield rate, _between(blocks, round(start * rate) - skipped, round(stop * rate) - skipped)


class _Source:
    """An open file without its name, so that the content alone decides the format. It may claim any size."""

    def __init__(self, file: BinaryIO, size: int | None) -> None:
        self.file, self.size, self.read, self.tell = file, size, file.read, file.tell

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and self.size:
            return self.size + offset
        try:
            return self.file.seek(offset, whence)
        except OSError:
            # A damaged header can point before the file's start. FFmpeg takes -1 as the failure.
            return -1


@contextmanager
def _open(path: Path, size: int | None = None, container_name: str | None = None) -> Iterator[Any]:
    """The first audio stream. FFmpeg's errors within the block become a `UserError`."""
    import av

    try:
        with (
            path.open("rb") as file,
            av.open(_Source(file, size), "r", container_name, container_options=_OPTIONS) as container,
        ):
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise UserError("has no audio in a known encoding")
            yield container.streams.audio[0]
    except av.FFmpegError as error:
        raise UserError(
            f"cannot be read as audio: it is truncated, damaged or of an unknown format ({error.strerror})"
        ) from error


def _whole(stream: Any, path: Path) -> Iterator[Any]:
    """All frames of a file, and then an error if there should be more."""
    import av

    container_name = stream.container.format.name.partition(",")[0]
    seconds, failed, pages = 0.0, False, _OggPages()
    for packet in stream.container.demux():
        pages.add(packet)
        if packet.stream is not stream:
            continue
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            # Tags after the last sample fail to decode too, and do no harm.
            frames, failed = [], True
        for frame in frames:
            if failed:
                raise UserError(f"is damaged at {seconds:.2f} s. {_AGAIN}")
            seconds += frame.samples / frame.sample_rate
            yield frame
        # The last packet of a WAV file from a pipe is short too.
        failed |= packet.is_corrupt and container_name != "wav"
    codec = stream.codec_context
    # An Ogg file states no length.
    stated = None if container_name == "ogg" else _stated_seconds(path, container_name)
    slack = _PADDING_SAMPLES / max(codec.sample_rate, 1) if codec.codec.lossy else _ROUNDING_SECONDS
    if stated and seconds < stated - slack:
        raise UserError(f"is truncated, to {seconds:.2f} of its {stated:.2f} s. {_AGAIN}")
    cut_page = container_name == "ogg" and path.stat().st_size > pages.end
    complete = stated and seconds <= stated + slack
    if cut_page or (failed and not complete):
        raise UserError(f"is truncated or damaged after {seconds:.2f} s. {_AGAIN}")


def _stated_seconds(path: Path, container_name: str) -> float | None:
    """The length in the file's header, if it has one.

    FFmpeg does not say whether a length is stated or estimated from the file's size. It estimates nothing for
    a file of one byte, and in some containers it keeps the stated length only if the file is large enough.
    """
    with _open(path, _LARGE_FILE if container_name in ("wav", "mov") else 1, container_name) as stream:
        container = stream.container
        if stream.duration is not None:
            seconds = float(stream.duration * stream.time_base)
        elif container.duration is not None and len(container.streams) == 1:
            seconds = (container.duration - max(container.start_time or 0, 0)) / 1e6
        else:
            return None
        stated = round(seconds * (stream.codec_context.bit_rate or 0) / 8)
    return None if any(stated in sizes for sizes in _UNKNOWN_SIZES) else seconds


class _OggPages:
    """Where an Ogg file's last whole page ends, at the latest. Any bytes beyond are a page that was cut."""

    #: Two page headers, an empty closing page and an ID3v1 tag.
    OVERHEAD = 256

    def __init__(self) -> None:
        self.start, self.end, self.last = None, 0, 0

    def add(self, packet: Any) -> None:
        if packet.pos is not None and packet.pos != self.start:
            # The packet before may reach into this page.
            self.start, self.end = packet.pos, packet.pos + self.last + self.OVERHEAD
        self.last = packet.size + packet.size // 255 + 1
        self.end += self.last


def _samples(frames: Iterator[Any]) -> tuple[int, Iterator[np.ndarray]]:
    """The frames' rate, and their samples in blocks."""
    first = next(frames, None)
    if first is None:
        raise UserError("the audio has no samples")
    form = first.sample_rate, first.layout.nb_channels, first.format.name

    def blocks() -> Iterator[np.ndarray]:
        waiting, size = [], 0
        for frame in chain([first], frames):
            if (frame.sample_rate, frame.layout.nb_channels, frame.format.name) != form:
                raise UserError(
                    "changes its sample rate or its channels midway. Save it again as one stream."
                )
            values = frame.to_ndarray()
            waiting.append(values.T if frame.format.is_planar else values.reshape(frame.samples, -1))
            size += values.size
            if size >= _BLOCK_SAMPLES:
                yield _floats(np.concatenate(waiting))
                waiting, size = [], 0
        if waiting:
            yield _floats(np.concatenate(waiting))

    return first.sample_rate, blocks()


def _floats(values: np.ndarray) -> np.ndarray:
    """Samples of any type as float32, with full scale at 1."""
    floats = np.ascontiguousarray(values, np.float32)
    if values.dtype.kind == "f":
        return floats
    full = np.float32(2 ** (8 * values.itemsize - 1))
    return (floats - full if values.dtype.kind == "u" else floats) / full


def _between(blocks: Iterator[np.ndarray], first: int, last: int) -> Iterator[np.ndarray]:
    position = 0
    for block in blocks:
        yield block[max(first - position, 0) : max(last - position, 0)]
        position += len(block)
        if position >= last:
            return
