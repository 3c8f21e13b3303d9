"""Frame-level features, cached on disk by the audio's content."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..base.cache import CachedArray, cached_folder, remove_folder, write_blocks
from ..base.errors import Declined
from ..base.files import digest, slug
from ..base.fingerprint import fingerprint, is_harness
from ..base.inputs import Files, Inputs
from ..base.settings import Configurable
from ..base.shards import batched_writes
from ..base.variables import variables_hash
from ..data.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, Speech
from ..data.frames import TimedRows

_LOCK = threading.RLock()
#: Lists the files that a folder's features were computed from.
INPUTS = "inputs.jsonl"


class Feature(Configurable, ABC):
    """`width` numbers for every 40 ms frame. Subclasses write `compute`; methods call the object.

    `compute` always gets plain audio at 25 frames a second. A call brings its rows to the recording's rate.
    """

    width: ClassVar[int]
    #: Whether it has one row for a whole recording, in place of one for each frame.
    per_clip = False
    #: The files that the cached frames were computed from, once they are checked.
    _listed: Files | None = None

    @abstractmethod
    def compute(self, speech: Speech) -> np.ndarray:
        """Return [self.rows(speech), width]. It may be called from several threads at once."""

    def blocks(self, speech: Speech) -> Iterator[np.ndarray]:
        """The rows of `compute`, some at a time. A wide feature overrides this to bound its memory."""
        yield self.compute(speech)

    def compute_batch(self, speeches: Sequence[Speech]) -> Iterable[Iterable[np.ndarray]]:
        """The `blocks` of each recording, in order. Override it to compute several recordings at once."""
        return map(self.blocks, speeches)

    def adapt(
        self, clips: bool, device: str, frame_rate: float = FRAME_RATE, supplied_width: int = 0
    ) -> None:
        """Learn whether the run rates clips, where it computes, and what its corpus supplies."""

    def validate(self) -> None:
        """Raise `UserError` if it cannot be computed with its settings."""

    def rows(self, speech: Speech) -> int:
        return 1 if self.per_clip else speech.frames

    def version(self) -> str:
        """Whatever else decides the values, such as a library's version."""
        return ""

    @cached_property
    def definition(self) -> str:
        """A hash of the settings, the source, the variables that it names and `version`."""
        cls = type(self)
        source = fingerprint(*(base for base in cls.__mro__ if issubclass(base, Feature)), harness=False)
        return digest(cls.__name__, self.settings(), self.version(), source, variables_hash(cls))

    @cached_property
    def key(self) -> str:
        """A hash of the `definition`. A user's feature adds its values for one sound, whatever moves them."""
        if is_harness(type(self).__module__):
            return self.definition
        definition = self.definition
        try:
            with self._inputs.watched():
                probe = probe_speech()
                return digest(definition, *self._checked(probe, self.blocks(probe)))
        except Exception:
            # It may serve only its corpus's recordings. Any other fault shows when those are computed.
            return definition

    def __call__(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The frames from `start` to `stop`, as float32 [frames, width]."""
        self.prepare(speech)
        array = self._array(speech.audio)
        if self.per_clip or speech.frame_rate == FRAME_RATE:
            return array.read(start, stop)
        rows = TimedRows(array.name, speech.audio.frames, self.width, FRAME_RATE, 1 / FRAME_RATE)
        return rows.on_frames(speech.frame_rate, range(speech.frames)[start:stop])

    def is_ready(self, speech: Speech) -> bool:
        """Whether nothing is left to compute for this recording."""
        self._discard_if_stale()
        return not speech.has_audio or self._array(speech.audio).is_ready()

    def prepare(self, speech: Speech) -> None:
        """Compute and cache the recording's frames, unless they are there."""
        if not self.is_ready(speech):
            self.prepare_all([speech])

    def prepare_all(self, speeches: Iterable[Speech]) -> None:
        """Compute the recordings that are not cached, with one call of `compute_batch`, and cache them."""
        missing = list(dict.fromkeys(speech.audio for speech in speeches if not self.is_ready(speech)))
        if not missing:
            return
        with self._inputs.watched(), batched_writes():
            for speech, blocks in zip(missing, self.compute_batch(missing), strict=True):
                write_blocks([self._array(speech)], zip(self._listing_inputs(self._checked(speech, blocks))))

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(type(self), self.settings(), "feature")

    def _discard_if_stale(self) -> None:
        """Once for each instance, remove the cached frames if a file that they come from has changed."""
        with _LOCK:
            if self._listed is not None or not self._inputs.sources:
                return
            folder, lines = cached_folder(self._folder).path, []
            try:
                lines = list(map(json.loads, (folder / INPUTS).read_text().splitlines()))
                current = all(map(self._inputs.are_current, lines))
            except (FileNotFoundError, ValueError) as error:
                current = isinstance(error, FileNotFoundError)
            if not current:
                remove_folder(self._folder)
            self._listed = {path: key for line in lines if current for path, key in line.items()}
            self._inputs.include(self._listed)

    def _listing_inputs(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The frames. The files that they come from are listed before the frames are stored."""
        yield from blocks
        with _LOCK:
            self._listed = self._listed or {}
            if new := dict(self._inputs.files().items() - self._listed.items()):
                with (cached_folder(self._folder).create() / INPUTS).open("a") as listing:
                    listing.write(json.dumps(new) + "\n")
                self._listed.update(new)

    def _checked(self, speech: Speech, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        shape, done = (self.rows(speech), self.width), 0
        wrong = f"{type(self).__name__}.compute must return finite values shaped {shape}; it returned"
        for block in blocks:
            values = np.asarray(block, dtype=np.float32)
            if values.shape[1:] != shape[1:] or not np.isfinite(values).all():
                raise ValueError(f"{wrong} {values.shape}")
            done += len(values)
            yield values
        if done != shape[0]:
            raise ValueError(f"{wrong} {(done, self.width)}")

    @property
    def _folder(self) -> str:
        return f"features/{slug(type(self).__name__)}-{self.key}" + ("-clips" if self.per_clip else "")

    def _array(self, speech: Speech) -> CachedArray:
        return CachedArray(f"{self._folder}/{speech.key}.f32", np.float32, (self.rows(speech), self.width))

    def _store(self, settings: dict[str, object]) -> None:
        super()._store(settings)
        for name in ("definition", "key", "_inputs", "_listed"):
            vars(self).pop(name, None)


def probe_speech() -> Speech:
    """Two seconds of a gliding, pulsing buzz in noise: the same on every machine, for trying a feature."""
    time = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    buzz = ((120 * time + 20 * time**2) % 1 - 0.5) * (0.05 + 3 * time % 1)
    noise = np.random.RandomState(0).uniform(-0.005, 0.005, len(time))
    return Speech.from_samples(0.3 * buzz + noise)


class Samples(Feature):
    """The waveform itself, one row of 640 samples per frame. Zeros complete the last frame."""

    width = FRAME_SAMPLES

    def compute(self, speech: Speech) -> np.ndarray:
        return self(speech)

    def is_ready(self, speech: Speech) -> bool:
        return True

    def __call__(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        samples = speech.samples(start * FRAME_SAMPLES, None if stop is None else stop * FRAME_SAMPLES)
        if speech.frame_rate != FRAME_RATE:
            raise Declined(f"it takes the waveform, which needs a `frame_rate` of {FRAME_RATE}")
        return np.append(samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)).reshape(-1, self.width)
