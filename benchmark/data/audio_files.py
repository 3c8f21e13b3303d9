"""Reading a corpus's audio files, whole or in parts."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..base.stamps import Stamp, settled_status, stamp
from .audio import SAMPLE_RATE, Speech, naming_file, read_in_place
from .decoding import decode, decode_part
from .wav import find_samples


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
    with naming_file(path):
        place = str(path.absolute())
        if samples := find_samples(place, settled_status(place)):
            first, last = (max(round(time * SAMPLE_RATE), 0) for time in (start, stop))
            return read_in_place(samples.part(first, last))
    probe(path)
    with naming_file(path), decode_part(path, start, stop) as (rate, blocks):
        return Speech.from_blocks(blocks, rate)


def probe(path: Path) -> AudioInfo:
    """Measure a file, which must be complete. However many parts are read, it is measured once."""
    with naming_file(path):
        place = str(path.absolute())
        status = settled_status(place)
        if samples := find_samples(place, status):
            return AudioInfo(samples.length / SAMPLE_RATE, SAMPLE_RATE)
        return _measure(path.absolute(), stamp(status))


@lru_cache(maxsize=4096)
def _measure(path: Path, version: Stamp) -> AudioInfo:
    with decode(path) as (rate, blocks):
        return AudioInfo(sum(map(len, blocks)) / rate, rate)
