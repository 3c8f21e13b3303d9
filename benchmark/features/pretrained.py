"""A frozen pretrained encoder's hidden states, as a feature."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import groupby, islice
from typing import Annotated

import numpy as np
import torch

from ..base.errors import UserError
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.settings import Bounds
from ..data.audio import FRAME_RATE, FRAME_SAMPLES, Speech
from . import encoders
from .encoders import MOST_FRAMES, Encoder, find
from .feature import Feature

#: A window of a long recording has this many frames on either side of those that it gives.
_CONTEXT = 75
#: All layers of every frame would fill a disk.
_FRAME_LAYERS = 4
#: The most frames in a batch. A CPU gains nothing from more, and a card needs up to 2 GB for its number.
_CPU_FRAMES, _CARD_FRAMES = MOST_FRAMES, 4 * MOST_FRAMES


class Pretrained(Feature):
    """The hidden states of some layers, one after another, for each frame.

    Where clips are rated, each layer gives its mean and then its deviation over the clip, in one row.
    """

    #: A model's name at Hugging Face, or a folder.
    pretrained: str | None = None
    pretrained_layers: Annotated[tuple[Annotated[int, Bounds(ge=0)], ...], Bounds(min_length=1)] | None = None
    _device = "cpu"
    _final_norm = False

    @cached_property
    def encoder(self) -> Encoder:
        if not self.pretrained:
            raise UserError("Pretrained needs a model, as in Pretrained(pretrained='openai/whisper-tiny')")
        return find(self.pretrained)

    @property
    def layers(self) -> list[int]:
        """By default all for clips, and for frames four that are evenly spaced up to the last."""
        last = self.encoder.depth - 1
        spaced = (-(-last * n // _FRAME_LAYERS) for n in range(1, _FRAME_LAYERS + 1))
        return sorted(set(self.pretrained_layers or (range(last + 1) if self.per_clip else spaced)))

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.layers) * self.encoder.width * (1 + self.per_clip)

    def adapt(
        self, clips: bool, device: str, frame_rate: float = FRAME_RATE, supplied_width: int = 0
    ) -> None:
        # A cluster's login node extracts the features, and may have no card.
        self.per_clip, self._device = clips, device if device and torch.cuda.is_available() else "cpu"

    def validate(self) -> None:
        if self.pretrained_layers and max(self.pretrained_layers) >= self.encoder.depth:
            raise UserError(f"{self.pretrained} has only the layers 0 to {self.encoder.depth - 1}")
        self.version()

    def version(self) -> str:
        code = version("transformers"), fingerprint(encoders, harness=False)
        return digest(self.encoder.key, self.encoder.preprocessing, self._final_norm, code)

    def use_states_of(self, transformers_version: str) -> None:
        """Give the `hidden_states` of that version of transformers, for a run that was trained on them.

        Before 5.16, the last state of a wav2vec2-family model included the encoder's final layer norm.
        """
        major, minor = map(int, transformers_version.split(".")[:2])
        self._final_norm = (major, minor) < (5, 16)
        self._store({})

    def compute(self, speech: Speech) -> np.ndarray:
        return np.concatenate(list(self.blocks(speech)))

    def blocks(self, speech: Speech) -> Iterator[np.ndarray]:
        for blocks in self.compute_batch([speech]):
            yield from blocks

    def compute_batch(self, speeches: Sequence[Speech]) -> Iterator[Iterable[np.ndarray]]:
        """Neighbours of equal length are encoded together, so recordings are best sorted by length."""
        windows = (window for index, speech in enumerate(speeches) for window in _windows(index, speech))
        for index, own in groupby(self._encoded(windows), key=lambda pair: pair[0].recording):
            if self.per_clip:
                yield [_mean_and_deviation((states for _, states in own), speeches[index].frames)]
            else:
                yield (states.reshape(len(states), -1) for _, states in own)

    def _store(self, settings: dict[str, object]) -> None:
        super()._store(settings)
        vars(self).pop("encoder", None)

    def _encoded(self, windows: Iterable[_Window]) -> Iterator[tuple[_Window, np.ndarray]]:
        """Each window, with the [frames, layers, width] that it gives."""
        most = _CPU_FRAMES if self._device == "cpu" else _CARD_FRAMES
        for length, equal in groupby(windows, key=lambda window: len(window.samples)):
            while batch := list(islice(equal, most * FRAME_SAMPLES // length)):
                samples = np.stack([window.samples for window in batch])
                encoded = self.encoder(samples, self.layers, self._device, self._final_norm)
                for window, states in zip(batch, encoded, strict=True):
                    yield window, states[window.kept]


@dataclass(frozen=True)
class _Window:
    """Whole frames of a recording's audio, and those among them that are not only context."""

    recording: int
    samples: np.ndarray
    kept: slice


def _windows(recording: int, speech: Speech) -> Iterator[_Window]:
    step = MOST_FRAMES if speech.frames <= MOST_FRAMES else MOST_FRAMES - 2 * _CONTEXT
    for start in range(0, speech.frames, step):
        first, last = max(start - _CONTEXT, 0), min(start + step + _CONTEXT, speech.frames)
        samples = speech.samples(first * FRAME_SAMPLES, last * FRAME_SAMPLES)
        whole = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))
        yield _Window(recording, whole, slice(start - first, start - first + step))


def _mean_and_deviation(blocks: Iterable[np.ndarray], frames: int) -> np.ndarray:
    """One row for blocks of [frames, layers, width]: each layer's mean over time, and then its deviation."""
    wide = (states.astype(np.float64) for states in blocks)
    mean, square = np.divide(sum(np.stack([x.sum(0), (x * x).sum(0)]) for x in wide), frames)
    return np.stack([mean, np.sqrt((square - mean**2).clip(min=0))], axis=1).reshape(1, -1)
