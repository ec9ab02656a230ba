"""Fits against the dense oracle. A large table repeats a few points, so its oracle is a weighted one."""

import re
from functools import cache
from typing import Any

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

import christoffel as cf
import oracle
from christoffel.nystrom.posterior import Posterior

POINTS = oracle.blobs(600)
OTHERS = oracle.blobs(400, seed=1)
MATERN = cf.Matern(2.5, 1.0)
slow = pytest.mark.slow


class Cauchy:
    """A user's own kernel, which is a Gamma mixture of Gaussians."""

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.asarray(1 / (1 + ((left[:, None] - right) ** 2).sum(axis=2)))

    def diag(self, points: np.ndarray) -> np.ndarray:
        return np.ones(len(points))


KERNELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "matern": (MATERN, {}),
    "matern-0.3": (cf.Matern(0.3, 2.0), {"nu": 0.3, "lengthscale": 2.0}),
    "matern-1.2": (cf.Matern(1.2, 1.0), {"nu": 1.2}),
    "laplace": (cf.Laplace(2.0), {"kernel": "laplace", "lengthscale": 2.0}),
    "gaussian": (cf.Gaussian(1.0), {"kernel": "gaussian"}),
    "linear": (cf.Linear(), {"kernel": "linear"}),
    "polynomial": (cf.Polynomial(3, 2.0), {"kernel": "polynomial", "degree": 3, "lengthscale": 2.0}),
    "scikit-learn": (RBF(1.0), {"kernel": "gaussian"}),
}


def repeats(rows: int) -> np.ndarray:
    """How often a table of about so many rows has each of the points."""
    return 1 + np.random.default_rng(0).poisson(rows / len(POINTS) - 1, len(POINTS))


def cell_count(model: cf.Model) -> int:
    assert isinstance(model.posterior, Posterior)
    return len(model.posterior.cells.centres)


@cache
def fitted(kind: str) -> tuple[cf.Model, np.ndarray]:
    """A model of each kind, and its counts. The large table is sorted."""
    counts = repeats({"exact": 600, "shared": 4000, "cells": 200_000}[kind])
    model = cf.fit(np.repeat(POINTS, counts, axis=0), MATERN, 1e-3)
    assert not model.sums if kind == "exact" else (cell_count(model) > 0) == (kind == "cells")
    return model, counts


@pytest.fixture(params=["exact", "shared", "cells"])
def case(request: pytest.FixtureRequest) -> tuple[cf.Model, np.ndarray]:
    return fitted(request.param)


@pytest.mark.parametrize("name", KERNELS)
def test_exact_with_weights_and_out_of_sample(name: str) -> None:
    kernel, parameters = KERNELS[name]
    weights = np.random.default_rng(0).lognormal(size=200) * (np.arange(200) % 5 > 0)
    model = cf.fit(POINTS[:200], kernel, 1e-4, weights=weights, method="exact")
    truth = oracle.christoffel(POINTS[:200], POINTS[:300], ridge=1e-4, weights=weights, **parameters)
    np.testing.assert_allclose(model.christoffel(POINTS[:300]), truth, rtol=1e-6)


@pytest.mark.parametrize("name", KERNELS)
def test_nystrom_with_weights(name: str) -> None:
    kernel, parameters = KERNELS[name]
    weights = np.random.default_rng(0).lognormal(size=600) * (np.arange(600) % 5 > 0)
    model = cf.fit(POINTS, kernel, 1e-2, weights=weights, method="nystrom")
    truth = oracle.christoffel(POINTS, ridge=1e-2, weights=weights, **parameters)
    oracle.assert_accurate(model, model.christoffel(POINTS), truth, weights > 0)


