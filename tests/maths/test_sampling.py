"""Recursive sampling, and the rows that a uniform sample misses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
from scipy.linalg import eigh

import christoffel as cf
import oracle
from christoffel.fitting import Fit
from christoffel.passes import InMemory, Pass, SurveyPass
from christoffel.request import Request
from christoffel.rows import random_keys

KERNEL = cf.Matern(2.5, 1.0)


def with_rare(rare: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct points, and a table's indices into them: many copies of 400, then each rare one once."""
    common = np.random.default_rng(0).integers(400, size=rows)
    return np.concatenate([oracle.blobs(400) / 2, rare]), np.append(common, 400 + np.arange(len(rare)))


def clusters(count: int, size: int) -> np.ndarray:
    centres = np.column_stack([8 + 5.0 * np.arange(count), np.zeros(count)])
    return np.random.default_rng(1).normal(np.repeat(centres, size, axis=0), 0.01)


def spectrum(points: np.ndarray, sampled: np.ndarray, full: np.ndarray, ridge: float) -> np.ndarray:
    """The eigenvalues of the sample's covariance plus the ridge, relative to the table's."""
    values, vectors = np.linalg.eigh(oracle.kernel_matrix("matern", points, points))
    features = vectors * np.sqrt(values.clip(0))
    pair = [(features.T * shares) @ features + ridge * np.eye(len(points)) for shares in (sampled, full)]
    return np.asarray(eigh(*pair, eigvals_only=True))


@pytest.mark.parametrize(
    ("rows", "ridge", "seed"),
    [(40_000, 2e-5, 0), (40_000, 2e-5, 1), pytest.param(400_000, 2e-6, 2, marks=pytest.mark.slow)],
)
def test_the_sample_keeps_the_covariance_and_the_rare_clusters(rows: int, ridge: float, seed: int) -> None:
    points, index = with_rare(clusters(6, 10), rows)
    full = np.bincount(index) / len(index)
    sample = cf.recursive_nystrom(points[index], KERNEL, ridge, seed=seed)
    assert len(sample.rows) < rows / 20
    assert (np.diff(sample.rows) > 0).all()
    assert sample.weights.sum() == pytest.approx(1, abs=0.15)
    ratios = spectrum(points, np.bincount(index[sample.rows], sample.weights, len(points)), full, ridge)
    assert 1 / 3 < ratios.min() <= ratios.max() < 3
    assert set((sample.rows[sample.rows >= rows] - rows) // 10) == set(range(6))

    uniform = np.random.default_rng(seed).choice(len(index), len(sample.rows), replace=False)
    assert len(set((uniform[uniform >= rows] - rows) // 10)) < 6
    shares = np.bincount(index[uniform], minlength=len(points)) / len(uniform)
    assert spectrum(points, shares, full, ridge).min() < 1 / 10


def test_weights_and_size() -> None:
    points = oracle.blobs(500)
    weights = np.random.default_rng(0).lognormal(size=500) * (np.arange(500) % 2)
    sample = cf.recursive_nystrom(points, KERNEL, 1e-2, weights=weights, size=150)
    assert len(sample.rows) == 150
    assert weights[sample.rows].all()
    ratios = spectrum(points, np.bincount(sample.rows, sample.weights, 500), weights / weights.sum(), 1e-2)
    assert 1 / 2 < ratios.min() <= ratios.max() < 2
    with pytest.raises(cf.InputError, match="size must be"):
        cf.recursive_nystrom(points, size=0)


def test_one_row_is_its_own_sample() -> None:
    rows, weights = cf.recursive_nystrom([[1.0, 2.0]])
    assert (list(rows), list(weights)) == ([0], [1.0])


def test_a_tight_cluster_that_the_survey_misses_is_scored_right() -> None:
    points, index = with_rare(clusters(1, 5), 900_000)
    table = points[index]
    survey_pass = SurveyPass.of(len(table), 2, False)
    seed = next(
        seed for seed in range(99) if random_keys(seed, 900_000 + np.arange(5)).min() > survey_pass.cut
    )
    (survey,) = InMemory(table, np.ones(len(table)), seed).reduce("survey", [survey_pass])
    assert survey.reservoir.rows.positions.max() < 900_000
    model = cf.fit(table, KERNEL, 1e-6, seed=seed)
    truth = oracle.christoffel(points, ridge=1e-6, weights=np.bincount(index))
    assert truth[400:].min() > 5e-6  # the cluster's rows matter to each other
    np.testing.assert_allclose(model.christoffel(points[400:]), truth[400:], rtol=0.01)
    oracle.assert_accurate(model, model.christoffel(points), truth, np.bincount(index))


@dataclass(frozen=True, eq=False)
class Logged(InMemory):
    """A table that notes the passes over it."""

    names: list[str] = field(default_factory=list)

    def reduce(self, name: str, passes: Sequence[Pass[Any]]) -> list[Any]:
        self.names.append(name)
        return super().reduce(name, passes)


def scattered(count: int) -> np.ndarray:
    return np.random.default_rng(2).uniform(-60, 60, size=(count, 2))


def test_levels_by_passes_find_what_a_small_survey_misses() -> None:
    points, index = with_rare(scattered(400), 100_000)
    table = Logged(points[index], np.ones(len(index)), 0)
    (survey,) = table.reduce("survey", [SurveyPass(4000, np.inf)])
    pool = Fit(Request(), survey).pool(table, KERNEL, 1e-4)
    assert table.names == ["survey", "scores-level-1", "scores-level-2"]
    assert (survey.reservoir.rows.positions >= 100_000).sum() < 40
    assert (pool.rows.positions >= 100_000).sum() > 380
    assert pool.rows.weights.sum() == pytest.approx(len(index), rel=0.05)


@pytest.mark.parametrize("rare", [150, pytest.param(900, marks=pytest.mark.slow)])
def test_isolated_rows_with_a_large_leverage_of_their_own(rare: int) -> None:
    points, index = with_rare(scattered(rare), 200_000)
    model = cf.fit(points[index], KERNEL, 1e-5)
    truth = oracle.christoffel(points, ridge=1e-5, weights=np.bincount(index))
    oracle.assert_accurate(model, model.christoffel(points), truth, np.bincount(index))
    np.testing.assert_allclose(model.christoffel(points[400:]), truth[400:], rtol=model.tolerance)
