"""Reading a corpus's audio files, whole or in parts."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from .audio import Speech, naming_file
from .decoding import decode, decode_part


@dataclass(frozen=True)
class AudioInfo:
    """A file's length in seconds, and its own sample rate."""

    duration: float
    samplerate: int


def read_whole(path: Path) -> Speech:
    """All the audio of a file, which must be complete."""
    return Speech.from_file(path)


def read_part(path: Path, start: float, stop: float) -> Speech:
    """The audio between two times, which is cut at the file's own rate. The file must be complete."""
    probe(path)
    with naming_file(path), decode_part(path, start, stop) as (rate, blocks):
        return Speech.from_blocks(blocks, rate)


def probe(path: Path) -> AudioInfo:
    """Measure a file, which must be complete. It is decoded once, however many parts of it are read."""
    with naming_file(path):
        status = path.stat()
        return _measure(path.absolute(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _measure(path: Path, *stamp: int) -> AudioInfo:
    with decode(path) as (rate, blocks):
        return AudioInfo(sum(map(len, blocks)) / rate, rate)
