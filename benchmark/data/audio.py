"""A recording as methods get it: 16 kHz mono audio or supplied features, with no file name."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..base.cache import CachedArray, cached_folder, write_by_content
from ..base.errors import Declined, UserError
from ..base.files import digest, hash_file, refuse_hollow
from ..base.fingerprint import fingerprint
from ..base.shards import batched_writes
from ..base.stamps import current_stamp, settled_status, stamp
from . import decoding, wav
from .frames import TimedRows
from .wav import SAMPLE_RATE as SAMPLE_RATE

FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE
#: A `Speech` as one entry of an array.
SPEECH_DTYPE = np.dtype([("key", "U32"), ("length", np.int64)])
_FILE, _SUPPLIED_FILE = "audio/{}.f32", "supplied/{}.f32"
#: The folders of the cache that a `Speech` needs.
SPEECH_FOLDERS = "audio", "supplied", wav.NOTES
# Audio and its supplied features may differ in length by a window and this many seconds.
_MISMATCH = 1.0
# Lossy codecs and filters overshoot 1 a little. Beyond this, the samples are on another scale.
_LARGEST_SAMPLE = 8
# Channels cancel if their mean keeps less than this share of the energy.
_CANCELLED = 0.1


@dataclass(frozen=True)
class Speech:
    """A handle on one recording's audio, supplied features or both, which are known by their content.

    Frame k runs from k / `frame_rate` to (k + 1) / `frame_rate` seconds. `key` is a hash of all content, and
    `length` the duration in samples at 16 kHz, also without audio. Make one with a `from_` method.
    """

    key: str
    length: int
    frame_rate: float = FRAME_RATE
    has_audio: bool = True
    supplied: TimedRows | None = None
    #: The hash of the samples, where `key` covers more.
    audio_key: str = ""

    @classmethod
    def from_samples(cls, samples: np.ndarray, rate: int = SAMPLE_RATE) -> Speech:
        """Take floats in [-1, 1], shaped [time] or [time, channels]. Channels are averaged."""
        return cls.from_blocks([samples], rate)

    @classmethod
    def from_blocks(cls, blocks: Iterable[np.ndarray], rate: int = SAMPLE_RATE) -> Speech:
        """Like `from_samples`, for consecutive stretches of audio that need not fit in memory together."""
        mono = _mono(blocks)
        return cls(*write_by_content(_FILE, mono if rate == SAMPLE_RATE else _resampled(mono, rate)))

    @classmethod
    def from_file(cls, path: str | Path) -> Speech:
        """Read a complete audio file of any usual format. An unchanged file is read only once.

        A 16 kHz mono WAV file is read in place, so it must stay. Any other is decoded into the cache.
        """
        path = Path(path)
        with naming_file(path), batched_writes():
            place = str(path.absolute())
            status = settled_status(place)
            name = f"{place} {stamp(status)}"
            if speech := _recall(name):
                return speech
            samples = wav.find_samples(place, status)
            speech = read_in_place(samples) if samples else _decoded(path)
            if samples or current_stamp(place) == stamp(status):
                _remember(name, speech)
        return speech

    @classmethod
    def from_features(cls, values: np.ndarray, rate: float, window: float | None = None) -> Speech:
        """A recording without audio, from [rows, values]. It has `rate` frames a second.

        Row j covers `window` seconds from j / `rate` on, and by default one step.

        >>> Speech.from_features(np.zeros((9, 260)), rate=2, window=1).frames
        10
        """
        supplied = _supplied(values, rate, window)
        return cls("", _samples_in(supplied.seconds), has_audio=False)._changed(rate, supplied)

    def with_features(self, values: np.ndarray, rate: float, window: float | None = None) -> Speech:
        """This recording with supplied features, given as in `from_features`. Its frame rate stays."""
        supplied = _supplied(values, rate, window)
        if abs(supplied.seconds - self.seconds) > _MISMATCH + max(supplied.window, 1 / rate):
            raise UserError(
                f"{supplied.count:,} rows of features at {rate:g} a second last {supplied.seconds:.2f} s, "
                f"and their audio {self.seconds:.2f} s"
            )
        return self._changed(self.frame_rate, supplied)

    def at_frame_rate(self, rate: float) -> Speech:
        """This recording with `rate` frames a second."""
        return self if rate == self.frame_rate else self._changed(rate, self.supplied)

    def part(self, start: int, stop: int) -> Speech:
        """The frames from `start` to `stop`, as a recording of their own."""
        frames, rate = range(self.frames)[start:stop], self.frame_rate
        if len(frames) == self.frames:
            return self
        first = _samples_in(frames.start / rate)
        length = min(_samples_in(len(frames) / rate), self.length - first)
        if self.has_audio:
            if source := wav.current_samples(self.audio.key):
                plain = read_in_place(source.part(first, first + length))
            else:
                plain = Speech.from_samples(self.samples(first, first + length))
        else:
            plain = Speech("", length, has_audio=False)
        return plain._changed(rate, self.supplied and _supplied(self.features(start, stop), rate, None))

    @property
    def seconds(self) -> float:
        return self.length / SAMPLE_RATE

    @property
    def frames(self) -> int:
        """The number of frames, counting a last partial one."""
        return math.ceil(self.length * self.frame_rate / SAMPLE_RATE - 1e-9)

    @property
    def supplied_width(self) -> int:
        """The number of supplied features in a row, or 0."""
        return self.supplied.width if self.supplied else 0

    @property
    def audio(self) -> Speech:
        """The audio alone, at 25 frames a second. Raises `Declined` if there is none."""
        if not self.has_audio:
            raise Declined("it needs audio, and there are only supplied features")
        return Speech(self.audio_key, self.length) if self.audio_key else self

    def samples(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The float32 samples from `start` to `stop`. Raises `Declined` without audio."""
        array = self._array
        samples = None if array.is_ready() else wav.read_samples(self.audio.key, start, stop)
        return array.read(start, stop) if samples is None else samples

    def features(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The supplied features of some frames, as [frames, width]. Raises `Declined` without any."""
        if self.supplied is None:
            raise Declined("it needs supplied features, and the recording has only audio")
        return self.supplied.on_frames(self.frame_rate, range(self.frames)[start:stop])

    def is_ready(self) -> bool:
        """Whether all of the samples and supplied features can be read."""
        if self.supplied and not self.supplied.array.is_ready():
            return False
        return not self.has_audio or self._array.is_ready() or bool(wav.current_samples(self.audio.key))

    @property
    def _array(self) -> CachedArray:
        return CachedArray(_FILE.format(self.audio.key), np.float32, (self.length,))

    def _changed(self, frame_rate: float, supplied: TimedRows | None) -> Speech:
        if self.has_audio and frame_rate == FRAME_RATE and supplied is None:
            return self.audio
        audio_key, frame_rate = self.audio.key if self.has_audio else "", float(frame_rate)
        key = digest(audio_key, self.length, frame_rate, supplied and vars(supplied))
        return replace(self, key=key, frame_rate=frame_rate, supplied=supplied, audio_key=audio_key)


def read_in_place(samples: wav.WavSamples) -> Speech:
    """A recording whose samples stay in their file."""
    if np.dtype(samples.dtype).kind == "f" or not samples.length:
        # Integers cannot be at fault.
        for _ in _mono(samples.blocks()):
            pass
    samples.note(key := samples.key())
    return Speech(key, samples.length)


def _decoded(path: Path) -> Speech:
    """A recording whose samples are in the cache. A file with the same bytes is decoded only once."""
    before, name = current_stamp(str(path)), hash_file(path)
    if speech := _recall(name):
        return speech
    with decoding.decode(path) as (rate, blocks):
        speech = Speech.from_blocks(blocks, rate)
    if current_stamp(str(path)) == before:
        _remember(name, speech)
    return speech


def _recall(file: str) -> Speech | None:
    """The recording that a file gave before, if it is still ready. `file` is its hash, or path and stamp."""
    note = cached_folder(wav.NOTES).find(f"{file} {_DECODER}")
    speech = note and Speech(*json.loads(note.read()))
    return speech if speech and speech.is_ready() else None


def _remember(file: str, speech: Speech) -> None:
    cached_folder(wav.NOTES).append(f"{file} {_DECODER}", [json.dumps([speech.key, speech.length]).encode()])


def _samples_in(seconds: float) -> int:
    """Rounded down, so that a whole number of frames does not grow by one."""
    return math.floor(seconds * SAMPLE_RATE + 1e-6)


def _supplied(values: np.ndarray, rate: float, window: float | None) -> TimedRows:
    """Check some features, and put them in the cache."""
    values = np.asarray(values)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise UserError(f"features must be numbers shaped [rows, values], not {values.dtype} {values.shape}")
    if not 0 < rate <= SAMPLE_RATE or not (window is None or 0 < window < math.inf):
        raise UserError(f"features need a positive window, and a rate above 0 and up to {SAMPLE_RATE:,}")
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    for row, column in np.argwhere(~np.isfinite(single))[:1]:
        raise UserError(f"features must be finite; row {row}, column {column} is {values[row, column]:g}")
    count, width = single.shape
    rows = TimedRows(
        _SUPPLIED_FILE.format(digest(single)), count, width, float(rate), float(window or 1 / rate)
    )
    if not rows.array.is_ready():
        rows.array.write(single)
    return rows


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


_DECODER = fingerprint(sys.modules[__name__], decoding, wav, harness=False)
