"""A corpus made ready for the categorical task: its labels, its pool and its folds."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any as Config

import numpy as np

from ...base.cache import CachedArray
from ...base.errors import UserError
from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...base.progress import plural
from ...base.variables import variables_hash
from ...data.adapter import Adapter
from ...data.corpus import Corpus, Ratings, Recording, Scheme
from ...data.duplicates import describe_duplicate, find_duplicates
from ...data.partition import Partition
from ...features.face import PAIRS, face_features, read_pairs
from ..dimensional.corpus import read_corpus
from .folds import Folds, fold_numbers
from .scoring import MEAN, PERCEIVED, UNANIMOUS, Layout


@dataclass(frozen=True)
class LabelledCorpus:
    """`pool` is sorted by id. Its rows `labelled` make up `partition`, whose ratings are the labels."""

    name: str
    adapter: Adapter
    layout: Layout
    pool: list[Recording]
    labelled: np.ndarray
    partition: Partition
    notes: list[str]
    faces: dict[str | None, CachedArray]

    @classmethod
    def load(cls, name: str, adapter: Adapter, path: Path | None) -> "LabelledCorpus":
        corpus, place = read_corpus(name, adapter, path), path or name
        if (scheme := corpus.scheme) is None:
            raise UserError(
                f"{place}: {adapter.name} has no emotion categories, which these methods need. "
                "iemocap, crema-d and synthetic-emotions have them."
            )
        if MEAN in scheme.emotions or "/" in scheme.own or scheme.own == PERCEIVED:
            raise UserError(
                f"{place}: no emotion may be called {MEAN!r}, nor `own` {PERCEIVED!r} or have a /"
            )
        # Every modality gets the same utterances, so that their scores compare.
        filmed = any(each.markers for each in corpus.recordings)
        pool = sorted((each for each in corpus.recordings if each.markers or not filmed), key=lambda r: r.id)
        layout = Layout((scheme.own, PERCEIVED), scheme.emotions)
        rated = {at: own for at, each in enumerate(pool) if (own := _rated(each, scheme, layout))}
        speakers = {each.speaker for each in rated.values()}
        if len(speakers) < 3:
            raise UserError(f"{place}: nested folds need labels of 3 speakers, and it has {len(speakers)}")
        for first, second in find_duplicates(pool, [each.speaker for each in pool]):
            same = describe_duplicate(first.speech, second.speech)
            raise UserError(f"{place}: {first.id} and {second.id} are {same}, under two speakers")
        recordings = list(rated.values())
        partition = Partition.prepare(Corpus(recordings, per_clip=True), recordings, 0, weighted=False)
        left_out = Counter(corpus.left_out)
        left_out["utterances without the speaker's markers"] = len(corpus.recordings) - len(pool)
        notes = [
            *corpus.notes,
            scheme.note,
            f"Scored on {plural(len(rated), 'labelled utterance')} of {plural(len(speakers), 'speaker')}. "
            f"Pretraining may use {plural(len(pool), 'utterance')}, less those of the held-out speakers.",
            "Features are normalised within each speaker, held-out ones too, without their labels.",
            *(f"Left out of {name}: {why} ({n:,})." for why, n in (+left_out).items()),
            adapter.citation and f"Data: {adapter.citation}.",
        ]
        return cls(
            name, adapter, layout, pool, np.array(list(rated)), partition, list(filter(None, notes)), {}
        )

    def folds(self, config: Config) -> tuple[Folds, list[str]]:
        """The data under one condition, and what the tables must say about it."""
        names, speakers = np.unique([each.speaker for each in self.pool], return_inverse=True)
        tested, folds = np.unique(speakers[self.labelled]), np.full(len(names), -1)
        folds[tested] = fold_numbers(len(tested), config.folds)
        groups = [names[folds == fold] for fold in range(folds.max() + 1)]
        spans = ", ".join(" to ".join(dict.fromkeys(group[[0, -1]])) for group in groups)
        notes = [
            "Folds: one for each speaker." if len(groups) == len(tested) else f"Folds of speakers: {spans}."
        ]
        face = None if config.modality == "audio" else self._face(config.marker_pairs)
        if face:
            whose = (
                f"from {Path(config.marker_pairs).name}" if config.marker_pairs else "of lubench's own choice"
            )
            notes.append(f"The face has {face.shape[1] // 5} marker pairs, {whose}.")
            if unseen := int(np.isnan(face.read()).any(axis=1).sum()):
                notes.append(
                    f"In {plural(unseen, 'utterance')} a pair is never seen, and gets its speaker's mean."
                )
        layout = self.layout
        data = Folds(
            *([each.speech for each in self.pool], speakers, folds[speakers], self.labelled),
            *(layout.present(self.partition.labels.mean), layout.label_types, layout.emotions),
            *(config.modality, face),
        )
        return data, notes

    def _face(self, pairs: str | None) -> CachedArray:
        if not self.pool[0].markers:
            raise UserError(f"{self.name} has no facial markers. Give --set modality=audio.")
        if pairs not in self.faces:
            adapter = type(self.adapter)
            reader = digest(self.adapter.settings(), fingerprint(adapter), variables_hash(adapter))
            self.faces[pairs] = face_features(self.pool, read_pairs(Path(pairs or PAIRS)), reader)
        return self.faces[pairs]


def _rated(recording: Recording, scheme: Scheme, layout: Layout) -> Recording | None:
    """The recording with its labels as ratings of 0 or 1, if it is kept."""
    if not recording.categories or (labels := scheme.labels(recording.categories)) is None:
        return None
    values = *labels.ravel(), scheme.shares(recording.categories.perceived.values()).max() == 1
    names = *layout.targets(), UNANIMOUS
    return replace(recording, ratings={name: Ratings([v]) for name, v in zip(names, values, strict=True)})
