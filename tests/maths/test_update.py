"""Updates against the dense oracle on all the rows. Batches repeat a few points, so it is a weighted one."""

from typing import Any

import numpy as np
import pytest

import christoffel as cf
import oracle
from christoffel.nystrom.posterior import Posterior

# The last 200 points lie apart from the first 500.
POINTS = np.concatenate([oracle.blobs(500), 0.7 * oracle.blobs(200, seed=1) + 5])
KERNEL = cf.Matern(2.5, 1.5)
slow = pytest.mark.slow


def here(rows: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([rows, seed]).integers(500, size=rows)


def elsewhere(rows: int) -> np.ndarray:
    return np.random.default_rng(rows).integers(500, 700, size=rows)


def check(model: cf.Model, points: np.ndarray, weights: np.ndarray, **parameters: Any) -> None:
    """Rows whose weight has faded below a half are part of the truth, but are not judged."""
    points, weights = points[weights > 1e-6], weights[weights > 1e-6]
    truth = oracle.christoffel(points, ridge=model.ridge, weights=weights, **parameters)
    oracle.assert_accurate(model, model.christoffel(points), truth, weights.round())
    assert model.total_weight == pytest.approx(weights.sum(), rel=1e-5)
    assert model.effective_dimension == pytest.approx(np.average(1 / truth, weights=weights), rel=0.05)
    assert model.estimated_error.p99 <= model.tolerance


def cell_count(model: cf.Model) -> int:
    assert isinstance(model.posterior, Posterior)
    return len(model.posterior.cells.centres)


def size(model: cf.Model) -> int:
    """The landmarks of all bases."""
    return sum(map(len, model.sums))


STREAMS = {
    "tiny batches": [here(4000), here(1), elsewhere(1), elsewhere(30)],
    "a new region": [here(4000), elsewhere(4000)],
    "exact, then approximate": [here(300), np.append(here(4000), elsewhere(50)), here(100)],
    "a huge batch": [here(3000), np.append(here(150_000), elsewhere(50_000))],
    "cells": [here(150_000), here(3), elsewhere(1000), elsewhere(60_000)],
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("nu", [2.5, pytest.param(0.5, marks=slow)])
def test_an_update_matches_a_fit_on_all_rows(name: str, nu: float) -> None:
    first, *batches = STREAMS[name]
    ridge = 2e-4 if nu > 1 else 2e-3  # at the smaller ridge, a rough kernel on so few rows is solved exactly
    model, weights = cf.fit(POINTS[first], cf.Matern(nu, 1.5), ridge), np.bincount(first, minlength=700)
    for batch in batches:
        model, weights = cf.update(model, POINTS[batch]), weights + np.bincount(batch, minlength=700)
        assert model.sums
        assert model.rows == weights.sum()
        check(model, POINTS, weights, nu=nu, lengthscale=1.5)


def test_old_rows_inform_landmarks_that_came_later() -> None:
    """Dense old rows say much about a few new ones beside them, but only through the new landmarks."""
    edge = POINTS[:500][POINTS[:500, 0].argmax()]
    points = np.concatenate([POINTS[:500], edge + np.random.default_rng(0).uniform(0, 2, size=(100, 2))])
    old = cf.fit(points[here(10_000)], cf.Gaussian(2.0), 1e-5)
    model = cf.update(old, points[500:])
    assert len(model.landmarks) > len(old.landmarks)
    weights = np.bincount(np.append(here(10_000), np.arange(500, 600)))
    check(model, points, weights, kernel="gaussian", lengthscale=2.0)


@pytest.mark.parametrize(("kernel", "name"), [(cf.Matern(2.5, 1.0), "matern"), (cf.Linear(), "linear")])
def test_a_small_model_stays_exact_with_weights_and_decay(kernel: cf.Kernel, name: str) -> None:
    weights = np.arange(300) % 3
    model = cf.fit(POINTS[:200], kernel, weights=weights[:200])
    model = cf.update(model, POINTS[200:300], weights=weights[200:], decay=0.25)
    faded = weights * np.where(np.arange(300) < 200, 0.25, 1)
    truth = oracle.christoffel(POINTS[:300], POINTS, kernel=name, ridge=1e-3, weights=faded)
    np.testing.assert_allclose(model.christoffel(POINTS), truth, rtol=1e-8)

    model = cf.update(model, POINTS[here(4000)])
    assert model.sums
    check(model, POINTS, np.pad(faded, (0, 400)) + np.bincount(here(4000), minlength=700), kernel=name)


def test_settings_are_pinned_and_the_old_model_is_untouched() -> None:
    old = cf.fit(POINTS[here(3000)], effective_dimension=15, tolerance=0.03)
    sums, values = [part.copy() for part in old.sums], old.christoffel(POINTS)
    new = cf.update(old, 2 * POINTS, decay=0.5)
    assert (new.kernel, new.ridge, new.tolerance) == (old.kernel, old.ridge, 0.03)
    np.testing.assert_array_equal(old.sums, sums)
    np.testing.assert_array_equal(old.christoffel(POINTS), values)
    again = cf.update(old, 2 * POINTS, decay=0.5)
    np.testing.assert_array_equal(again.christoffel(POINTS), new.christoffel(POINTS))


def test_each_batch_draws_fresh_keys() -> None:
    model = cf.fit(POINTS[:50])
    for _ in range(3):
        model = cf.update(model, POINTS[:50])
    assert len(np.unique(model.sample.keys)) == 200


def test_cells_are_added_only_where_the_table_has_moved() -> None:
    old = cf.fit(POINTS[here(150_000)], KERNEL)
    assert cell_count(cf.update(old, POINTS[here(50_000)])) == cell_count(old) > 0
    assert cell_count(cf.update(old, POINTS[elsewhere(50_000)] + 10)) > cell_count(old)


@pytest.mark.parametrize(
    ("updates", "first", "rows", "decay"),
    [
        (12, 3000, 500, 1.0),
        pytest.param(100, 3000, 1000, 1.0, marks=slow),
        pytest.param(100, 150_000, 10_000, 0.8, marks=slow),
    ],
)
def test_a_steady_stream_keeps_its_size_and_accuracy(
    updates: int, first: int, rows: int, decay: float
) -> None:
    model, weights = cf.fit(POINTS[here(first)], KERNEL), np.bincount(here(first), minlength=700)
    fresh = size(model)
    for night in range(1, updates + 1):
        model = cf.update(model, POINTS[here(rows, night)], decay=decay)
        weights = decay * weights + np.bincount(here(rows, night), minlength=700)
        if night % (updates // 2) == 0:
            check(model, POINTS, weights, lengthscale=1.5)
        assert size(model) <= 2 * fresh
        assert len(model.sample) <= 2**14


@pytest.mark.parametrize(
    ("updates", "step", "first", "rows"),
    [
        (12, 4.0, 3000, 500),
        pytest.param(100, 0.5, 3000, 1000, marks=slow),
        pytest.param(100, 0.5, 150_000, 20_000, marks=slow),
    ],
)
def test_a_drifting_stream_forgets(updates: int, step: float, first: int, rows: int) -> None:
    nights = [oracle.blobs(60, seed=night) + np.array([step * night, 0]) for night in range(updates + 1)]
    points, rng = np.concatenate(nights), np.random.default_rng(0)
    batch = rng.integers(60, size=first)
    model, weights = cf.fit(points[batch], KERNEL), np.bincount(batch, minlength=len(points))
    sizes = []
    for night in range(1, updates + 1):
        batch = 60 * night + rng.integers(60, size=rows)
        model = cf.update(model, points[batch], decay=0.1 if updates < 100 else 0.5)
        weights = (0.1 if updates < 100 else 0.5) * weights + np.bincount(batch, minlength=len(points))
        sizes.append(size(model))
        if night % (updates // 4) == 0:
            check(model, points, weights, lengthscale=1.5)
    assert max(sizes[2 * updates // 3 :]) <= 1.3 * max(sizes[: 2 * updates // 3]), sizes
    assert model.christoffel(nights[0].mean(axis=0))[0] == pytest.approx(model.ridge, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.ones((4, 3))}, "2 columns, but the points have 3"),
        ({"X": np.ones((0, 2))}, "no rows"),
        ({"decay": 0}, "decay must be .* not 0"),
        ({"decay": 1.5}, "decay is the share .* not 1.5"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input(arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(cf.InputError, match=message):
        cf.update(cf.fit(POINTS[:10]), **{"X": POINTS[:5], **arguments})
