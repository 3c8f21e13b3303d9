"""The plan: one run for every seed, condition, corpus and method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..base.files import digest, slug
from ..base.progress import Display
from ..data.audio import Speech
from ..features.feature import Feature
from ..models.component import ComponentSpec
from ..models.method import Learner, Setup
from ..storage.plan_record import Axes, PlanRecord
from ..storage.store import FORMAT, Store
from ..tasks.dimensional.protocol import EvalSet
from ..tasks.task import Task, find_task
from .allocation import Allocation
from .config import Config
from .description import describe
from .experiment import Experiment
from .grid import distinct, refuse_if_idle
from .identity import Identity
from .staging import STAGES, RunCorpus


@dataclass(frozen=True)
class Run:
    """One method, its settings, a training corpus and a seed.

    `key` hashes all that decides the trained model and its curves. `label` is the method's name in tables.
    """

    label: str
    choice: ComponentSpec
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
    def inputs(self) -> str:
        """The file that lists those that the method read by itself, if there are any."""
        return f"{self.folder}/inputs.json"

    def is_current(self, store: Store) -> bool:
        """Whether the files that the stored run's method read are unchanged."""
        if not store.has(self.inputs):
            return not (store.root / self.inputs).exists()
        return self.identity.inputs.are_current(store.read_json(self.inputs)["files"])

    @property
    def failure(self) -> str:
        """The file that says why the run failed."""
        return f"{self.folder}/failure.json"

    def predictions(self, reported: EvalSet) -> str:
        """The file for a partition's predictions. Its name changes with the audio, not with the labels."""
        key = digest(reported.data.audio_key, reported.readout.key, reported.raters)
        return f"{self.folder}/predictions/{reported.partition}-{key[:16]}.safetensors"


@dataclass(frozen=True)
class Plan:
    """The runs, where they go, what the tables say of them, and the plugin files that they need."""

    runs: list[Run]
    allocation: Allocation
    record: PlanRecord
    plugins: list[Path]
    config: Config
    task: Task


def make_plan(experiment: Experiment, allocation: Allocation, display: Display) -> Plan:
    """Load the corpora. Seeds vary slowest, so that an interrupted plan has results for every method."""
    if experiment.grid.tests and len(experiment.corpora) < 2:
        display.say("Warning: one corpus gives no cross-corpus test. Give --data for each of two or more.")
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    stage, first = STAGES[experiment.task](experiment, display), experiment.config.first_seed
    corpora = [(condition, each) for condition in experiment.grid.conditions for each in stage(condition)]
    grid, equals = distinct(experiment.grid, {staged.setup.per_clip for _, staged in corpora})
    experiment = replace(experiment, grid=grid)
    methods, runs, sections = experiment.methods, [], []
    identities = Identity.of_all(methods)
    reducible = [label for label, choice in methods.items() if choice.build().reducible]
    for condition, staged in corpora:
        config = condition.config
        precision = allocation.precision if config.precision == "auto" else config.precision
        notes = [*experiment.notes, *equals]
        if reducible and precision != "float32":
            notes.append(f"Trained with their largest matrix products in bfloat16: {', '.join(reducible)}.")
        sections += [replace(each, notes=each.notes + notes) for each in staged.sections]
        for seed in range(first, first + config.seeds):
            corpus = staged.corpus(seed)
            for label, choice in methods.items():
                setup = replace(
                    staged.setup,
                    seed=seed,
                    precision=precision if label in reducible else "float32",
                    # For most methods another filter needs no new training.
                    median_frames=staged.setup.median_frames if choice.cls.calibrates else 1,
                )
                identity = identities[label]
                key = digest(FORMAT, identity.key, identity.feature, corpus.key, setup.as_json())
                runs.append(Run(label, choice, identity, corpus, setup, key).on(allocation.devices[0]))
    for axis in grid.axes:
        if axis.kind != "method":
            refuse_if_idle(axis, map(_cell, runs))

    for note in dict.fromkeys(note for each in sections for note in each.notes):
        display.say(f"  {note}")
    record = describe(experiment, identities, {run.label: run.setup.precision for run in runs}, sections)
    runs.sort(key=lambda run: run.setup.seed)
    return Plan(runs, allocation, record, experiment.plugins, experiment.config, find_task(experiment.task))


def _cell(run: Run) -> tuple[object, Axes, object]:
    """The run's place in the grid, and all that decides its scores."""
    scored = tuple((each.readout.key, each.data.key) for each in run.corpus.reported)
    return (run.label, run.corpus.name, run.setup.seed), run.corpus.condition, (run.key, scored)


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
