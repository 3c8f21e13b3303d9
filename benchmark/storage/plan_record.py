"""plan.json: which stored runs make up the folder's tables, and what the tables must say about them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import PurePath
from typing import Any

from ..base.errors import UserError
from ..data.corpus import Caution
from .migrations.plan import upgraded_plan
from .store import Store

#: The columns of the score files, which no axis may be called.
FIELDS = (
    "train_corpus",
    "test_corpus",
    "partition",
    "method",
    "seed",
    "speaker",
    "target",
    "metric",
    "value",
)
#: The further columns of the files that have one for each condition.
STATISTICS = {
    *("method_a", "method_b", "test", "alternative", "n", "statistic", "p", "p_adjusted", "difference"),
    *("ci_low", "ci_high", "effect_size", "unit", "mean", "deviation", "mark", "ties_with_best"),
    *("matched", "unmatched", "n_matched", "n_unmatched", "loss", "loss_percent"),
}
#: Every pair of a table's methods is tested, so the work grows with the square of their number.
MOST_METHODS = 200
#: The fold of the model that trains on all of them, and is not scored.
ALL_FOLDS = "all folds"

Value = int | float | str
#: A value for each of some axes of a grid.
Axes = dict[str, Value]


def spelled(axes: Axes) -> str:
    """The values as in `raters=4, label_delay=2`."""
    return ", ".join(f"{name}={value}" for name, value in axes.items())


class Flag(StrEnum):
    """A fact about a section, or one of its targets, that the report acts on. The values are stored."""

    SYNTHETIC = "synthetic"
    DERIVED = "derived"
    INCOMPLETE = "incomplete"
    RENDERED = "rendered"
    SHARED_SPEAKERS = "shared-speakers"
    THINNED_TRUTH = "thinned-truth"
    TOO_FEW_RATERS = "too-few-raters"
    UNRELIABLE_SPREAD = "unreliable-spread"
    UNCHECKED_SPREAD = "unchecked-spread"
    THREE_RATERS = "three-raters"


def flags_of(cautions: Iterable[Caution]) -> list[Flag]:
    """The flags for a corpus's cautions."""
    return [Flag[caution.name] for caution in dict.fromkeys(cautions)]


@dataclass(frozen=True)
class Place:
    """Where a model was trained and is scored, and under which condition of the grid."""

    train_corpus: str
    test_corpus: str
    partition: str
    condition: Axes = field(default_factory=dict, kw_only=True)

    @property
    def place(self) -> tuple[str, str, str, frozenset[tuple[str, Value]]]:
        """Equal for a section and its entries."""
        return self.train_corpus, self.test_corpus, self.partition, frozenset(self.condition.items())

    @property
    def matched(self) -> bool:
        """Whether the model is scored on the corpus that it was trained on."""
        return self.train_corpus == self.test_corpus

    @property
    def corpora(self) -> str:
        """The corpus, or the training and the test corpus."""
        return self.test_corpus if self.matched else f"{self.train_corpus} → {self.test_corpus}"

    @property
    def title(self) -> str:
        """The place in words."""
        return ", ".join(filter(None, [self.corpora, f"{self.partition} partition", spelled(self.condition)]))


@dataclass(frozen=True)
class Entry(Place):
    """One run on one reported partition. `run`, `predictions` and `labels` are paths in the folder.

    `source` names the file that the predictions were imported from.
    """

    method: str
    seed: int
    status: str
    reason: str
    run: str
    predictions: str
    labels: str
    source: str = ""
    task: str = "dimensional"
    #: After cross-validation, `run` holds the pooled predictions, and these hold each fold's model.
    folds: list[str] = field(default_factory=list)
    #: The model that was trained on all folds, if one was.
    refit: str = ""

    @property
    def folders(self) -> list[str]:
        """All the run folders behind it."""
        return list(dict.fromkeys(filter(None, [self.run, *self.folds, self.refit])))


