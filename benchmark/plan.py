"""The plan: one run for every seed, corpus and method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from lubench.allocation import Allocation
from lubench.audio import FRAME_RATE, Speech
from lubench.description import describe
from lubench.experiment import Choice, Experiment
from lubench.features import Feature
from lubench.files import digest, slug
from lubench.identity import Identity
from lubench.method import Method, Setup
from lubench.partitions import Partition
from lubench.prepared import PreparedCorpus
from lubench.progress import Display
from lubench.record import Record
from lubench.store import FORMAT


@dataclass(frozen=True)
class RunCorpus:
    """What a run needs of a prepared corpus, in any process. `about` goes into the run's record."""

    name: str
    train: Partition
    monitor: Partition | None
    reported: dict[str, Partition]
    about: dict[str, Any]

    @classmethod
    def of(cls, prepared: PreparedCorpus) -> "RunCorpus":
        about = {
            "adapter": prepared.adapter.name,
            "settings": prepared.adapter.settings() | {"spread_floor": prepared.floor},
            "training_data": prepared.train.key,
        }
        return cls(prepared.name, prepared.train, prepared.monitor, prepared.reported, about)


@dataclass(frozen=True)
class Run:
    """One method, its settings, a training corpus and a seed.

    `key` hashes all that decides the trained model and its curves. `label` is the method's name in tables.
    """

    label: str
    choice: Choice
    identity: Identity
    corpus: RunCorpus
    setup: Setup
    median_frames: int
    key: str

    def __str__(self) -> str:
        return f"{self.label} on {self.corpus.name}, seed {self.setup.seed}"

    def method(self) -> Method:
        """A new, unfitted method."""
        method: Method = self.choice.build()
        method.setup = self.setup
        if method.feature:
            # As planned, whichever process this is and whatever has been edited since.
            vars(method.feature)["key"] = self.identity.feature
        return method

    def on(self, device: str, precision: str | None = None) -> "Run":
        """The same run on another device."""
        return replace(
            self, setup=replace(self.setup, device=device, precision=precision or self.setup.precision)
        )

    @property
    def kind(self) -> tuple[str, str]:
        """Runs of one kind differ only in their seed."""
        return self.label, self.corpus.name

    @property
    def folder(self) -> str:
        """Where the run is stored, within the output folder."""
        return f"runs/{slug(self.choice.cls.name)}/seed{self.setup.seed}-{self.key[:16]}"

    @property
    def record(self) -> str:
        """The file that is written last when training ends."""
        return f"{self.folder}/run.json"

    @property
    def weights(self) -> str:
        """The file for the trained model."""
        return f"{self.folder}/weights.safetensors"

    @property
    def failure(self) -> str:
        """The file that says why the run failed."""
        return f"{self.folder}/failure.json"

    def predictions(self, partition: str) -> str:
        """The file for a partition's predictions. Its name changes with the audio, not with the labels."""
        key = digest(self.corpus.reported[partition].audio_key, self.median_frames)
        return f"{self.folder}/predictions/{partition}-{key[:16]}.safetensors"


@dataclass(frozen=True)
class Plan:
    """The runs, where they go, what the tables say of them, and the plugin files that they need."""

    runs: list[Run]
    allocation: Allocation
    record: Record
    plugins: list[Path]


def make_plan(experiment: Experiment, allocation: Allocation, display: Display) -> Plan:
    """Load the corpora. Seeds vary slowest, so that an interrupted plan has results for every method."""
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    identities = {label: Identity.of(choice) for label, choice in experiment.methods.items()}
    precisions = {
        label: allocation.precision if choice.build().reducible else "float32"
        for label, choice in experiment.methods.items()
    }
    corpora = []
    for name, choice in experiment.corpora.items():
        display.say(f"Loading {name}")
        corpora.append(PreparedCorpus.load(name, choice.build(), choice.path, list(experiment.config.report)))
    record = describe(experiment, corpora, precisions)
    for note in dict.fromkeys(note for section in record.sections for note in section.notes):
        display.say(f"  {note}")

    runs = []
    for prepared in corpora:
        corpus, per_clip = RunCorpus.of(prepared), prepared.corpus.per_clip
        # An odd number of frames, so that the window is centred.
        median_frames = 1 if per_clip else round(experiment.config.median_filter * FRAME_RATE) // 2 * 2 + 1
        data = corpus.train.key, corpus.monitor and corpus.monitor.key
        common = Setup(corpus.train.targets, per_clip, prepared.scale, prepared.floor, device="")
        for seed, (label, choice) in product(range(experiment.config.seeds), experiment.methods.items()):
            setup = replace(common, seed=seed, precision=precisions[label])
            key = digest(FORMAT, identities[label].key, data, vars(setup))
            run = Run(label, choice, identities[label], corpus, setup, median_frames, key)
            runs.append(run.on(allocation.devices[0]))
    return Plan(sorted(runs, key=lambda run: run.setup.seed), allocation, record, experiment.plugins)


def missing_features(runs: Sequence[Run]) -> Iterator[tuple[Run, Feature, list[Speech]]]:
    """Each feature that the cache lacks for some of a corpus's recordings, with a run that needs it."""
    seen = set()
    for run in {run.kind: run for run in runs}.values():
        feature, corpus = run.method().feature, run.corpus
        if feature is None or (feature.key, corpus.name) in seen:
            continue
        seen.add((feature.key, corpus.name))
        parts = [corpus.train, *corpus.reported.values(), *filter(None, [corpus.monitor])]
        speeches = dict.fromkeys(recording.speech for part in parts for recording in part.recordings)
        if missing := [speech for speech in speeches if not feature.is_ready(speech)]:
            yield run, feature, missing