@pytest.mark.parametrize(
    ("name", "ridge", "tolerance", "rows"),
    [
        ("gaussian", 1e-4, 0.05, 3000),
        ("gaussian", 1e-6, 0.05, 3000),
        ("matern", 1e-6, 0.05, 600),
        ("matern", 1e-3, 0.01, 3000),
        ("laplace", 1e-4, 0.05, 600),
        ("matern", 1e6, 0.05, 3000),
        ("laplace", 1e-2, 0.05, 150_000),
        ("polynomial", 1e-4, 0.05, 150_000),
        ("matern", 1e-4, 0.01, 150_000),
        *[
            pytest.param(name, ridge, tolerance, 400_000, marks=slow)
            for name in KERNELS
            for ridge, tolerance in [(1e-2, 0.01), (1e-4, 0.05), (1e-6, 0.05)]
        ],
    ],
)
def test_ridges_and_tolerances(name: str, ridge: float, tolerance: float, rows: int) -> None:
    (kernel, parameters), counts = KERNELS[name], repeats(rows)
    model = cf.fit(np.repeat(POINTS, counts, axis=0), kernel, ridge, tolerance=tolerance, method="nystrom")
    truth = oracle.christoffel(POINTS, ridge=ridge, weights=counts, **parameters)
    oracle.assert_accurate(model, model.christoffel(POINTS), truth, counts)
    assert model.effective_dimension == pytest.approx(np.average(1 / truth, weights=counts), rel=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_adopted_landmarks_do_not_spoil_the_other_rows(seed: int) -> None:
    points = oracle.blobs(2000)
    model = cf.fit(points, cf.Gaussian(2.0), 1e-6, method="nystrom", seed=seed)
    oracle.assert_accurate(model, model.christoffel(points), smooth_truth())


@cache
def smooth_truth() -> np.ndarray:
    return oracle.christoffel(oracle.blobs(2000), kernel="gaussian", lengthscale=2.0, ridge=1e-6)


def test_cells_with_weights() -> None:
    rng = np.random.default_rng(0)
    index = rng.integers(600, size=200_000)
    weights = rng.lognormal(sigma=2, size=len(index)) * (rng.random(len(index)) < 0.8)
    model = cf.fit(POINTS[index], MATERN, 1e-3, weights=weights)
    assert cell_count(model)
    truth = oracle.christoffel(POINTS, ridge=1e-3, weights=np.bincount(index, weights))
    oracle.assert_accurate(model, model.christoffel(POINTS), truth, np.bincount(index))


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_own_kernel(method: str) -> None:
    gram = Cauchy()(POINTS, POINTS)
    truth = np.linalg.solve(gram + 600 * 1e-3 * np.eye(600), gram).diagonal()
    scores = cf.leverage_scores(POINTS, Cauchy(), 1e-3, method=method)
    assert np.quantile(np.abs(scores / truth - 1), 0.99) < (1e-9 if method == "exact" else 0.05)


def test_rows_of_the_fit(case: tuple[cf.Model, np.ndarray]) -> None:
    model, counts = case
    truth = oracle.christoffel(POINTS, ridge=1e-3, weights=counts)
    for single in (False, True):
        oracle.assert_accurate(model, model.christoffel(POINTS, single=single), truth, counts)
    assert model.estimated_error.p99 <= model.tolerance


@pytest.mark.parametrize("rows", [3000, pytest.param(150_000, marks=slow)])
def test_out_of_sample(rows: int) -> None:
    points, rng = oracle.blobs(2000), np.random.default_rng(0)
    index = rng.integers(len(points), size=rows)
    model = cf.fit(points[index], cf.Gaussian(1.0), 1e-3)
    weights = np.bincount(index, minlength=len(points))
    truth = oracle.christoffel(points, OTHERS, kernel="gaussian", ridge=1e-3, weights=weights)
    assert np.quantile(np.abs(model.christoffel(OTHERS) / truth - 1), 0.99) < model.tolerance


def test_far_from_the_data_only_the_ridge_is_left(case: tuple[cf.Model, np.ndarray]) -> None:
    np.testing.assert_allclose(case[0].christoffel([[1e3, 0], [-1e200, 1e200]]), 1e-3)


def test_a_point_scores_the_same_alone_or_in_a_batch(case: tuple[cf.Model, np.ndarray]) -> None:
    model, points = case[0], np.concatenate([POINTS[:50], 2 * OTHERS[:50]])
    alone = np.concatenate([model.christoffel(point) for point in points])
    np.testing.assert_allclose(model.christoffel(np.tile(points, (90, 1))), np.tile(alone, 90), rtol=1e-8)
    assert model.christoffel(points[:0]).shape == (0,)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_leverage_times_christoffel_is_the_share_of_weight(method: str) -> None:
    weights = np.arange(600) % 4
    options: dict[str, Any] = {"weights": weights, "method": method}
    leverage = cf.leverage_scores(POINTS, MATERN, 1e-4, **options)
    values = cf.fit(POINTS, MATERN, 1e-4, **options).christoffel(POINTS)
    np.testing.assert_allclose(leverage * values, weights / weights.sum(), rtol=1e-12)
    assert 0 <= leverage.min() <= leverage.max() < 1


def test_a_weight_of_two_repeats_the_row_and_zero_drops_it() -> None:
    counts = np.arange(600) % 3
    repeated = cf.fit(np.repeat(POINTS, counts, axis=0), MATERN).christoffel(POINTS)
    for scale in (1, 1e-200, 1e200):
        weighted = cf.fit(POINTS, MATERN, weights=counts * scale)
        np.testing.assert_allclose(weighted.christoffel(POINTS), repeated, rtol=1e-9)


def test_unseen_and_left_out_rows() -> None:
    model = cf.fit(POINTS[:100], MATERN, 1e-3)
    # The row joins with the others' η unchanged, which is the same as a smaller ridge.
    joined = oracle.christoffel(POINTS[:101], ridge=1e-3 * 100 / 101)[100] * 101 / 100
    assert model.leverage(POINTS[100])[0] == pytest.approx(1 / (100 * joined))
    without = oracle.christoffel(POINTS[1:100], POINTS[:1], ridge=1e-3 * 100 / 99) * 99 / 100
    np.testing.assert_allclose(model.left_out(model.christoffel(POINTS[0])), without)


AWKWARD = {
    "one row": POINTS[:1],
    "three rows": POINTS[:3],
    "fifty rows": POINTS[:50],
    "all the same": np.ones((300, 2)),
    "duplicates": np.tile(POINTS[:20], (15, 1)),
    "one column": POINTS[:300, 0],
    "constant column": np.column_stack([POINTS[:300], np.full(300, 7.0)]),
    "large offset": POINTS[:300] + 1e9,
    "sentinels": np.where(np.arange(300)[:, None] % 30 == [0, 1], -99999.0, POINTS[:300]),
    "huge value": np.concatenate([POINTS[:300], [[1e30, 0]]]),
    "single precision": POINTS[:300].astype(np.float32),
    "integers": np.round(POINTS[:300]).astype(int),
}


@pytest.mark.parametrize("method", ["exact", "nystrom"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables(name: str, method: str) -> None:
    points = AWKWARD[name]
    model = cf.fit(points, MATERN, method=method)
    oracle.assert_accurate(model, model.christoffel(points), oracle.christoffel(points, ridge=1e-3))
    assert np.isfinite(cf.leverage_scores(points, method=method)).all()


def test_cells_with_offsets_and_sentinels() -> None:
    points, counts = POINTS + 1e8, repeats(150_000)
    points[::40, 0], points[7, 1] = -1e12, 1e30
    model = cf.fit(np.repeat(points, counts, axis=0), MATERN)
    assert cell_count(model)
    truth = oracle.christoffel(points, ridge=1e-3, weights=counts)
    oracle.assert_accurate(model, model.christoffel(points), truth, counts)


@pytest.mark.parametrize("method", ["exact", "nystrom"])
def test_rows_at_the_origin_have_no_linear_leverage(method: str) -> None:
    assert not cf.leverage_scores(np.zeros((30, 2)), cf.Linear(), method=method).any()


def test_the_linear_kernel_gives_the_hat_diagonal() -> None:
    hat = (np.linalg.qr(POINTS)[0] ** 2).sum(axis=1)
    np.testing.assert_allclose(cf.leverage_scores(POINTS, cf.Linear(), 1e-14), hat, rtol=1e-8)


def test_the_default_lengthscale_follows_the_data() -> None:
    scores = cf.leverage_scores(POINTS)
    for scale in (1e-100, 1e100):
        np.testing.assert_allclose(cf.leverage_scores(POINTS * scale), scores, rtol=1e-8)


def test_the_seed_decides_the_result() -> None:
    first, again, other = (cf.leverage_scores(POINTS, method="nystrom", seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("dimension", "rows"), [(1.5, 600), (60, 600), (20, 30_000)])
def test_the_effective_dimension_chooses_the_ridge(dimension: float, rows: int) -> None:
    counts = repeats(rows)
    model = cf.fit(np.repeat(POINTS, counts, axis=0), MATERN, effective_dimension=dimension)
    truth = oracle.christoffel(POINTS, ridge=model.ridge, weights=counts)
    assert np.average(1 / truth, weights=counts) == pytest.approx(dimension, rel=0.03)


def test_with_ridge(case: tuple[cf.Model, np.ndarray]) -> None:
    model, counts = case
    larger, smaller = model.with_ridge(1e-2), model.with_ridge(1e-5)
    truth = oracle.christoffel(POINTS, ridge=1e-2, weights=counts)
    oracle.assert_accurate(larger, larger.christoffel(POINTS), truth, counts)
    errors = smaller.christoffel(POINTS) / oracle.christoffel(POINTS, ridge=1e-5, weights=counts) - 1
    assert np.quantile(np.abs(errors), 0.99) <= 2 * smaller.estimated_error.p99 + 1e-6


def test_minimiser(case: tuple[cf.Model, np.ndarray]) -> None:
    (model, counts), point = case, POINTS[:1] + 0.1
    gram, cross = (oracle.kernel_matrix("matern", POINTS, right) for right in (POINTS, point))
    coefficients = np.linalg.solve(gram + np.diag(1e-3 * counts.sum() / counts), cross)
    truth = (cross - gram @ coefficients)[:, 0] / (1 - cross.T @ coefficients)[0]
    function = model.minimiser(point[0])
    assert function(point)[0] == pytest.approx(1)
    if not model.sums:
        np.testing.assert_allclose(function(POINTS), truth, atol=1e-8)
    # Its landmarks are among the points, so its values there give its norm.
    knots = np.concatenate([POINTS, point])
    values = function(knots)
    norm = values @ np.linalg.solve(oracle.kernel_matrix("matern", knots, knots), values)
    least = oracle.christoffel(POINTS, point, ridge=1e-3, weights=counts)[0]
    objective = np.average(values[:-1] ** 2, weights=counts) + 1e-3 * norm
    assert 1 - 1e-6 <= objective / least <= 1 + model.tolerance


@pytest.mark.parametrize("landmarks", [POINTS[:10], np.tile(POINTS[:10], (2, 1)), POINTS[:10] + 100])
def test_own_landmarks_are_kept_and_added_to(landmarks: np.ndarray) -> None:
    model = cf.fit(POINTS, MATERN, landmarks=landmarks)
    np.testing.assert_array_equal(np.unique(model.landmarks[:10], axis=0), np.unique(landmarks, axis=0))
    oracle.assert_accurate(model, model.christoffel(POINTS), oracle.christoffel(POINTS, ridge=1e-3))


@pytest.mark.parametrize(("rows", "memory"), [(3000, 2**20), (100_000, 2**21)])
def test_the_advice_of_a_budget_error_works(rows: int, memory: int) -> None:
    points, counts = oracle.blobs(600, 8), repeats(rows)
    table, kernel = np.repeat(points, counts, axis=0), cf.Matern(2.5, 4.0)
    with pytest.raises(cf.BudgetError, match="--memory-limit") as refusal:
        cf.fit(table, kernel, memory=memory)
    (advice,) = re.findall(r"--tolerance (0\.\d+)", str(refusal.value))
    model = cf.fit(table, kernel, memory=memory, tolerance=float(advice))
    truth = oracle.christoffel(points, ridge=1e-3, lengthscale=4.0, weights=counts)
    oracle.assert_accurate(model, model.christoffel(points), truth, counts)


def test_a_dense_solve_beyond_the_budget_is_refused() -> None:
    with pytest.raises(cf.BudgetError, match=r"600 rows .* method='auto'"):
        cf.fit(POINTS, method="exact", memory=2**20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.empty((0, 2))}, "no rows"),
        ({"X": np.empty((3, 0))}, r"shape \(rows, columns\), not \(3, 0\)"),
        ({"X": np.ones((2, 2, 2))}, r"not \(2, 2, 2\)"),
        ({"X": [[1, 2], [3, np.nan]]}, "Row 1, column 1 is nan"),
        ({"X": [["a"]]}, "real numbers"),
        ({"X": [1j]}, "real numbers"),
        ({"weights": [1, -1, 1]}, "Row 1 has the weight -1"),
        ({"weights": [1, 1]}, "3 rows, but the weights"),
        ({"weights": [0, 0, 0]}, "Every weight is zero"),
        ({"weights": ["a", "b", "c"]}, "Weights must be real numbers"),
        ({"weights": [1e308] * 3}, "weights add up to more than"),
        ({"ridge": 0}, "ridge must be .* not 0"),
        ({"ridge": 1e-3, "effective_dimension": 2}, "only one"),
        ({"effective_dimension": 10}, "reach about 3"),
        ({"effective_dimension": 3.1}, "reach about 3"),
        ({"tolerance": 5}, "below 1, not 5"),
        ({"tolerance": None}, "tolerance must be"),
        ({"method": "fast"}, "auto, exact, nystrom, not 'fast'"),
        ({"seed": -1}, "seed must be"),
        ({"kernel": "matern"}, "kernel needs"),
        ({"kernel": cf.Matern}, "kernel needs"),
        ({"landmarks": np.ones((2, 3))}, "2 columns, but the points have 3"),
        ({"X": POINTS + 1e7, "kernel": cf.Linear()}, "Centre the columns"),
        ({"X": POINTS + 1e3, "kernel": cf.Polynomial()}, "Centre the columns"),
    ],
)
def test_bad_input(arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(cf.InputError, match=message):
        cf.fit(**{"X": POINTS[:3], **arguments})