@dataclass(frozen=True)
class Section(Place):
    """One reported partition. `best` holds the best possible scores by target and metric, if known.

    `protocol` hashes all that is done alike for every method. `signature` sums up the audio and the training
    ratings in numbers, since their hashes differ between machines that round differently.
    """

    targets: list[str]
    notes: list[str]
    best: dict[str, dict[str, float]]
    adapter: str = ""
    protocol: str = ""
    signature: list[float] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    #: Those who are reported.
    speakers: list[str] = field(default_factory=list)
    target_flags: dict[str, list[Flag]] = field(default_factory=dict)
    #: How a run's epoch is chosen, unless that is the task's usual rule.
    selection: str = ""
    #: The reported speakers who belong together, such as those of one session. Any other is alone.
    groups: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class MethodInfo:
    """A row of the tables: the class `name`, under the label `base` in the config, with the values `axes`.

    `identity` hashes its settings and code. An `imported` method was trained by another toolkit.
    """

    name: str
    base: str
    axes: Axes = field(default_factory=dict)
    identity: str = ""
    precision: str = ""
    budget: str = ""
    imported: bool = False
    #: Whether it trains for less than by default.
    reduced: bool = False
    #: The tuning trials for each split, and the values that each searched setting could take.
    trials: int = 0
    search_space: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """A tuning trial, whose `value` is `metric` on the validation speakers. One that diverged has none.

    `epochs` is None for a method that reports none.
    """

    train_corpus: str
    condition: Axes
    method: str
    fold: str
    trial: int
    settings: dict[str, Any]
    metric: str
    value: float | None
    chosen: bool
    epochs: int | None
    seconds: float
    run: str

    def __str__(self) -> str:
        parts = (
            f"{self.method} on {self.train_corpus}",
            spelled(self.condition),
            f"trial {self.trial}",
            self.fold,
        )
        return ", ".join(filter(None, parts))

    @property
    def search(self) -> tuple[object, ...]:
        """Equal for the trials among which one is chosen."""
        return self.train_corpus, frozenset(self.condition.items()), self.method, self.fold


@dataclass(frozen=True)
class PlanRecord:
    """A plan as it was carried out. `methods` holds each one's settings that differ from its defaults."""

    name: str
    description: str
    seeds: int
    methods: dict[str, dict[str, object]]
    baselines: list[str]
    sections: list[Section]
    entries: list[Entry]
    axes: list[str]
    about: dict[str, MethodInfo]
    #: Whether the config says that its size or budget is reduced.
    reduced: bool = False
    #: The metrics of plugins, each with "greater", "less" or the value to be nearest to.
    metrics: dict[str, str | float] = field(default_factory=dict)
    #: What the tests are over: "both", "seeds", "speakers" or "auto".
    over: str = "auto"
    trials: list[Trial] = field(default_factory=list)

    @property
    def task(self) -> str:
        return self.entries[0].task

    def write(self, store: Store) -> None:
        store.write_json("plan.json", asdict(self))

    @classmethod
    def read(cls, store: Store) -> PlanRecord:
        if not store.has("plan.json"):
            raise UserError(
                f"{store.root}: no plan.json. Give the output folder of a `lubench run` that has ended."
            )
        try:
            return cls._from(store, upgraded_plan(store.read_json("plan.json")))
        except (TypeError, KeyError, AttributeError) as error:
            raise UserError(
                f"{store.root / 'plan.json'}: is not a plan that this lubench can read ({error})"
            ) from error

    @classmethod
    def _from(cls, store: Store, content: dict[str, Any]) -> PlanRecord:
        del content["format"]
        content["sections"] = [Section(**section) for section in content["sections"]]
        content["entries"] = [Entry(**entry) for entry in content["entries"]]
        for entry in content["entries"]:
            for path in map(PurePath, (*entry.folders, entry.run, entry.predictions, entry.labels)):
                if path.anchor or ".." in path.parts or len(path.parts) < 2:
                    raise UserError(f"{store.root / 'plan.json'}: {path} is no place for a result")
        content["about"] = {label: MethodInfo(**about) for label, about in content["about"].items()}
        content["trials"] = [Trial(**trial) for trial in content.get("trials", [])]
        return cls(**content)
