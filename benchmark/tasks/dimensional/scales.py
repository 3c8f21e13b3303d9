"""The rating scale and the spread floor, from a corpus's own word or else from some of its ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.errors import UserError
from ...data.adapter import Adapter
from ...data.corpus import Recording
from ...data.outliers import extremes
from ..loading import LoadedCorpus

Scale = tuple[float, float]


@dataclass(frozen=True)
class Scales:
    """The scale of all targets, each target's if they differ, and the floor as in `Setup`."""

    overall: Scale
    by_target: tuple[Scale, ...]
    floor: Any
    #: The lowest and highest of the ratings that they come from.
    observed: Scale

    @classmethod
    def of(cls, source: LoadedCorpus, recordings: Sequence[Recording]) -> Scales:
        corpus = source.corpus
        ranges = [_range(recordings, target) for target in corpus.targets]
        for target, (low, _) in zip(corpus.targets, ranges, strict=True):
            if np.isnan(low):
                raise UserError(f"{source.place}: the training speakers of a split have no {target} ratings")
        observed = min(low for low, _ in ranges), max(high for _, high in ranges)
        stated = corpus.scale and (corpus.scale[0], corpus.scale[1])
        scales = tuple(stated or _assumed(*each) for each in ranges)
        floors = [spread_floor(source.adapter, corpus.per_clip, each) for each in scales]
        floor = floors[0] if len(set(floors)) == 1 else np.array(floors)
        return cls(stated or _assumed(*observed), scales if len(set(scales)) > 1 else (), floor, observed)

    def known(self, source: LoadedCorpus, purpose: str) -> Scale:
        """The stated scale, or -1 to 1 for ratings of both signs within it. Any other would be a guess."""
        low, high = self.observed
        if not source.corpus.scale and not -1 <= low < 0 < high <= 1:
            remedy = "Its adapter must set `scale` on the Corpus"
            if "scale" in source.adapter.settings():
                remedy = f"Give it, as in --set '{source.name}.scale=[1,7]'"
            raise UserError(
                f"{purpose}: {source.name} has ratings from {low:.3g} to {high:.3g}, and states no scale. "
                f"{remedy}."
            )
        return self.overall


def spread_floor(adapter: Adapter, per_clip: bool, scale: Scale) -> float:
    """The adapter's setting, or the default on a scale."""
    return adapter.spread_floor or (0.05 if per_clip else 0.01) * (scale[1] - scale[0]) / 2


def _range(recordings: Sequence[Recording], target: str) -> Scale:
    """NaN if they have no ratings."""
    given = [each.ratings[target].values for each in recordings if target in each.ratings]
    ends = extremes(given).ravel()
    return float(np.fmin.reduce(ends, initial=np.nan)), float(np.fmax.reduce(ends, initial=np.nan))


def _assumed(low: float, high: float) -> Scale:
    """-1 to 1, or the ratings' range if they go beyond that."""
    return (low, high) if max(-low, high) > 1 and low < high else (-1.0, 1.0)
