"""The contract of a task, and finding the tasks. Each is a package here, whose `task.py` defines `TASK`."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pandas as pd

from ..base.errors import UserError, unknown
from ..base.tables import Sheet
from ..data.adapter import Adapter
from ..data.audio import Speech
from ..data.corpus import Corpus
from ..data.partition import Example, Partition
from ..models.component import ComponentSpec
from ..models.method import Method, Setup
from ..models.prediction import Prediction
from ..reporting.document import Picture
from ..reporting.results import ReportedTask
from ..storage.plan_record import Section
from ..storage.store import Truth
from .loading import LoadedCorpus
from .splitting import CorpusSplits, Folds

#: Named functions that raise if a method breaks the contract, for each kind of generated data.
Checks = dict[str, dict[str, Callable[[], object]]]


@dataclass(frozen=True)
class EvalSet(ABC):
    """The recordings that one model predicts: those at `positions` in the partition that is reported."""

    partition: str
    data: Partition
    positions: np.ndarray
    #: The targets that are predicted.
    targets: tuple[str, ...]
    #: All that decides the predictions, given the model and the recordings.
    key: object

    @abstractmethod
    def predict(self, method: Method) -> Prediction:
        """The predictions for all rows, as they are scored."""


@dataclass(frozen=True)
class RunData(ABC):
    """What one run needs of the data, in any process. `evaluated` has an entry for each section."""

    #: A hash of all that decides the training.
    key: object
    setup: Setup
    train: Partition
    evaluated: list[EvalSet]
    #: For the run's record.
    about: dict[str, Any]
    #: What `lubench predict` needs, beside the model, to treat new audio as this corpus's.
    postprocessing: dict[str, Any]
    #: Recordings that are neither trained on nor reported, if the request is `validated`.
    validation: EvalSet | None

    @abstractmethod
    def examples(self, method: Method) -> list[Example]:
        """What the method is fitted on. Raises `Declined` if it cannot use them."""

    @abstractmethod
    def speeches(self) -> list[Speech]:
        """The recordings whose features the run needs."""

    @abstractmethod
    def trial_prediction(self, method: Method) -> Prediction:
        """A prediction for a few training recordings, by which a restored model is tested."""

    def validation_scores(self, method: Method) -> dict[str, float]:
        """For the curves after an epoch, in a run without `validation`. They decide nothing."""
        return {}

    def timing_sample(self) -> tuple[list[Example], float] | None:
        """Examples to time a fit on, and the frames that each epoch's curves predict. None if none tells."""
        return None


@dataclass(frozen=True)
class StagedCorpus:
    """A training corpus under one condition: its sections of the report, with their labels, and its runs.

    `splits` gives each split's data for a seed. After cross-validation, `everything` gives all recordings'.
    """

    name: str
    sections: list[tuple[Section, Partition]]
    splits: list[Callable[[int], RunData]]
    everything: Callable[[int], RunData] | None = None


@dataclass(frozen=True)
class Request:
    """One condition of a study. `options` are the task's own, and `tests` names corpora to score all on."""

    corpora: Mapping[str, LoadedCorpus]
    options: Any
    folds: Folds = "auto"
    report: Sequence[str] = ()
    tests: Sequence[str] = field(default_factory=list)
    #: Whether each split needs validation speakers, for tuning or early stopping.
    validated: bool = False


class Task(ReportedTask):
    """All that differs between tasks: config keys, labels, predictions, metrics, checks and tables."""

    #: A dataclass, whose fields are the task's config keys.
    options: type
    #: Those of the keys that name a file, relative to the config. A grid can vary the others.
    file_keys: tuple[str, ...] = ()
    #: What `lubench predict --set` takes for it, with the types.
    predict_settings: Mapping[str, type] = {}

    @property
    def option_types(self) -> dict[str, Any]:
        return get_type_hints(self.options, include_extras=True)

    @abstractmethod
    def stage(self, request: Request) -> Iterator[StagedCorpus]:
        """Label and split each corpus."""

    @abstractmethod
    def default_splits(
        self, source: LoadedCorpus, folds: Folds, report: Sequence[str]
    ) -> CorpusSplits | None:
        """How a corpus is split, for `lubench inspect`. None if it has no labels for this task."""

    def statistics(self, corpus: Corpus, adapter: Adapter) -> dict[str, Any]:
        """What `lubench inspect` says of a corpus's labels. All tasks' `warnings` are joined."""
        return {}

    @abstractmethod
    def checks(self, component: ComponentSpec) -> Checks:
        """What `lubench check` tries."""

    @abstractmethod
    def predict_files(
        self, method: Method, stored: dict[str, Any], speeches: Sequence[tuple[Path, Speech]], **settings: Any
    ) -> pd.DataFrame:
        """The table of `lubench predict`. `stored` is the run's `postprocessing`."""

    def plot(self, table: pd.DataFrame, method: Method, caption: str) -> Picture:
        """A picture of that table."""
        raise UserError(f"--plot: the {self.name} task has no plot")

    def read_predictions(
        self, sheet: Sheet, truth: Truth, at: dict[str, np.ndarray], title: str
    ) -> tuple[Prediction, tuple[str, ...], str]:
        """For `lubench score`: another toolkit's prediction, its targets, and the columns that gave it."""
        raise UserError(f"{title}: is of the {self.name} task. Give your scores to `lubench compare`.")


@cache
def all_tasks() -> dict[str, Task]:
    """By name."""
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.ispkg]
    return {name: import_module(f"{__package__}.{name}.task").TASK for name in names}


def find_task(name: str) -> Task:
    if name not in all_tasks():
        raise UserError(f"{unknown('task', name, all_tasks())} A newer lubench may have it.")
    return all_tasks()[name]
