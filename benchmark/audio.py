"""Audio as methods get it: 16 kHz mono, cached by content, and with no file name."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lubench.errors import UserError
from lubench.files import cache_folder, digest, write_atomically
from lubench.fingerprint import fingerprint

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE


@dataclass(frozen=True)
class Speech:
    """A handle on one recording's samples. Frame k is the audio from 0.04 k to 0.04 (k + 1) seconds."""

    key: str
    length: int

    @classmethod
    def from_samples(cls, samples: np.ndarray, rate: int = SAMPLE_RATE) -> "Speech":
        """Take floats in [-1, 1], shaped [time] or [time, channels]. Channels are averaged."""
        samples = np.asarray(samples, dtype=np.float32)
        if not samples.size:
            raise UserError("the audio has no samples")
        if not np.isfinite(samples).all():
            raise UserError("the audio has samples that are not finite")
        if samples.ndim == 2:
            samples = samples.mean(axis=1)
        if rate != SAMPLE_RATE:
            import soxr

            samples = soxr.resample(samples, rate, SAMPLE_RATE)
        speech = cls(digest(samples), len(samples))
        if not speech._is_cached():
            write_atomically(speech._path, samples.tobytes())
        return speech

    @classmethod
    def from_file(cls, path: str | Path) -> "Speech":
        """Read any file that soundfile reads. A file with the same bytes is decoded only once."""
        import soundfile

        try:
            with Path(path).open("rb") as file:
                if file.read(23) == b"version https://git-lfs":
                    raise UserError("this is a Git LFS pointer, not audio. Run `git lfs pull` in the clone")
                file.seek(0)
                content = hashlib.file_digest(file, "sha256").hexdigest()
            note = cache_folder() / "files" / digest(content, _DECODER)
            if note.exists():
                key, _, length = note.read_text().partition(" ")
                if length.isdigit() and (speech := cls(key, int(length)))._is_cached():
                    return speech
            speech = cls.from_samples(*soundfile.read(path, dtype="float32"))
        except (FileNotFoundError, IsADirectoryError) as error:
            raise UserError(f"{path}: no such audio file") from error
        except soundfile.LibsndfileError as error:
            raise UserError(f"{path}: cannot be read as audio ({error.error_string})") from error
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        write_atomically(note, f"{speech.key} {speech.length}")
        return speech

    @property
    def frames(self) -> int:
        """The number of 40 ms frames, counting a last partial one."""
        return -(-self.length // FRAME_SAMPLES)

    def samples(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The float32 samples from `start` to `stop`, read from the cache."""
        stop = self.length if stop is None else min(stop, self.length)
        return np.fromfile(self._path, np.float32, count=max(stop - start, 0), offset=4 * start)

    @property
    def _path(self) -> Path:
        return cache_folder() / f"audio/{self.key}.f32"

    def _is_cached(self) -> bool:
        return self._path.exists() and self._path.stat().st_size == 4 * self.length


_DECODER = fingerprint(sys.modules[__name__], harness=False)
