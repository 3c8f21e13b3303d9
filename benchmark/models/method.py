"""The contract between the harness and a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..base import randomness
from ..base.errors import Declined, UserError
from ..base.overrides import overridden_after
from ..base.settings import Configurable
from ..data.audio import FRAME_RATE, Speech
from ..data.labels import Labels
from ..data.partition import Example
from ..data.splits import make_splits
from ..features.feature import Feature
from .prediction import Prediction, checked
from .stopping import EarlyStopping, Restorable, Validation

#: A batch of recordings is closed once it has this many rows to predict.
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Setup:
    """What a method knows of its run. `scale` is the lowest and highest rating of all targets.

    `spread_floor` is one number or, if the targets' scales differ, an array with one for each target. With
    the `precision` "bfloat16", a method may use that type for large products in training.
    """

    targets: tuple[str, ...]
    per_clip: bool
    scale: tuple[float, float] = (-1.0, 1.0)
    spread_floor: Any = 0.01
    seed: int = 0
    device: str = "cpu"
    precision: str = "float32"
    #: The lowest and highest rating of each target, if they differ.
    target_scales: tuple[tuple[float, float], ...] = ()
    #: The length of the median filter, for a method that `calibrates`.
    median_frames: int = 1
    #: Rows per second, for ratings over time.
    frame_rate: float = FRAME_RATE
    #: The number of features that the corpus supplies for a frame, or 0.
    supplied_width: int = 0

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest rating, each with an entry for every target."""
        low, high = np.array(self.target_scales or [self.scale] * len(self.targets), float).T
        return low, high

    def seed_for(self, speech: Speech) -> int:
        """The seed from which a recording is predicted."""
        return randomness.derived(self.seed, speech.key)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"spread_floor": np.asarray(self.spread_floor).tolist()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Setup:
        floor = content["spread_floor"]
        floor = np.array(floor) if isinstance(floor, list) else floor
        return replace(cls(**content), targets=tuple(content["targets"]), spread_floor=floor)


class Checkpoint:
    """Where a training loop keeps its state, so that an interrupted run goes on. This one keeps nothing.

    The harness keeps the global generators and the curves along with it.
    """

    def load(self) -> dict[str, np.ndarray] | None:
        """The state that was saved last, if any. Call it just before the loop."""
        return None

    def due(self) -> bool:
        """Whether it is time to save. It is cheap enough to ask at every step."""
        return False

    def save(self, state: dict[str, np.ndarray]) -> None:
        """Keep all that the loop needs to go on from here."""


@dataclass(frozen=True)
class TrainingSet:
    """The training partition, and nothing else.

    A method with epochs calls `end_epoch(epoch, epochs, loss=...)` after each, for the progress bar and the
    curves. The harness may then call `predict` on held-out audio; the method learns nothing from that.
    `checkpoint()` gives each training loop its own `Checkpoint`. A set that is made from this one keeps none,
    since whatever made it may hold state that a resumed run would lack.
    """

    examples: list[Example]
    end_epoch: Callable[..., None] = lambda epoch, epochs, **values: None
    checkpoint: Callable[[], Checkpoint] = field(default=Checkpoint, init=False)
    #: `note(gamma=...)` adds a row to the run's selection.csv.
    note: Callable[..., None] = lambda **values: None
    #: Set by the harness, if the config has a `patience`.
    validation: Validation | None = None

    def early_stopping(self, method: Method, weights: Restorable | None = None) -> EarlyStopping:
        """For one training loop. The best epoch is kept by the `state` of `weights`, or else of `method`."""
        return EarlyStopping(method, weights or method, self.validation, self.end_epoch)

    def with_examples(self, examples: list[Example]) -> TrainingSet:
        """A set for an inner fit, which stops early as this one does, and has no curves or checkpoints."""
        validation = self.validation and replace(self.validation, resumed=lambda: False)
        return TrainingSet(examples, note=self.note, validation=validation)

    @cached_property
    def labels(self) -> Labels:
        """All examples' rows, in order."""
        return Labels.join([example.labels for example in self.examples])

    def split(self, fold: int = 0, folds: int = 5) -> tuple[TrainingSet, TrainingSet]:
        """The other speakers, and those of one of `folds` folds, for choices that need unseen ones."""
        groups = [example.group for example in self.examples]
        rated = [bool(example.labels.count.any()) for example in self.examples]
        if len({group for group, counts in zip(groups, rated, strict=True) if counts}) < 2:
            raise Declined("it needs two training speakers, to hold one out")
        splits = make_splits(groups, folds, scored=rated, alternate=True)
        split = splits[fold % len(splits)]
        rest, held = ([self.examples[at] for at in side] for side in (split.train, split.test))
        return self.with_examples(rest), self.with_examples(held)


