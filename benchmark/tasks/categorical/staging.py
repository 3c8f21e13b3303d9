"""From a condition's corpora to the labelled utterances of each fold, and to the sections of the report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ...base.cache import CachedArray
from ...base.errors import UserError
from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...base.progress import plural
from ...base.variables import variables_hash
from ...data.audio import Speech
from ...data.corpus import Caution, Corpus, Ratings, Recording, Scheme
from ...data.duplicates import describe_duplicate, find_duplicates
from ...data.partition import Example, Partition
from ...data.splits import Split
from ...features.face import PAIRS, face_features, read_pairs
from ...models import fitting
from ...models.method import Method, Setup
from ...models.prediction import Prediction
from ...storage.plan_record import Section, flags_of
from ..loading import LoadedCorpus, loudness, supplied_keys
from ..splitting import CorpusSplits, Folds, split_corpus
from ..task import EvalSet, Request, RunData, StagedCorpus
from .classifier import Utterance
from .scoring import MEAN, PERCEIVED, UNANIMOUS, Layout

_TRIAL_UTTERANCES = 20


@dataclass(frozen=True)
class Options:
    """The config keys of the categorical task. docs/categorical.md describes them."""

    modality: Literal["audio", "face", "combined"] = "audio"
    marker_pairs: str | None = None


@dataclass(frozen=True)
class Pool:
    """What each of a corpus's utterances has beside its audio: a fold (-1 for none), and perhaps a face."""

    modality: str
    folds: np.ndarray
    faces: CachedArray | None

    def utterances(self, examples: Sequence[Example], positions: np.ndarray) -> list[Example]:
        faces = self.faces.read()[positions] if self.faces else [None] * len(positions)
        return [
            Utterance(**vars(example), modality=self.modality, face=face, fold=fold)
            for example, face, fold in zip(examples, faces, self.folds[positions], strict=True)
        ]

    def key(self, part: Partition, positions: np.ndarray) -> str:
        speakers = [each.speaker for each in fitting.unlabelled(part)]
        faces = self.faces.open()[positions] if self.faces else None
        return digest(self.modality, speakers, self.folds[positions], faces)


@dataclass(frozen=True)
class HeldOutSet(EvalSet):
    pool: Pool
    pool_positions: np.ndarray

    def predict(self, method: Method) -> Prediction:
        utterances = self.pool.utterances(fitting.unlabelled(self.data), self.pool_positions)
        return fitting.predict_examples(method, utterances, self.data.rows, len(self.targets))


@dataclass(frozen=True)
class LabelledData(RunData):
    pool: Pool
    pool_positions: np.ndarray

    def examples(self, method: Method) -> list[Example]:
        return self.pool.utterances(self.train.examples(), self.pool_positions)

    def speeches(self) -> list[Speech]:
        held_out = filter(None, [*self.evaluated, self.validation])
        parts = [] if self.pool.modality == "face" else [self.train, *(each.data for each in held_out)]
        return [recording.speech for part in parts for recording in part.recordings]

    def trial_prediction(self, method: Method) -> Prediction:
        first = self.pool.utterances(fitting.unlabelled(self.train), self.pool_positions)[:_TRIAL_UTTERANCES]
        return fitting.predict_examples(method, first, [1] * len(first), len(self.setup.targets))


def split_utterances(
    source: LoadedCorpus, folds: Folds, report: Sequence[str], validated: bool = False
) -> CorpusSplits:
    """The pool of utterances in folds. Those with labels have them as ratings of 0 or 1."""
    corpus, scheme = source.corpus, source.corpus.scheme
    if scheme is None:
        raise UserError(
            f"{source.place}: {source.adapter.name} has no emotion categories, which these methods need. "
            "iemocap, crema-d and synthetic-emotions have them."
        )
    if all(each.categories is None or each.categories.self_reported is None for each in corpus.recordings):
        raise UserError(
            f"{source.place}: lacks the speakers' own labels, which this task needs. A table gives "
            "them in the column `self_report`."
        )
    if MEAN in scheme.emotions or "/" in scheme.own or scheme.own == PERCEIVED:
        raise UserError(
            f"{source.place}: no emotion may be called {MEAN!r}, nor `own` {PERCEIVED!r} or have a /"
        )
    # Every modality gets the same utterances, so that their scores compare.
    filmed = [each for each in corpus.recordings if each.markers]
    pool = [_labelled(each, scheme) for each in filmed or corpus.recordings]
    # Features are normalised within speakers, so a copy would leak even within a fold.
    for first, second in find_duplicates(pool, [each.speaker for each in pool]):
        same = describe_duplicate(first.speech, second.speech)
        raise UserError(f"{source.place}: {first.id} and {second.id} are {same}, under two speakers")
    return split_corpus(source, pool, folds, report, always_folds=True, validated=validated)


def stage(request: Request) -> Iterator[StagedCorpus]:
    if request.tests:
        raise UserError("test_corpus: the categorical task has no cross-corpus tests")
    for source in request.corpora.values():
        splits = split_utterances(source, request.folds, request.report, request.validated)
        yield _staged(source, splits, request.options)


