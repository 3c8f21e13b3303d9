"""What the adapters of published corpora share."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from ..base.errors import UserError
from ..base.settings import Bounds
from ..base.spelling import folded
from .adapter import Adapter
from .audio import Speech
from .corpus import Corpus
from .findings import Findings
from .tree import Exclusions

Targets = Annotated[list[Literal["arousal", "valence", "dominance"]], Bounds(min_length=1)]
#: Ratings may run this many seconds past their audio.
OVERRUN = 1.0


class Release(Adapter):
    """A corpus that is read as its makers ship it."""

    #: Recordings or files to leave out, by name, so that a faulty one need not be deleted.
    exclude: tuple[str, ...] = ()

    @abstractmethod
    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        """The corpus, without what is `excluded`."""

    def load(self, path: Path) -> Corpus:
        corpus = self.read(path, excluded := Exclusions(self.exclude))
        excluded.refuse_unused(path)
        return corpus


def audio_of(stem: str, audio: Mapping[str, Path], folder: Path) -> Path:
    """The audio file for some ratings."""
    if folded(stem) not in audio:
        raise UserError(f"{folder}: no audio file {stem}.*, though it has ratings")
    return audio[folded(stem)]


def count_unrated(
    audio: Mapping[str, Path], rated: Collection[str], excluded: Exclusions, findings: Findings
) -> None:
    """Count the audio files whose stems are neither `rated` nor excluded."""
    for stem in sorted(audio.keys() - set(rated)):
        if not excluded(stem):
            findings.leave_out("audio files without ratings", audio[stem].name)


def check_span(
    file: Path, times: np.ndarray, speech: Speech, findings: Findings, overrun: float = OVERRUN
) -> None:
    """Refuse ratings that outlast their audio, and count the few that lie just outside it."""
    seconds, rate = speech.seconds, speech.frame_rate
    if times.max() > seconds + overrun:
        what = "audio ends" if speech.has_audio else "features end"
        raise UserError(f"{file}: the ratings run to {times.max():g} s, but their {what} at {seconds:.2f} s")
    outside = (times < 0.5 / rate) | (times > (speech.frames + 0.5) / rate)
    findings.leave_out("rows at 0 s or just past the audio's end", file.name, int(outside.sum()))
