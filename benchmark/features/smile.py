"""openSMILE's functionals: eGeMAPS on a sliding window, and IS09 on a whole utterance."""

import math
import os
import tempfile
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from ..base.errors import Declined
from ..base.settings import Bounds
from ..data.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, Speech
from .feature import Feature

_LOCK = threading.Lock()
# openSMILE needs 30 MB for each minute, so a longer recording goes through it in overlapping stretches.
_STRETCH_FRAMES = 5 * 60 * FRAME_RATE


class _Functionals(Feature):
    """A set of openSMILE's functionals. Where a corpus supplies features, those stand in for it."""

    _own_width: ClassVar[int]
    #: That of the training corpus. Outside a run it is None, and each recording decides.
    _supplied_width: int | None = None

    @property
    def width(self) -> int:  # type: ignore[override]
        return self._supplied_width or self._own_width

    def adapt(
        self, clips: bool, device: str, frame_rate: float = FRAME_RATE, supplied_width: int = 0
    ) -> None:
        self._supplied_width = supplied_width

    def version(self) -> str:
        return version("opensmile")

    def is_ready(self, speech: Speech) -> bool:
        return self._takes_supplied(speech) or super().is_ready(speech)

    def __call__(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        if not self._takes_supplied(speech):
            return super().__call__(speech, start, stop)
        if self._supplied_width not in (None, speech.supplied_width):
            raise Declined(
                f"it was trained on {self._supplied_width} supplied features, and the recording has "
                f"{speech.supplied_width or 'none'}"
            )
        if self.per_clip:
            return speech.features().mean(axis=0, keepdims=True)[start:stop]
        return speech.features(start, stop)

    def _takes_supplied(self, speech: Speech) -> bool:
        return bool(speech.supplied_width if self._supplied_width is None else self._supplied_width)


class Egemaps(_Functionals):
    """The 88 eGeMAPSv02 functionals of a window of `window` seconds, centred on each frame.

    Where the corpus supplies features, it gives those instead.
    """

    _own_width = 88
    window: Annotated[float, Bounds(ge=0.2, le=30)] = 4.0

    def compute(self, speech: Speech) -> np.ndarray:
        starts = range(0, speech.frames, _STRETCH_FRAMES)
        return np.concatenate(
            [self._stretch(speech, at, min(at + _STRETCH_FRAMES, speech.frames)) for at in starts]
        )

    def _stretch(self, speech: Speech, start: int, stop: int) -> np.ndarray:
        margin = math.ceil(self.window * FRAME_RATE / 2) + 1
        # The extra seconds let the pitch tracker settle.
        context = margin + 2 * FRAME_RATE
        before = min(context, start)
        samples = speech.samples((start - before) * FRAME_SAMPLES, (stop + context) * FRAME_SAMPLES)
        # openSMILE fills a window that overhangs the audio with copies of the edge frame, which lets one
        # click decide a short clip's features. The audio's mirror image keeps its statistics.
        samples = np.pad(_clipped(samples), margin * FRAME_SAMPLES, mode="symmetric")
        with _LOCK:
            extractor, _ = _extractor(self.window)
        return extractor(samples, SAMPLE_RATE)[0].T[margin + before :][: stop - start]


class Is09(_Functionals):
    """The 384 functionals of the Interspeech 2009 Emotion Challenge, over a whole utterance.

    Where the corpus supplies features, it gives their mean instead.
    """

    _own_width = 384
    per_clip = True

    def compute(self, speech: Speech) -> np.ndarray:
        # A few frames are too few for the functionals, so a very short utterance is mirrored.
        missing = max(SAMPLE_RATE // 5 - speech.length, 0)
        with _LOCK:
            extractor = _is09()
        return extractor(np.pad(_clipped(speech.samples()), (0, missing), "symmetric"), SAMPLE_RATE)[0].T


def _clipped(samples: np.ndarray) -> np.ndarray:
    """openSMILE converts to 16 bits, where a sample at 1.0 wraps round to -1.0."""
    return samples.clip(-1, 32767 / 32768)


@cache
def _is09() -> Any:
    return _functionals("IS09", {})


@cache
def _extractor(window: float) -> tuple[Any, tempfile.TemporaryDirectory[str]]:
    """An extractor, and the folder with its frame mode, which it reads again for every recording."""
    folder = tempfile.TemporaryDirectory(prefix="lubench-")
    mode = Path(folder.name, "window.conf")
    # Without noPostEOIprocessing = 0, the last half window has no rows.
    mode.write_text(
        f"frameMode = fixed\nframeSize = {window}\nframeStep = {1 / FRAME_RATE}\n"
        "frameCenterSpecial = center\nnoPostEOIprocessing = 0\n"
    )
    return _functionals("eGeMAPSv02", {"frameModeFunctionalsConf": str(mode)}), folder


def _functionals(feature_set: str, options: dict[str, str]) -> Any:
    """An `opensmile.Smile` that works with any temporary or installation path."""
    import opensmile
    from opensmile.core import lib

    def start(self: Any, options: dict[str, object]) -> Any:
        # The stock method encodes paths as ASCII. The C library hands them to fopen.
        def encode(text: object) -> bytes:
            return str(text).encode("mbcs") if os.name == "nt" else os.fsencode(str(text))

        smile = lib.OpenSMILE()
        smile._smileobj, smile._callbacks = lib.smileapi.smile_new(), []
        pairs = lib.c_char_p_arr([encode(text) for pair in options.items() for text in pair])
        status = lib.smileapi.smile_initialize(
            smile._smileobj, encode(self.config_path), len(options), pairs, self.loglevel, 0, 0, None
        )
        smile._check_smile_result(status)
        return smile

    # audobject, a base of Smile, looks up the installed package of the class's module.
    extractor = type("Smile", (opensmile.Smile,), {"_smile": start, "__module__": "opensmile"})
    return extractor(opensmile.FeatureSet[feature_set], opensmile.FeatureLevel.Functionals, options=options)
