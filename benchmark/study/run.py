"""A run, and the runs that together give one seed's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..base.files import digest, slug
from ..data.partition import Partition
from ..models.component import ComponentSpec
from ..models.method import Learner, Method, Setup
from ..storage.plan_record import Section
from ..storage.store import FORMAT, Store
from ..tasks.task import EvalSet, RunData
from .identity import Identity
from .selection import Selection


@dataclass(frozen=True)
class Run:
    """One method, its settings, a split of a corpus and a seed.

    `key` hashes all that decides the trained model and its curves. `label` is the method's name in tables,
    and `corpus` that of the corpus with its condition.
    """

    label: str
    choice: ComponentSpec
    identity: Identity
    corpus: str
    data: RunData
    setup: Setup
    #: As in "fold 2" or "all folds", under cross-validation.
    fold: str = ""
    #: How its validation speakers judge it, if it has any.
    selection: Selection | None = None
    #: The number of a tuning trial, from 1. A trial stores its validation scores, and no model.
    trial: int = 0
    key: str = ""

    def __str__(self) -> str:
        which = f"trial {self.trial}" if self.trial else f"seed {self.setup.seed}"
        return f"{self.label} on {self.corpus}, {which}" + (self.fold and f", {self.fold}")

    def keyed(self) -> Run:
        """The run with its `key`, which is the same on any device."""
        causes = [FORMAT, self.identity.key, self.identity.feature, self.data.key]
        causes.append(replace(self.setup, device="cpu").as_json())
        if self.selection and self.data.validation:
            causes += [self.selection.key, self.data.validation.key, self.data.validation.data.key]
        return replace(self, key=digest(*causes))

    def with_settings(self, settings: Mapping[str, Any]) -> Run:
        """The same run with other values of some settings."""
        choice = replace(self.choice, given=self.choice.given | dict(settings))
        identity = Identity.of_all({self.label: choice})[self.label]
        return replace(self, choice=choice, identity=identity).keyed()

    @staticmethod
    def joint(runs: Sequence[Run]) -> Run:
        """Runs with one key share a model and a folder. This is the first, with all of their partitions."""
        evaluated = {run.predictions(each): each for run in runs for each in run.data.evaluated}
        return replace(runs[0], data=replace(runs[0].data, evaluated=list(evaluated.values())))

    def method(self) -> Method:
        """A new, unfitted method."""
        method: Learner = self.choice.build()
        method.use(self.setup)
        if method.feature:
            # As planned, whichever process this is and whatever has been edited since.
            vars(method.feature)["key"] = self.identity.feature
        return method.as_method()

    def on(self, device: str, precision: str | None = None) -> Run:
        """The same run on another device. A method that uses no GPU stays on the CPU."""
        device = device if self.choice.cls.uses_gpu else "cpu"
        return replace(
            self, setup=replace(self.setup, device=device, precision=precision or self.setup.precision)
        )

    @property
    def kind(self) -> tuple[str, str]:
        """Runs of one kind differ only in their seed, their fold and their tuned settings."""
        return self.label, self.corpus

    @property
    def search(self) -> object:
        """Runs that differ only in their seed share a search, and so their tuned settings."""
        return self.label, self.corpus, self.fold

    @property
    def folder(self) -> str:
        """Where the run is stored, within the output folder."""
        fold = self.fold and f"-{self.fold.replace(' ', '-')}"
        which = "trial" if self.trial else f"seed{self.setup.seed}"
        return f"runs/{slug(self.choice.cls.name)}/{which}{fold}-{self.key[:16]}"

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
        key = digest(reported.data.audio_key, reported.key)
        return f"{self.folder}/predictions/{reported.partition}-{key[:16]}.safetensors"


@dataclass(frozen=True)
class SeedRuns:
    """What one method and seed need for their rows of the tables: one run, or one for each fold.

    `refit` is trained on all folds, and is not scored.
    """

    runs: list[Run]
    sections: list[tuple[Section, Partition]]
    refit: Run | None = None

    def __str__(self) -> str:
        return str(replace(self.runs[0], fold=""))

    @property
    def all_runs(self) -> list[Run]:
        return [*self.runs, self.refit] if self.refit else self.runs
