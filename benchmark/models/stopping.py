"""Early stopping on validation speakers. A method learns their scores, and never sees their labels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

#: A watched score counts as improved once it has gained this much.
LEAST_GAIN = 0.01
#: A training loss counts as falling if its `late_gain` is this share of its range.
_LEAST_FALL = 0.01


class Restorable(Protocol):
    def state(self) -> dict[str, np.ndarray] | None: ...

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


@dataclass(frozen=True)
class Validation:
    """What early stopping needs of the validation speakers."""

    patience: int
    #: Scores a method. It returns losses, of which the first chooses the epoch and a gain in any restarts
    #: the patience, and the scores by their names in the curves.
    judge: Callable[..., tuple[list[float], dict[str, float]]]
    #: Takes the number of epochs that a loop ran, its best epoch, and whether the patience ran out.
    finished: Callable[[int, int, bool], None]
    #: Whether the fit goes on from a checkpoint.
    resumed: Callable[[], bool] = lambda: False


class EarlyStopping:
    """Follows one training loop. If the config has no `patience`, it never stops one, and changes nothing.

    >>> stopping = train.early_stopping(self)  # doctest: +SKIP
    >>> for epoch in range(1, self.epochs + 1):  # doctest: +SKIP
    ...     stopping.end_epoch(epoch, self.epochs, loss=self.train_one_epoch())
    ...     if stopping.is_over:
    ...         break
    >>> stopping.restore_best()  # doctest: +SKIP
    """

    def __init__(
        self,
        method: object,
        weights: Restorable,
        validation: Validation | None,
        end_epoch: Callable[..., None],
    ) -> None:
        self._method, self._weights = method, weights
        self._validation, self._end_epoch = validation, end_epoch
        #: A row of losses for each epoch.
        self._history: list[list[float]] = []
        self._best: dict[str, np.ndarray] = {}

    def end_epoch(self, epoch: int, epochs: int, **values: float) -> None:
        """Call it in place of `train.end_epoch`. It keeps the weights if they are the best so far."""
        if self._validation:
            if epoch > 1 and not self._history and self._validation.resumed():
                raise RuntimeError(
                    "the loop went on from a checkpoint that lacks its best epoch. Save `stopping.state()` "
                    "in the checkpoint, and give that to `stopping.restore`"
                )
            losses, scores = self._validation.judge(self._method)
            # NaN, such as a correlation with a constant, would pass for the lowest loss.
            self._history.append([loss if math.isfinite(loss) else math.inf for loss in losses])
            values |= scores
            if self._best_epoch == len(self._history):
                state = self._weights.state()
                if state is None:
                    raise TypeError(
                        "early stopping needs a method whose `state` returns its weights. Keep only numeric "
                        "NumPy arrays on `self`, or override `state` and `restore`"
                    )
                self._best = {name: np.array(array) for name, array in state.items()}
        self._end_epoch(epoch, epochs, **values)

    @property
    def is_over(self) -> bool:
        """Whether no loss has improved for `patience` epochs."""
        if self._validation is None or not self._history:
            return False
        watched = np.array(self._history)[:, 1:].T
        last_gain = max([self._best_epoch, *map(_last_gain, watched)])
        return len(self._history) - last_gain >= self._validation.patience

    def restore_best(self) -> None:
        """Take the method back to its best epoch."""
        if self._validation and self._history:
            self._weights.restore(self._best)
            self._validation.finished(len(self._history), self._best_epoch, self.is_over)

    def state(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold of it."""
        best = {f"best.{name}": array for name, array in self._best.items()}
        return best | {"history": np.array(self._history)} if self._history else {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """The inverse of `state`."""
        self._history = state["history"].tolist() if state else []
        self._best = {name.removeprefix("best."): each for name, each in state.items() if name != "history"}

    @property
    def _best_epoch(self) -> int:
        return int(np.argmin([losses[0] for losses in self._history])) + 1


def _last_gain(losses: np.ndarray) -> int:
    """The last epoch that was `LEAST_GAIN` better than the one before it that was."""
    last = 0
    for index, loss in enumerate(losses):
        if loss < losses[last] - LEAST_GAIN:
            last = index
    return last + 1


def late_gain(curve: np.ndarray) -> float:
    """The mean of a curve's last quarter less that of the quarter before. One epoch shows no end of gains."""
    if len(curve) < 2:
        return math.inf
    quarter = max(len(curve) // 4, 1)
    return float(curve[-quarter:].mean() - curve[-2 * quarter : -quarter].mean())


def is_still_falling(losses: np.ndarray) -> bool:
    """Whether a training loss, with a value for each epoch, had not levelled off."""
    return late_gain(-losses) > _LEAST_FALL * float(np.ptp(losses))