class Learner(Configurable, ABC):
    """What the methods of all tasks share. Annotated class attributes are the hyperparameters."""

    name: ClassVar[str]
    task: ClassVar[str]
    #: A baseline is shown and can be compared, but stays out of the marks.
    baseline: ClassVar[bool] = False
    #: Whether it heeds `setup.precision`. Otherwise that is always "float32", and changing it reruns nothing.
    reducible: ClassVar[bool] = False
    #: Whether it heeds `setup.device`. Otherwise that is always "cpu", and its runs take no place on a card.
    uses_gpu: ClassVar[bool] = True
    #: Whether it calls `as_scored`. Otherwise another median filter needs no new training.
    calibrates: ClassVar[bool] = False
    #: The input feature. The harness extracts it ahead of training, on all cores.
    feature: Feature | None = None
    #: Set by the harness before `fit` or `restore`.
    setup: Setup

    def use(self, setup: Setup) -> None:
        """Take a run's setup."""
        self.setup = setup
        if self.feature:
            self.feature.adapt(setup.per_clip, setup.device, setup.frame_rate, setup.supplied_width)

    def validate(self) -> None:
        """Raise `UserError` if the method cannot run as it is set up. Called before anything is trained."""
        if not isinstance(self.feature, Feature | None):
            raise UserError("its `feature` must be an instance, such as `Egemaps()`, with the brackets")
        if self.feature:
            self.feature.validate()

    def ignored(self, per_clip: bool) -> set[str]:
        """The settings and parts that have no effect, given the others and the kind of ratings."""
        return set()

    def budget(self) -> dict[str, int]:
        """How much it trains, as counts by their unit. Tables say if one is below its default."""
        epochs = self.settings().get("epochs")
        return {"epoch": epochs} if isinstance(epochs, int) else {}

    def state(self) -> dict[str, np.ndarray] | None:
        """The weights to store: by default, the attributes that `fit` set.

        If one of them is not a numeric array, no weights are stored, and new audio means a new `fit`.
        """
        given = {*self.settings(), "setup"}
        fitted: dict[str, Any] = {
            name: value
            for name, value in vars(self).items()
            if name not in given and not isinstance(value, Configurable)
        }
        numeric = all(isinstance(v, np.ndarray) and v.dtype.kind in "biuf" for v in fitted.values())
        return fitted if fitted and numeric else None

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Become the fitted method that returned `state`."""
        vars(self).update(state)

    @abstractmethod
    def as_method(self) -> Method:
        """The object that the harness fits and predicts with, once `use` has been called."""


class Method(Learner):
    """A method of the dimensional task. Subclass this, give it a `name`, and write `fit` and `predict`.

    Python's, NumPy's and torch's global generators are seeded before `fit`, and again for each recording
    that is predicted.
    """

    task = "dimensional"
    #: A corpus is declined if some target has no training row with this many raters.
    min_raters: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        """An inherited `predict_batch` would bypass a subclass's own `predict`."""
        super().__init_subclass__()
        if overridden_after(cls, "predict", "predict_batch"):
            cls.predict_batch = Method.predict_batch  # type: ignore[method-assign]

    @abstractmethod
    def fit(self, train: TrainingSet) -> None:
        """Learn from the training partition. Raise `Declined` for a corpus that the method cannot use."""

    @abstractmethod
    def predict(self, speech: Speech) -> Prediction:
        """Predict `self.rows(speech)` rows for one recording."""

    @classmethod
    def with_plain_head(cls) -> type[Method]:
        """For `lubench check`: a method that shares this one's first layers, and learns as fast as can be."""
        return cls

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        """The rows of several recordings, one after another. By default, `predict` from each one's own seed.

        Override it to be faster. A recording's values must not depend on the others.
        """
        parts, targets = [], len(self.setup.targets)
        with randomness.borrowed(self.setup.device):
            for speech in speeches:
                randomness.seed(self.setup.seed_for(speech), self.setup.device)
                found = checked(self.predict(speech), (self.rows(speech), targets))
                # A copy, in case the method reuses its arrays.
                parts.append(found.map(np.array))
        return Prediction.join(parts)

    def predict_all(self, examples: Sequence[Example]) -> Iterable[Prediction]:
        """The rows of any number of recordings, whose `labels` are None, in consecutive parts."""
        return map(self.predict_batch, self.in_batches([example.speech for example in examples]))

    def in_batches(self, speeches: Sequence[Speech]) -> Iterator[Sequence[Speech]]:
        """Consecutive recordings, as many at a time as suit `predict_batch`."""
        start = rows = 0
        for stop, speech in enumerate(speeches, start=1):
            rows += self.rows(speech)
            if rows >= _BATCH_ROWS or stop == len(speeches):
                yield speeches[start:stop]
                start, rows = stop, 0

    def as_method(self) -> Method:
        return self

    def epoch_repeats(self, speeches: Sequence[Speech]) -> int:
        """How often an epoch passes through these training recordings, for the estimate of a dry run."""
        return 1

    def rows(self, speech: Speech) -> int:
        """One row per frame, or one in all where clips are rated."""
        return 1 if self.setup.per_clip else speech.frames

    def as_scored(self, prediction: Prediction, speeches: Sequence[Speech] = ()) -> Prediction:
        """A prediction after the median filter, to calibrate on. Set `calibrates = True`.

        It is of one recording, or else of the `speeches`.
        """
        if not self.calibrates:
            raise TypeError(f"{type(self).__name__} needs `calibrates = True` to use `as_scored`")
        return prediction.median_filtered(self.setup.median_frames, list(map(self.rows, speeches)))

    def inputs(self, speech: Speech, start: int = 0, stop: int | None = None) -> np.ndarray:
        """`self.feature` as [rows, width], for some frames or all. Where clips are rated, their mean."""
        if self.feature is None:
            raise TypeError(f"{type(self).__name__} needs a class attribute such as `feature = Egemaps()`")
        if self.setup.per_clip:
            return self.feature(speech).mean(axis=0, keepdims=True)
        return self.feature(speech, start, stop)

    def table(self, train: TrainingSet) -> tuple[np.ndarray, Labels]:
        """Inputs and labels of the training rows that have `min_raters` raters for every target."""
        rated = (train.labels.count >= self.min_raters).all(axis=1)
        if not rated.any():
            raise Declined(f"it needs training rows with {self.min_raters} raters for every target at once")
        inputs = np.concatenate([self.inputs(example.speech) for example in train.examples])
        return inputs[rated], train.labels[rated]
