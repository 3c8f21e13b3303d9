"""Audio as methods get it: 16 kHz mono, cached by content, and with no file name."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.cache import CachedArray, write_by_content
from ..base.errors import UserError
from ..base.files import digest, file_key, refuse_hollow
from ..base.fingerprint import fingerprint
from . import decoding

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE
#: A `Speech` as one entry of an array.
SPEECH_DTYPE = np.dtype([("key", "U32"), ("length", np.int64)])
_FILE = "audio/{}.f32"
# Lossy codecs and filters overshoot 1 a little. Beyond this, the samples are on another scale.
_LARGEST_SAMPLE = 8
# Channels cancel if their mean keeps less than this share of the energy.
_CANCELLED = 0.1


@dataclass(frozen=True)
class Speech:
    """A handle on one recording's samples. Frame k is the audio from 0.04 k to 0.04 (k + 1) seconds."""

    key: str
    length: int
    frame_rate: float = FRAME_RATE
    has_audio: bool = True
    #: The number of supplied features in a row, or 0.
    supplied_width: int = 0

    @classmethod
    def from_samples(cls, samples: np.ndarray, rate: int = SAMPLE_RATE) -> "Speech":
        """Take floats in [-1, 1], shaped [time] or [time, channels]. Channels are averaged."""
        return cls.from_blocks([samples], rate)

    @classmethod
    def from_blocks(cls, blocks: Iterable[np.ndarray], rate: int = SAMPLE_RATE) -> "Speech":
        """Like `from_samples`, for consecutive stretches of audio that need not fit in memory together."""
        mono = _mono(blocks)
        return cls(*write_by_content(_FILE, mono if rate == SAMPLE_RATE else _resampled(mono, rate)))

    @classmethod
    def from_file(cls, path: str | Path) -> "Speech":
        """Read a complete audio file of any usual format. One with the same bytes is decoded only once."""
        path = Path(path)
        with naming_file(path):
            note = CachedArray(f"files/{digest(file_key(path), _DECODER)}", SPEECH_DTYPE, (1,))
            if note.is_ready() and (speech := cls(*np.fromfile(note.path, note.dtype).item())).is_ready():
                return speech
            with decoding.decode(path) as (rate, blocks):
                speech = cls.from_blocks(blocks, rate)
        note.write((speech.key, speech.length))
        return speech

    @property
    def frames(self) -> int:
        """The number of 40 ms frames, counting a last partial one."""
        return -(-self.length // FRAME_SAMPLES)

    def samples(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The float32 samples from `start` to `stop`, read from the cache."""
        return self._array.read(start, stop)

    def is_ready(self) -> bool:
        """Whether the cache holds all of the samples."""
        return self._array.is_ready()

    @property
    def _array(self) -> CachedArray:
        return CachedArray(_FILE.format(self.key), np.float32, (self.length,))


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turn a failure to read the audio at `path` into a `UserError` that names the file and the cause."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UserError(f"{path}: no such audio file") from error
    except UserError as error:
        refuse_hollow(path)
        raise UserError(f"{path}: {error}") from error


def _mono(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The mean of the channels. Audio that would give a wrong result is refused after its last block."""
    low, high, mixed, unrelated = np.inf, -np.inf, 0.0, 0.0
    for block in blocks:
        samples = np.asarray(block, dtype=np.float32)
        if not np.isfinite(samples).all():
            raise UserError("the audio has samples that are not finite")
        if not samples.size:
            continue
        low, high = min(low, samples.min()), max(high, samples.max())
        mono = samples.mean(axis=1) if samples.ndim == 2 else samples
        if samples.size > mono.size:
            mixed += np.square(mono, dtype=np.float64).sum()
            # The energy that the mean would have if the channels were uncorrelated.
            unrelated += np.square(samples, dtype=np.float64).sum() / samples.shape[1] ** 2
        yield mono
    if low > high:
        raise UserError("the audio has no samples")
    if max(-low, high) > _LARGEST_SAMPLE:
        raise UserError(
            f"the samples range from {low:.6g} to {high:.6g}, and must lie within -1 to 1. "
            "Divide them by their full scale, which is 32768 for 16-bit values."
        )
    if mixed < _CANCELLED * unrelated:
        raise UserError("the channels have opposite polarity, and cancel when averaged. Keep one channel.")


def _resampled(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    import soxr

    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


_DECODER = fingerprint(sys.modules[__name__], decoding, harness=False)
