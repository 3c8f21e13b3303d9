"""16 kHz mono WAV files, whose samples are read where they lie. The cache notes which file holds which."""

import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from ..base.cache import DamagedCache, digest_of_floats, read_versions, write_bytes
from ..base.shard_files import read_at
from ..base.stamps import Stamp, current_stamp, mark_time, may_have_changed, settled_status, stamp

SAMPLE_RATE = 16_000
#: The cache's folder for notes on audio files.
NOTES = "files"
_DTYPES = "<i2", "<i4", "<f4"
_BLOCK_SAMPLES = 2**18
_LOADING_SINCE: ContextVar[float] = ContextVar("loading_since", default=math.inf)

# SciPy warns of each chunk of metadata that it skips.
warnings.filterwarnings("ignore", category=UserWarning, module=__name__)


class WavSamples(NamedTuple):
    """`length` samples from the byte `offset` of a file, for as long as the file has this `stamp`."""

    path: str
    stamp: Stamp
    dtype: str
    offset: int
    length: int

    def part(self, start: int, stop: int | None) -> WavSamples:
        chosen = range(self.length)[start:stop]
        offset = self.offset + chosen.start * np.dtype(self.dtype).itemsize
        return WavSamples(self.path, self.stamp, self.dtype, offset, len(chosen))

    def is_current(self) -> bool:
        return current_stamp(self.path) == self.stamp

    def read(self) -> np.ndarray:
        """As float32, with full scale at 1. Raises `DamagedCache` if the file has changed."""
        values = np.empty(self.length, self.dtype)
        try:
            with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
                whole = read_at(file.fileno(), values.view(np.uint8), self.offset)
                # After reading, so that an edit in the meantime shows.
                unchanged = stamp(os.fstat(file.fileno())) == self.stamp
        except OSError as error:
            raise _changed(self.path, f"can no longer be read ({error.strerror})") from error
        if not (whole and unchanged):
            raise _changed(self.path, "was changed")
        if values.dtype.kind == "f":
            return values
        samples = values.astype(np.float32)
        samples *= 2.0 ** (1 - 8 * values.itemsize)
        return samples

    def blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, self.length, _BLOCK_SAMPLES):
            yield self.part(start, start + _BLOCK_SAMPLES).read()

    def key(self) -> str:
        """The hash of the samples."""
        return digest_of_floats(self.length, self.blocks())

    def note(self, key: str) -> None:
        """Note that these are the samples with that hash."""
        write_bytes(f"{NOTES}/{key}", json.dumps(self).encode())


@contextmanager
def copying_new_files() -> Iterator[None]:
    """Read no file in place that is written during the block: an adapter may delete or reuse it."""
    token = _LOADING_SINCE.set(mark_time())
    try:
        yield
    finally:
        _LOADING_SINCE.reset(token)


def find_samples(path: str, status: os.stat_result) -> WavSamples | None:
    """The samples of a complete 16 kHz mono WAV file. Any other file is left to the decoder."""
    if may_have_changed(status, _LOADING_SINCE.get()):
        return None
    from scipy.io import wavfile

    try:
        # Mapping reads only the header, and fails if the file has fewer samples than that states.
        rate, mapped = wavfile.read(path, mmap=True)
    except Exception:  # SciPy has no one type for a header that it cannot parse
        return None
    if rate != SAMPLE_RATE or mapped.ndim != 1 or not mapped.size or mapped.dtype.str not in _DTYPES:
        return None
    return WavSamples(path, stamp(status), mapped.dtype.str, mapped.offset, len(mapped))


def current_samples(key: str) -> WavSamples | None:
    """The samples with that hash, in a file that is as it was when they were noted."""
    return next(filter(WavSamples.is_current, _noted(key)), None)


def sources(keys: Iterable[str]) -> set[tuple[str, Stamp]]:
    """The path and stamp of a file for each of the hashes that is read in place."""
    return {(samples.path, samples.stamp) for samples in map(current_samples, keys) if samples}


def read_samples(key: str, start: int, stop: int | None) -> np.ndarray | None:
    """Some of the samples with that hash, or None if no file is noted for them."""
    errors = []
    for fresh in (False, True):
        for samples in _noted(key, fresh):
            try:
                return samples.part(start, stop).read()
            except DamagedCache as error:
                errors.append(error)
    # A new stamp need not mean new content: a backup or a change of owner gives one too.
    for path, old in {each.path: each for each in reversed(list(_noted(key)))}.items():
        with suppress(OSError, DamagedCache):
            new = old._replace(stamp=stamp(settled_status(path)))
            if new.key() == key:
                new.note(key)
                return new.part(start, stop).read()
    if errors:
        raise errors[0]
    return None


def _noted(key: str, fresh: bool = False) -> Iterator[WavSamples]:
    for note in read_versions(f"{NOTES}/{key}", fresh):
        path, noted_stamp, *rest = json.loads(note)
        yield WavSamples(path, tuple(noted_stamp), *rest)


def _changed(path: str, what: str) -> DamagedCache:
    return DamagedCache(
        f"{path}: this audio file {what} while the command ran, and it is read in place. Repeat the command "
        "once the corpus is in order, at this path on every machine. Finished runs are kept."
    )
