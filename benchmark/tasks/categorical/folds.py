"""Cross-validation by speaker, in which a classifier meets the held-out speakers only to predict them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...base import randomness
from ...base.cache import CachedArray
from ...base.files import digest
from ...data.audio import Speech
from ...features.feature import Feature
from ...models.method import Checkpoint
from .classifier import Classifier, Utterances

#: With more speakers than this, `auto` makes `_GROUPS` folds in place of one for each speaker.
_MOST_ALONE, _GROUPS = 12, 5


@dataclass(frozen=True)
class Folds:
    """A corpus's pool of utterances. The rows `labelled` have the labels `y`, [rows, label types, emotions].

    `speakers` and `folds` give a number for each row of the pool. A speaker without labels is in fold -1.
    """

    speeches: list[Speech]
    speakers: np.ndarray
    folds: np.ndarray
    labelled: np.ndarray
    y: np.ndarray
    label_types: tuple[str, ...]
    emotions: tuple[str, ...]
    modality: str
    face: CachedArray | None

    @property
    def heard(self) -> list[Speech]:
        """The audio that the modality needs."""
        return [] if self.modality == "face" else self.speeches

    @cached_property
    def key(self) -> str:
        """A hash of all that a classifier gets."""
        names = self.label_types, self.emotions, self.modality, self.face and digest(self.face.open())
        return digest([s.key for s in self.heard], names, self.speakers, self.folds, self.labelled, self.y)

    def features(self, audio: Feature) -> np.ndarray:
        """[pool, width], not normalised."""
        parts = [np.stack([audio(speech).mean(0) for speech in self.heard])] if self.heard else []
        return np.hstack(parts + ([self.face.read()] if self.face else []))


def fold_numbers(speakers: int, folds: int | str) -> np.ndarray:
    """Each speaker's fold. Folds are runs of consecutive speakers, and the later ones the larger."""
    count = int(folds) if folds != "auto" else speakers if speakers <= _MOST_ALONE else _GROUPS
    sizes = [len(run) for run in np.array_split(np.arange(speakers), min(count, speakers))]
    return np.repeat(np.arange(len(sizes)), sizes[::-1])


def per_speaker(x: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Z-scores within each speaker. A missing value, and a column that does not vary, become 0."""
    scores = np.zeros(x.shape, np.float32)
    order = np.argsort(speakers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(speakers[order])) + 1):
        own = x[rows].astype(np.float64)
        count = np.isfinite(own).sum(0).clip(min=1)
        mean = np.nansum(own, 0) / count
        own = np.nan_to_num(own - mean)
        deviation = np.sqrt((own**2).sum(0) / count)
        scores[rows] = np.divide(own, deviation, np.zeros_like(own), where=deviation > 1e-7 * np.abs(mean))
    return scores


def cross_validate(
    build: Callable[[], Classifier],
    data: Folds,
    checkpoint: Checkpoint,
    notes: list[dict[str, float]],
    progress: Callable[[int, int], None],
) -> np.ndarray:
    """Each labelled row's decision values, shaped as `y`, from a classifier that never met its speaker."""
    raw = data.features(build().feature)
    pool, x = per_speaker(raw, data.speakers), per_speaker(raw[data.labelled], data.speakers[data.labelled])
    folds = data.folds[data.labelled]
    decisions = (checkpoint.load() or {"decisions": np.full(data.y.shape, np.nan, np.float32)})["decisions"]
    for fold in range(count := int(folds.max()) + 1):
        if not np.isnan(decisions[held := folds == fold]).any():
            continue
        method = build()
        train = Utterances(
            *(x[~held], data.y[~held], folds[~held], pool[data.folds != fold]),
            *(data.modality, data.label_types, data.emotions),
            note=lambda fold=fold, **values: notes.append({"fold": fold} | _plain(values)),
        )
        with randomness.borrowed(method.setup.device):
            randomness.seed(randomness.derived(method.setup.seed, fold), method.setup.device)
            method.fit(train)
            found = np.asarray(method.predict(x[held]), np.float32)
        if found.shape != (expected := decisions[held].shape) or not np.isfinite(found).all():
            raise ValueError(
                f"predict must return finite [rows, label types, emotions] = {expected}, not {found.shape}"
            )
        decisions[held] = found
        checkpoint.save({"decisions": decisions})
        progress(fold + 1, count)
    return decisions


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON holds them, in a checkpoint."""
    return json.loads(json.dumps(values, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))
