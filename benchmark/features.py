"""Frame-level features, cached on disk by the audio's content."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from lubench.audio import FRAME_SAMPLES, Speech
from lubench.cache import CachedArray, write_blocks
from lubench.files import digest, slug
from lubench.fingerprint import fingerprint
from lubench.settings import Configurable


class Feature(Configurable, ABC):
    """`width` numbers for every 40 ms frame. Subclasses write `compute`; methods call the object."""

    width: ClassVar[int]
    #: Whether it has one row for a whole recording, in place of one for each frame.
    per_clip = False

    @abstractmethod
    def compute(self, speech: Speech) -> np.ndarray:
        """Return [self.rows(speech), width]. It may be called from several threads at once."""

    def blocks(self, speech: Speech) -> Iterator[np.ndarray]:
        """The rows of `compute`, some at a time. A wide feature overrides this to bound its memory."""
        yield self.compute(speech)

    def adapt(self, clips: bool, device: str) -> None:
        """Learn whether the run rates clips, and where it computes."""

    def validate(self) -> None:
        """Raise `UserError` if it cannot be computed with its settings."""

    def rows(self, speech: Speech) -> int:
        return 1 if self.per_clip else speech.frames

    def version(self) -> str:
        """Whatever else decides the values, such as a library's version."""
        return ""

    @cached_property
    def key(self) -> str:
        """A hash of the settings, the source and `version`."""
        source = fingerprint(*(cls for cls in type(self).__mro__ if issubclass(cls, Feature)), harness=False)
        return digest(type(self).__name__, self.settings(), self.version(), source)

    def __call__(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The frames from `start` to `stop`, as float32 [frames, width]."""
        self.prepare(speech)
        return self._array(speech).read(start, stop)

    def is_ready(self, speech: Speech) -> bool:
        """Whether the cache holds all of this recording's frames."""
        return self._array(speech).is_ready()

    def prepare(self, speech: Speech) -> None:
        """Compute and cache the recording's frames, unless they are there."""
        if not self.is_ready(speech):
            write_blocks([self._array(speech)], zip(self._checked(speech)))

    def _checked(self, speech: Speech) -> Iterator[np.ndarray]:
        shape, done = (self.rows(speech), self.width), 0
        wrong = f"{type(self).__name__}.compute must return finite values shaped {shape}; it returned"
        for block in self.blocks(speech):
            values = np.asarray(block, dtype=np.float32)
            if values.shape[1:] != shape[1:] or not np.isfinite(values).all():
                raise ValueError(f"{wrong} {values.shape}")
            done += len(values)
            yield values
        if done != shape[0]:
            raise ValueError(f"{wrong} {(done, self.width)}")

    def _array(self, speech: Speech) -> CachedArray:
        name = f"features/{slug(type(self).__name__)}-{self.key}{'-clips' * self.per_clip}/{speech.key}.f32"
        return CachedArray(name, np.float32, (self.rows(speech), self.width))

    def _store(self, settings: dict[str, object]) -> None:
        super()._store(settings)
        vars(self).pop("key", None)


class Samples(Feature):
    """The waveform itself, one row of 640 samples per frame. Zeros complete the last frame."""

    width = FRAME_SAMPLES

    def compute(self, speech: Speech) -> np.ndarray:
        return self(speech)

    def is_ready(self, speech: Speech) -> bool:
        return True

    def __call__(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        samples = speech.samples(start * FRAME_SAMPLES, None if stop is None else stop * FRAME_SAMPLES)
        return np.append(samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)).reshape(-1, self.width)