def _staged(source: LoadedCorpus, splits: CorpusSplits, options: Options) -> StagedCorpus:
    assert source.corpus.scheme
    layout, adapter = _layout(source.corpus.scheme), source.adapter
    corpus, folds = Corpus(splits.recordings, per_clip=True), np.full(len(splits.recordings), -1)
    for number, split in enumerate(splits.splits):
        folds[split.test] = number
    pool = Pool(
        options.modality, folds, None if options.modality == "audio" else _faces(source, splits, options)
    )
    ((partition, labelled),) = splits.reported.items()
    whole = splits.whole
    assert whole

    def label(positions: np.ndarray) -> Partition:
        return Partition.prepare(corpus, splits.take(positions), 0, weighted=False)

    def held_out(test: np.ndarray) -> EvalSet:
        within = np.flatnonzero(np.isin(labelled, test))
        own, part = labelled[within], label(labelled[within])
        return HeldOutSet(partition, part, within, layout.targets(), pool.key(part, own), pool, own)

    def run_data(split: Split) -> Callable[[int], RunData]:
        positions, evaluated = split.train, [held_out(split.test)] if len(split.test) else []
        validation = held_out(split.validation) if len(split.validation) else None
        train, first = label(positions), splits.recordings[0].speech
        key = digest(train.key, pool.key(train, positions), fingerprint(Utterance, harness=False))
        setup = Setup(
            layout.targets(), True, frame_rate=first.frame_rate, supplied_width=first.supplied_width
        )
        about = {"adapter": adapter.name, "settings": adapter.settings(), "modality": options.modality}
        stored = {"modality": options.modality, "notes": [f"{caution}." for caution in _cautions(source)]}
        data = LabelledData(
            key, setup, train, evaluated, about | {"training_data": key}, stored, validation, pool, positions
        )
        return lambda seed: data

    faces = np.nansum(pool.faces.read(0, 16), axis=1) if pool.faces else np.empty(0)
    section = Section(
        source.name,
        source.name,
        partition,
        list(layout.targets(means=True)),
        list(filter(None, _notes(source, splits, pool, options))),
        {},
        # Always a condition, so that folders of single modalities merge into one study.
        condition={"modality": options.modality},
        adapter=adapter.name,
        protocol=digest([each.id for each in splits.recordings], folds, *supplied_keys(splits.recordings)),
        signature=[*loudness(splits.take(labelled)), *map(float, faces)],
        flags=flags_of(_cautions(source)),
        speakers=splits.speakers(labelled),
        groups=splits.speaker_groups(labelled),
    )
    return StagedCorpus(
        source.name,
        [(section, label(labelled))],
        list(map(run_data, splits.splits)),
        lambda seed: run_data(whole)(seed),
    )


def _cautions(source: LoadedCorpus) -> dict[Caution, str]:
    """The categories are the raters' own, even where dimensions are derived from them."""
    assert source.corpus.scheme
    cautions = source.corpus.cautions | source.corpus.scheme.cautions
    return {caution: text for caution, text in cautions.items() if caution != Caution.DERIVED}


def _notes(source: LoadedCorpus, splits: CorpusSplits, pool: Pool, options: Options) -> Iterator[str]:
    corpus, ((partition, labelled),) = source.corpus, splits.reported.items()
    assert corpus.scheme
    yield from (f"{caution}: {text}" for caution, text in _cautions(source).items())
    yield from (*corpus.notes, corpus.scheme.note)
    yield (
        f"Scored on {plural(len(labelled), 'labelled utterance')} of "
        f"{plural(len(splits.speakers(labelled)), 'speaker')}. Pretraining may use "
        f"{plural(len(splits.recordings), 'utterance')}, less those of the held-out speakers."
    )
    yield from (splits.speakers_note(partition), *splits.notes)
    yield "Features are normalised within each speaker, held-out ones too, without their labels."
    left_out, unfilmed = Counter(corpus.left_out), sum(not each.markers for each in corpus.recordings)
    left_out["utterances without the speaker's markers"] = unfilmed % len(corpus.recordings)
    yield from (f"Left out of {source.name}: {why} ({count:,})." for why, count in (+left_out).items())
    yield source.adapter.citation and f"Data: {source.adapter.citation}."
    if pool.faces:
        whose = (
            f"from {Path(options.marker_pairs).name}" if options.marker_pairs else "of lubench's own choice"
        )
        yield f"The face has {pool.faces.shape[1] // 5} marker pairs, {whose}."
        unseen = int(np.isnan(pool.faces.read()).any(axis=1).sum())
        if unseen:
            yield f"In {plural(unseen, 'utterance')} a pair is never seen, and gets its speaker's mean."
    yield from source.settings_notes()


def _faces(source: LoadedCorpus, splits: CorpusSplits, options: Options) -> CachedArray:
    if not splits.recordings[0].markers:
        raise UserError(f"{source.name} has no facial markers. Give --set modality=audio.")
    adapter = type(source.adapter)
    reader = digest(source.adapter.settings(), fingerprint(adapter), variables_hash(adapter))
    return face_features(splits.recordings, read_pairs(Path(options.marker_pairs or PAIRS)), reader)


def _layout(scheme: Scheme) -> Layout:
    return Layout((scheme.own, PERCEIVED), scheme.emotions)


def _labelled(recording: Recording, scheme: Scheme) -> Recording:
    """The recording with its labels as ratings of 0 or 1, or with no ratings if it is not kept."""
    labels = scheme.labels(recording.categories) if recording.categories else None
    if labels is None or recording.categories is None:
        return replace(recording, ratings={})
    values = *labels.ravel(), scheme.shares(recording.categories.perceived.values()).max() == 1
    names = *_layout(scheme).targets(), UNANIMOUS
    return replace(recording, ratings={name: Ratings([v]) for name, v in zip(names, values, strict=True)})
