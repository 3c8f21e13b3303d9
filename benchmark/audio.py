"""Audio as methods get it: 16 kHz mono, cached by content, and with no file name."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lubench.cache import CachedArray, write_by_content
from lubench.errors import UserError
from lubench.files import digest, file_key, refuse_hollow
from lubench.fingerprint import fingerprint

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE
#: A `Speech` as one entry of an array.
SPEECH_DTYPE = np.dtype([("key", "U32"), ("length", np.int64)])
_FILE = "audio/{}.f32"
_BLOCK_SAMPLES = 2**20


@dataclass(frozen=True)
class Speech:
    """A handle on one recording's samples. Frame k is the audio from 0.04 k to 0.04 (k + 1) seconds."""

    key: str
    length: int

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
        """Read any file that soundfile reads. A file with the same bytes is decoded only once."""
        try:
            note = CachedArray(f"files/{digest(file_key(Path(path)), _DECODER)}", SPEECH_DTYPE, (1,))
            if note.is_ready() and (speech := cls(*np.fromfile(note.path, note.dtype).item())).is_ready():
                return speech
            speech = _decode(path)
        except (FileNotFoundError, IsADirectoryError) as error:
            raise UserError(f"{path}: no such audio file") from error
        except UserError as error:
            refuse_hollow(Path(path))
            raise UserError(f"{path}: {error}") from error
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


def _decode(path: str | Path) -> Speech:
    import soundfile

    try:
        # Given a name, libsndfile takes the `._name` that macOS leaves beside an MP3 for its header.
        with Path(path).open("rb") as stream, soundfile.SoundFile(stream) as file:
            if file.seekable():
                file.seek(0)
            # Otherwise soundfile seeks after each block, which makes an MP3 decoder lose its state.
            file.seekable = lambda: False

            def blocks() -> Iterator[np.ndarray]:
                while len(block := file.read(_BLOCK_SAMPLES // file.channels, "float32")):
                    yield block

            return Speech.from_blocks(blocks(), file.samplerate)
    except soundfile.LibsndfileError as error:
        raise UserError(f"cannot be read as audio ({error.error_string})") from error


def _mono(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    size = 0
    for block in blocks:
        samples = np.asarray(block, dtype=np.float32)
        if not np.isfinite(samples).all():
            raise UserError("the audio has samples that are not finite")
        if samples.size:
            size += samples.size
            yield samples.mean(axis=1) if samples.ndim == 2 else samples
    if not size:
        raise UserError("the audio has no samples")


def _resampled(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    import soxr

    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


_DECODER = fingerprint(sys.modules[__name__], harness=False)
