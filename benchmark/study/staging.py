"""For each task, how a condition's corpora become what its runs need. Each corpus is loaded once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.progress import Display
from ..data.audio import Speech
from ..data.partition import Partition
from ..models.component import ComponentSpec
from ..models.method import CATEGORICAL, DIMENSIONAL, Setup
from ..storage.plan_record import Axes, Section, cautions, spelled
from ..tasks.categorical import folds
from ..tasks.categorical.corpus import LabelledCorpus
from ..tasks.categorical.scoring import PARTITION
from ..tasks.dimensional.corpus import PreparedCorpus, loudness
from ..tasks.dimensional.postprocessing import Postprocessing
from ..tasks.dimensional.protocol import EvalSet, Protocol
from .description import section, settings_notes
from .experiment import Experiment
from .grid import Condition

T = TypeVar("T")


@dataclass(frozen=True)
class RunCorpus:
    """What a run needs of the data, in any process. `about` goes into the run's record.

    `key` hashes what decides the training. With `folded`, `train` is cross-validated and reported whole.
    """

    name: str
    condition: Axes
    key: object
    train: Partition
    monitor: Partition | None
    reported: list[EvalSet]
    about: dict[str, Any]
    folded: folds.Folds | None = None
    #: What `lubench predict` needs, beside the model, to treat new audio as this corpus's.
    readout: dict[str, Any] = field(default_factory=dict)

    def heard(self) -> dict[str, list[Speech]]:
        """The recordings whose features the run needs, in groups that each have a key."""
        if self.folded:
            return {self.folded.key: self.folded.heard}
        whole = [reported.data for reported in self.reported if not reported.readout.window]
        parts = filter(None, (self.train, *whole, self.monitor))
        return {part.audio_key: [recording.speech for recording in part.recordings] for part in parts}

    def __str__(self) -> str:
        return f"{self.name} ({spelled(self.condition)})" if self.condition else self.name


@dataclass(frozen=True)
class Staged:
    """A training corpus under one condition. `corpus` takes the seed."""

    sections: list[Section]
    setup: Setup
    corpus: Callable[[int], RunCorpus]


class Stage(ABC):
    """Called with a condition, it stages the condition's corpora."""

    def __init__(self, experiment: Experiment, display: Display) -> None:
        self.experiment, self.display = experiment, display
        self._loaded: dict[str, Any] = {}

    @abstractmethod
    def __call__(self, condition: Condition) -> Iterator[Staged]: ...

    def _load(self, read: Callable[..., T], name: str, choice: ComponentSpec) -> T:
        if (key := digest(name, choice.given)) not in self._loaded:
            self.display.say(f"Loading {name}")
            self._loaded[key] = read(name, choice.build(), choice.path)
        loaded: T = self._loaded[key]
        return loaded


class _Dimensional(Stage):
    def __call__(self, condition: Condition) -> Iterator[Staged]:
        read = partial(PreparedCorpus.load, report=self.experiment.config.report)
        protocols = {
            name: Protocol(self._load(read, name, choice), condition.config)
            for name, choice in condition.corpora.items()
        }
        for name, source in protocols.items():
            tests = [protocols[each] for each in dict.fromkeys([name, *self.experiment.grid.tests])]
            reported, prepared = [each for test in tests for each in source.on(test)], source.corpus
            yield Staged(
                [section(condition, source, protocols[r.corpus], r) for r in reported],
                Setup(
                    *(prepared.train.targets, source.per_clip, prepared.scale, prepared.floor),
                    device="",
                    target_scales=prepared.target_scales,
                    median_frames=reported[0].readout.median_frames,
                ),
                partial(self._corpus, source, condition.axes, reported),
            )

    @staticmethod
    def _corpus(source: Protocol, axes: Axes, reported: list[EvalSet], seed: int) -> RunCorpus:
        prepared, train, monitor = source.corpus, source.train(seed), source.monitor
        about = {
            "adapter": prepared.adapter.name,
            "settings": prepared.adapter.settings() | {"spread_floor": np.asarray(prepared.floor).tolist()},
            "raters": source.config.raters,
            "delay_frames": source.delay,
            "training_data": train.key,
        }
        own = next(each.readout for each in reported if each.corpus == prepared.name)
        readout = {
            "median_frames": own.median_frames,
            "median_of": "moments",
            "delay": own.delay,
            "typical_frames": prepared.typical_frames,
            "longest_frames": prepared.longest_frames,
            "notes": [
                f"{text}." for text in cautions(prepared.corpus.dimensional_notes + prepared.corpus.notes)
            ],
        }
        key = train.key, monitor and monitor.key
        return RunCorpus(prepared.name, axes, key, train, monitor, reported, about, readout=readout)


class _Categorical(Stage):
    def __call__(self, condition: Condition) -> Iterator[Staged]:
        for name, choice in condition.corpora.items():
            yield self._staged(self._load(LabelledCorpus.load, name, choice), condition)

    @staticmethod
    def _staged(source: LabelledCorpus, condition: Condition) -> Staged:
        (data, notes), name, part, adapter = (
            source.folds(condition.config),
            source.name,
            source.partition,
            source.adapter,
        )
        targets = source.layout.targets()
        notes = [*source.notes, *notes, *settings_notes(condition, [name])]
        # Always a condition, so that folders of single modalities merge into one study.
        axes = condition.axes | {"modality": data.modality}
        about = {"adapter": adapter.name, "settings": adapter.settings(), "modality": data.modality}
        corpus = RunCorpus(
            *(name, axes, (data.key, fingerprint(folds, harness=False)), part, None),
            [EvalSet(name, PARTITION, part, Postprocessing(targets=targets))],
            about | {"training_data": data.key},
            data,
        )
        face = np.nansum(data.face.read(0, 16), axis=1) if data.face else []
        described = Section(
            *(name, name, PARTITION, list(source.layout.targets(means=True)), notes, {}),
            condition=axes,
            adapter=adapter.name,
            protocol=digest([each.id for each in source.pool], data.folds),
            signature=[*loudness(part), *map(float, face)],
        )
        return Staged([described], Setup(targets, per_clip=True, device=""), lambda seed: corpus)


STAGES: dict[str, type[Stage]] = {DIMENSIONAL: _Dimensional, CATEGORICAL: _Categorical}
