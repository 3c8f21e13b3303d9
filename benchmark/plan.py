"""The plan: one run for every seed, condition, corpus and method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lubench.allocation import Allocation
from lubench.audio import Speech
from lubench.choice import Choice
from lubench.config import Config
from lubench.description import describe
from lubench.experiment import Experiment
from lubench.features import Feature
from lubench.files import digest, slug
from lubench.identity import Identity
from lubench.method import Learner, Setup
from lubench.progress import Display
from lubench.protocol import Reported
from lubench.record import Record
from lubench.staging import STAGES, RunCorpus
from lubench.store import FORMAT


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
    key: str

    def __str__(self) -> str:
        return f"{self.label} on {self.corpus}, seed {self.setup.seed}"

    @staticmethod
    def joint(runs: Sequence["Run"]) -> "Run":
        """Runs with one key share a model and a folder. This is the first, with all of their partitions."""
        reported = {run.predictions(each): each for run in runs for each in run.corpus.reported}
        return replace(runs[0], corpus=replace(runs[0].corpus, reported=list(reported.values())))

    def method(self) -> Any:
        """A new, unfitted method of the plan's task."""
        method: Learner = self.choice.build()
        method.use(self.setup)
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
        return self.label, str(self.corpus)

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

    def predictions(self, reported: Reported) -> str:
        """The file for a partition's predictions. Its name changes with the audio, not with the labels."""
        key = digest(reported.data.audio_key, reported.readout.key)
        return f"{self.folder}/predictions/{reported.partition}-{key[:16]}.safetensors"


@dataclass(frozen=True)
class Plan:
    """The runs, where they go, what the tables say of them, and the plugin files that they need."""

    runs: list[Run]
    allocation: Allocation
    record: Record
    plugins: list[Path]
    config: Config


def make_plan(experiment: Experiment, allocation: Allocation, display: Display) -> Plan:
    """Load the corpora. Seeds vary slowest, so that an interrupted plan has results for every method."""
    if experiment.grid.tests and len(experiment.corpora) < 2:
        display.say("Warning: one corpus gives no cross-corpus test. Give --data for each of two or more.")
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    methods, first = experiment.methods, experiment.config.first_seed
    identities = {label: Identity.of(choice) for label, choice in methods.items()}
    reducible = {label: choice.build().reducible for label, choice in methods.items()}
    stage, runs, sections = STAGES[experiment.task](experiment, display), [], []
    for condition in experiment.grid.conditions:
        config = condition.config
        precision = allocation.precision if config.precision == "auto" else config.precision
        precisions = {label: precision if reducible[label] else "float32" for label in methods}
        for staged in stage(condition, precisions):
            sections += staged.sections
            for seed in range(first, first + config.seeds):
                corpus = staged.corpus(seed)
                for label, choice in methods.items():
                    setup = replace(staged.setup, seed=seed, precision=precisions[label])
                    key = digest(FORMAT, identities[label].key, corpus.key, vars(setup))
                    run = Run(label, choice, identities[label], corpus, setup, key)
                    runs.append(run.on(allocation.devices[0]))
    for note in dict.fromkeys(note for each in sections for note in each.notes):
        display.say(f"  {note}")
    record = describe(experiment, identities, {run.label: run.setup.precision for run in runs}, sections)
    runs.sort(key=lambda run: run.setup.seed)
    return Plan(runs, allocation, record, experiment.plugins, experiment.config)


def missing_features(runs: Sequence[Run]) -> Iterator[tuple[Run, Feature, list[Speech]]]:
    """Each feature that the cache lacks for some recordings, with a run that needs it."""
    seen = set()
    for run in {run.kind: run for run in runs}.values():
        feature, corpus = run.method().feature, run.corpus
        if feature is None:
            continue
        parts = {key: own for key, own in corpus.heard().items() if (feature.key, key) not in seen}
        seen |= {(feature.key, key) for key in parts}
        speeches = dict.fromkeys(speech for own in parts.values() for speech in own)
        if missing := [speech for speech in speeches if not feature.is_ready(speech)]:
            yield run, feature, missing
