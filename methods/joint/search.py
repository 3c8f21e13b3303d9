"""Choosing a linear classifier's settings by cross-validation over the training speakers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from lubench import Classifier, Utterances
from lubench.kit import Bounds, Count, Positive
from lubench.metrics import f_scores

Candidate = dict[str, Any]
Grid = Annotated[tuple[Positive, ...], Bounds(min_length=1)]


def one_of(grid: Sequence[Any]) -> list[tuple[Any]]:
    """As a search space: each value as a grid of its own, so that only the harness chooses among them."""
    return [(value,) for value in grid]


class LinearSearch(Classifier):
    """For each emotion, the candidate with the best F-score, pooled over the inner folds, is fitted again.

    Of equal candidates the first wins.
    """

    uses_gpu = False
    gammas: Grid = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3, 1e4, 1e5)
    passes: Count = 1000
    search_space = {"gammas": one_of(gammas)}
    #: Whether the label types share one fit and one choice.
    joint: ClassVar[bool]

    @abstractmethod
    def candidates(self) -> list[Candidate]:
        """In the order in which `path` solves them best."""

    @abstractmethod
    def path(
        self, x: np.ndarray, y: np.ndarray, candidates: Sequence[Candidate], final: bool
    ) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        """Each candidate's weights [width, tasks] for `y` [rows, tasks], and how well they converged."""

    def fit_representations(self, train: Utterances) -> list[Candidate]:
        """Learn the representations of the input that compete, and return the settings that name each."""
        return [{}]

    def representations(self, x: np.ndarray) -> list[np.ndarray]:
        """Each representation of `x`, as [rows, its width]."""
        return [x]

    def budget(self) -> dict[str, int]:
        unit = "candidate" + " for each top size" * ("top_sizes" in self.settings())
        return {unit: len(self.candidates()), "iteration": self.passes} | super().budget()

    def fit(self, train: Utterances) -> None:
        names, candidates = self.fit_representations(train), self.candidates()
        inputs, types = self._inputs(train.x), range(len(train.label_types))
        blocks = [np.zeros((x.shape[1], *train.y.shape[1:])) for x in inputs]
        for emotion, name in enumerate(train.emotions):
            for tasks in [list(types)] if self.joint else [[task] for task in types]:
                y = train.y[:, tasks, emotion]
                scores = np.full((1, 1), np.nan)
                if len(inputs) * len(candidates) > 1:
                    scores = np.array([self._scores(x, y, train.folds, candidates) for x in inputs])
                best, chosen = np.unravel_index(scores.T.argmax(), scores.T.shape)
                ((weights, convergence),) = self.path(inputs[chosen], y, [candidates[best]], final=True)
                blocks[chosen][:, tasks, emotion] = weights
                train.note(
                    emotion=name,
                    label_types=" + ".join(train.label_types[task] for task in tasks),
                    **names[chosen] | candidates[best],
                    inner_f1=float(scores[chosen, best]),
                    **convergence,
                )
        # [inputs of all representations, label types, emotions], with zeros for those that are not chosen.
        self.weights = np.concatenate(blocks)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(np.hstack(self._inputs(x)), self.weights, axes=1)

    def _inputs(self, x: np.ndarray) -> list[np.ndarray]:
        """The intercept is a constant feature, as in liblinear."""
        return [np.hstack([each, np.ones((len(x), 1))]) for each in self.representations(x)]

    def _scores(
        self, x: np.ndarray, y: np.ndarray, folds: np.ndarray, candidates: list[Candidate]
    ) -> np.ndarray:
        present = np.empty((len(x), len(candidates), y.shape[1]), bool)
        for fold in np.unique(folds):
            held = folds == fold
            weights = np.hstack([each for each, _ in self.path(x[~held], y[~held], candidates, final=False)])
            present[held] = (x[held] @ weights > 0).reshape(-1, *present.shape[1:])
        return np.nan_to_num(f_scores(y[:, None], present)).mean(axis=1)


def costs(y: np.ndarray) -> np.ndarray:
    """For each label in boolean [rows, tasks], the reciprocal of its class's share."""
    return 1 / np.where(y, y.mean(0), 1 - y.mean(0))
