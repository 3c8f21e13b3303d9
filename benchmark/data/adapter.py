"""The contract between the harness and a corpus."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, cast

from ..base.settings import Configurable, Positive
from .audio import Speech
from .audio_files import read_whole
from .corpus import Corpus
from .findings import read_all


class Adapter(Configurable, ABC):
    """Subclass this, give it a `name`, and write `load`. Annotated class attributes are its settings."""

    name: ClassVar[str]
    licence: ClassVar[str] = ""
    citation: ClassVar[str] = ""
    #: Where to get it.
    source: ClassVar[str] = ""
    #: Published figures that `lubench inspect` sets beside its own.
    published: ClassVar[str] = ""
    #: False for a corpus that is generated.
    needs_path: ClassVar[bool] = True

    #: The least spread in a KL divergence. By default 0.01 for traces and 0.05 for clips, on [-1, 1].
    spread_floor: Positive | None = None
    mean: Literal["plain", "evaluator-weighted"] = "plain"
    #: An attribute of the recordings whose values stay within one partition or fold, as speakers do.
    group: str | None = None

    #: Whether thinning keeps the named raters of clips who agree most, or draws them as it does unnamed ones.
    thin_by_agreement = True

    #: The config's `frame_rate`, which the harness sets before `load`. Traces at another rate are resampled.
    frame_rate = cast(float | None, None)

    @abstractmethod
    def load(self, path: Path) -> Corpus:
        """Read the corpus at `path`. Raise `UserError`, naming the file and the cause, for bad input."""

    @staticmethod
    def read_audio(paths: Sequence[Path]) -> list[Speech]:
        """Decode many audio files on all cores. One error names all that are missing or damaged."""
        return read_all(read_whole, map(Path, paths))
