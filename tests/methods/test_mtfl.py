import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import LinearSVC

from lubench.methods.joint.search import costs
from lubench.methods.joint.solver import Solver
from lubench.methods.svm import Svm
from plain_mtfl import alternate, objective


def problem(seed, rows, width):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.normal(size=(rows, width - 1)), np.ones(rows)].astype(np.float32).astype(float)
    y = x[:, :2].sum(1, keepdims=True) + rng.normal(0, 0.8, (rows, 2)) + x[:, 2:3] * [1, -1] > 0.7
    return x, y, np.where(y, 1, -1)


def hinge(x, y, w):
    return cp.sum(cp.multiply(costs(y), cp.pos(1 - cp.multiply(np.where(y, 1, -1), x @ w))))


@pytest.mark.parametrize("learn", [True, False])
@pytest.mark.parametrize(("rows", "width"), [(40, 6), (12, 14)])
def test_the_optimum_is_that_of_a_general_convex_solver(learn, rows, width):
    x, y, signs = problem(rows, rows, width)
    for epsilon in (1e-8, 1e-2):
        solver, w, root = Solver(x, signs, costs(y), learn), cp.Variable((width, 2)), np.sqrt(epsilon)
        if learn:
            # The paper's own form, with all d singular values.
            size = cp.normNuc(cp.hstack([w, root * np.eye(width)]))
        else:
            size = cp.sum(cp.norm(cp.hstack([w, np.full((width, 1), root)]), axis=1))
        for gamma in (30.0, 1.0, 0.01):
            best = cp.Problem(cp.Minimize(hinge(x, y, w) + gamma * cp.square(size))).solve("CLARABEL")
            w.value = solver.solve(gamma, epsilon, 1e-6, 10**6)
            assert solver.gap < 1e-6
            assert (hinge(x, y, w) + gamma * cp.square(size)).value == pytest.approx(best, rel=2e-5)
            assert solver.objective == pytest.approx(best, rel=2e-5)
            assert objective(x, signs, costs(y), w.value, learn, gamma, epsilon) == pytest.approx(
                best, rel=2e-5
            )


@pytest.mark.parametrize("seed", range(6))
def test_the_gap_bounds_the_distance_from_the_optimum_however_early_it_stops(seed):
    (x, y, signs), learn, gamma = problem(seed, 60, 10), seed % 2 == 0, 10.0 ** (seed % 3 - 1)
    exact, values = Solver(x, signs, costs(y), learn), []
    exact.solve(gamma, 1e-8, 1e-8, 10**6)
    for passes in (0, 10, 30, 100):
        (solver := Solver(x, signs, costs(y), learn)).solve(gamma, 1e-8, 1e-12, passes)
        assert -1e-7 <= 1 - exact.objective / solver.objective <= solver.gap + 1e-9
        values.append(solver.objective)
    assert values == sorted(values, reverse=True)


@pytest.mark.parametrize("learn", [True, False])
def test_the_published_alternation_ends_at_the_same_weights(learn):
    x, y, signs = problem(0, 50, 8)
    ours = Solver(x, signs, costs(y), learn).solve(1.0, 1e-3, 1e-7, 10**6)
    np.testing.assert_allclose(ours, alternate(x, signs, costs(y), learn, 1.0, 1e-3, 1e-8), atol=0.02)


def test_with_a_large_epsilon_it_is_scikit_learns_svm_for_each_task():
    x, y, signs = problem(1, 80, 6)
    weights = Solver(x, signs, costs(y), True).solve(0.5, 1e6, 1e-9, 10**6)
    for task in range(2):
        svm = LinearSVC(loss="hinge", C=1 / (2 * 0.5 * 6), fit_intercept=False, tol=1e-8, max_iter=10**6)
        svm.fit(x, y[:, task], costs(y)[:, task])
        np.testing.assert_allclose(weights[:, task], svm.coef_[0], atol=1e-3)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_svm_minimises_the_stated_objective(penalty):
    (x, y, signs), w = problem(2, 80, 6), cp.Variable((6, 1))
    y, signs = y[:, :1], signs[:, :1]
    weights = np.where(y, len(y) / y.sum(), len(y) / (~y).sum())
    slack = cp.pos(1 - cp.multiply(signs, x @ w))
    total = cp.sum(cp.multiply(weights, slack)) + 3 * cp.sum_squares(w)
    if penalty == "l1":
        total = cp.sum(cp.multiply(weights, cp.square(slack))) + 2 * 3 * cp.norm1(w)
    best = cp.Problem(cp.Minimize(total)).solve("CLARABEL")
    ((w.value, state),) = Svm().path(x, y, [{"gamma": 3, "penalty": penalty}], final=True)
    assert (total.value, state["converged"]) == (pytest.approx(best, rel=2e-3), True)
