"""openSMILE's eGeMAPS functionals on a sliding window."""

import math
import tempfile
import threading
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from lubench.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, Speech
from lubench.features import Feature
from lubench.settings import Bounds

_LOCK = threading.Lock()


class Egemaps(Feature):
    """The 88 eGeMAPSv02 functionals of a window of `window` seconds, centred on each frame."""

    width = 88
    window: Annotated[float, Bounds(ge=0.2, le=30)] = 4.0

    def version(self) -> str:
        return version("opensmile")

    def compute(self, speech: Speech) -> np.ndarray:
        # openSMILE converts to 16 bits, where a sample at 1.0 wraps round to -1.0.
        samples = speech.samples().clip(-1, 32767 / 32768)
        # openSMILE fills a window that overhangs the audio with copies of the edge frame, which lets one
        # click decide a short clip's features. The audio's mirror image keeps its statistics.
        margin = math.ceil(self.window * FRAME_RATE / 2) + 1
        samples = np.pad(samples, margin * FRAME_SAMPLES, mode="symmetric")
        with _LOCK:
            extractor, _ = _extractor(self.window)
        return extractor(samples, SAMPLE_RATE)[0].T[margin : margin + speech.frames]


@cache
def _extractor(window: float) -> tuple[Any, tempfile.TemporaryDirectory[str]]:
    """An extractor, and the folder with its frame mode, which it reads again for every recording."""
    import opensmile

    folder = tempfile.TemporaryDirectory(prefix="lubench-")
    mode = Path(folder.name, "window.conf")
    # Without noPostEOIprocessing = 0, the last half window has no rows.
    mode.write_text(
        f"frameMode = fixed\nframeSize = {window}\nframeStep = {1 / FRAME_RATE}\n"
        "frameCenterSpecial = center\nnoPostEOIprocessing = 0\n"
    )
    extractor = opensmile.Smile(
        opensmile.FeatureSet.eGeMAPSv02,
        opensmile.FeatureLevel.Functionals,
        options={"frameModeFunctionalsConf": str(mode)},
    )
    return extractor, folder
