from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import Annotated, Any, Literal

import numpy as np

from lubench.kit import Bounds, Positive

from .joint.search import Candidate, Grid, LinearSearch, costs, one_of


class Mtfl(LinearSearch):
    """Categorical: multi-task feature learning, which fits both label types of an emotion at once."""

    name = "mtfl"
    joint = True
    epsilons: Grid = (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
    #: Whether U is learned, or is the identity, which selects features.
    bases: Annotated[tuple[Literal["learned", "identity"], ...], Bounds(min_length=1)] = (
        "learned",
        "identity",
    )
    tolerance: Positive = 1e-3
    search_space = {"epsilons": one_of(epsilons), "bases": one_of(bases)}

    def candidates(self) -> list[Candidate]:
        grids = (sorted(set(grid), reverse=True) for grid in (self.epsilons, self.gammas))
        cells = product(dict.fromkeys(self.bases), *grids)
        return [{"basis": basis, "epsilon": epsilon, "gamma": gamma} for basis, epsilon, gamma in cells]

    def path(
        self, x: np.ndarray, y: np.ndarray, candidates: Sequence[Candidate], final: bool
    ) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        from .joint.solver import Solver

        x, passes = np.ascontiguousarray(x, np.float32), self.passes * (10 if final else 1)
        for (basis, epsilon), cells in groupby(candidates, lambda each: (each["basis"], each["epsilon"])):
            solver = Solver(x, np.where(y, 1, -1), costs(y), learn=basis == "learned")
            for each in cells:
                weights = solver.solve(float(each["gamma"]), float(epsilon), self.tolerance, passes)
                yield weights, {"converged": solver.gap < self.tolerance}
