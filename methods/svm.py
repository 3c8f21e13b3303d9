import warnings
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from lubench.kit import Bounds

from .joint.search import Candidate, LinearSearch, costs, one_of


class Svm(LinearSearch):
    """Categorical: a linear SVM for each emotion and label type, with class costs."""

    name = "svm"
    joint = False
    penalties: Annotated[tuple[Literal["l2", "l1"], ...], Bounds(min_length=1)] = ("l2", "l1")
    search_space = {"penalties": one_of(penalties)}

    def candidates(self) -> list[Candidate]:
        gammas = sorted(set(self.gammas), reverse=True)
        return [{"gamma": gamma, "penalty": p} for gamma in gammas for p in dict.fromkeys(self.penalties)]

    def path(
        self, x: np.ndarray, y: np.ndarray, candidates: Sequence[Candidate], final: bool
    ) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        for each in candidates:
            if y.all() or not y.any():
                yield np.eye(x.shape[1], 1, 1 - x.shape[1]) * (1 if y.all() else -1), {"converged": True}
                continue
            l2, passes = each["penalty"] == "l2", self.passes * (10 if final else 1)
            # liblinear has the L1 penalty only with the squared hinge.
            svm = LinearSVC(each["penalty"], "hinge" if l2 else "squared_hinge", dual=l2, fit_intercept=False)
            svm.set_params(C=1 / (2 * each["gamma"]), tol=1e-2, max_iter=passes, random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                svm.fit(x, y[:, 0], costs(y)[:, 0])
            yield svm.coef_.T, {"converged": bool(svm.n_iter_ < passes)}
