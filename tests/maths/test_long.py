"""What only long tables use: leaves, local cells and thinning. The oracle weighs repeated points."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

import christoffel as cf
import oracle
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.links import Links
from christoffel.nystrom.rounds import Rounds
from christoffel.nystrom.sampling import scored_pool
from christoffel.nystrom.twins import twin_groups
from christoffel.request import Request
from christoffel.rows import Rows

SMOOTH = {"kernel": "gaussian", "lengthscale": 2.5}


def counts_of(points, rows):
    return 1 + np.random.default_rng(0).poisson(rows / len(points), len(points))


def in_leaves(model, points):
    """The share of the points that a leaf scores."""
    posterior = model.posterior
    labels = posterior.cells.route(points)[0]
    parts = [
        leaves.variance(points[labels == cell], False)
        for cell, leaves in enumerate(posterior.leaves)
        if leaves
    ]
    return sum(np.isfinite(part).sum() for part in parts) / len(points)


@cache
def with_leaves():
    points = oracle.blobs(3500, 4)
    counts = counts_of(points, 5_000_000)
    model = cf.fit(np.repeat(points, counts, axis=0), cf.Gaussian(2.5), 1e-4)
    assert in_leaves(model, points) > 0.5
    return model, points, counts


def test_leaves_keep_the_tolerance():
    model, points, counts = with_leaves()
    truth = oracle.christoffel(points, weights=counts, ridge=1e-4, **SMOOTH)
    for single in (False, True):
        oracle.assert_accurate(model, model.christoffel(points, single=single), truth, counts)
    assert model.estimated_error.p99 <= model.tolerance


def test_leaves_pass_on_the_rows_that_they_do_not_fit():
    model, points, counts = with_leaves()
    cells = replace(model, posterior=replace(model.posterior, leaves=()))
    strange = np.random.default_rng(0).uniform(-5, 5, (3000, 4))
    truth = oracle.christoffel(points, strange, weights=counts, ridge=1e-4, **SMOOTH)
    with_them, without = (np.abs(each.christoffel(strange) / truth - 1) for each in (model, cells))
    assert np.quantile(with_them, 0.999) <= np.quantile(without, 0.999) + model.tolerance / 5
    assert model.christoffel([1e200, 0, 0, -1e30])[0] == pytest.approx(1e-4)
    rarest = points[np.argsort(cells.christoffel(points))[:5]]
    assert in_leaves(model, rarest) == 0


def test_a_point_scores_the_same_alone_in_a_batch_or_in_a_copy_of_the_model():
    model, points, _ = with_leaves()
    alone = np.concatenate([model.christoffel(point) for point in points[:100]])
    np.testing.assert_allclose(
        model.christoffel(np.tile(points[:100], (300, 1))), np.tile(alone, 300), rtol=1e-8
    )
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).christoffel(points[:100]), alone, rtol=1e-8)
    np.testing.assert_array_equal(
        model.lean(True).christoffel(points, single=True), model.christoffel(points, single=True)
    )


@pytest.mark.slow
def test_a_model_with_leaves_takes_an_update_and_another_ridge():
    model, points, counts = with_leaves()
    later = cf.update(model, np.tile(points[:100], (2000, 1)))
    more = counts + 2000 * (np.arange(len(points)) < 100)
    oracle.assert_accurate(
        later, later.christoffel(points), oracle.christoffel(points, weights=more, ridge=1e-4, **SMOOTH), more
    )
    smoother = model.with_ridge(1e-3)
    truth = oracle.christoffel(points, weights=counts, ridge=1e-3, **SMOOTH)
    oracle.assert_accurate(smoother, smoother.christoffel(points), truth, counts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "ridge", "parameters"),
    [
        (cf.Matern(1.2, 2.0), 1e-3, {"nu": 1.2, "lengthscale": 2.0}),
        (cf.Gaussian(1.0), 1e-8, {"kernel": "gaussian"}),
        (cf.Laplace(3.0), 1e-2, {"kernel": "laplace", "lengthscale": 3.0}),
        (cf.Polynomial(12, 6.0), 1e-6, {"kernel": "polynomial", "degree": 12, "lengthscale": 6.0}),
        (RBF(0.5), 1e-4, {"kernel": "gaussian", "lengthscale": 0.5}),
    ],
)
def test_long_tables_with_other_kernels(kernel, ridge, parameters):
    points = oracle.blobs(4000, 3)
    counts = counts_of(points, 8_000_000)
    model = cf.fit(np.repeat(points, counts, axis=0), kernel, ridge)
    truth = oracle.christoffel(points, weights=counts, ridge=ridge, **parameters)
    oracle.assert_accurate(model, model.christoffel(points, single=True), truth, counts)


def test_local_cells_adopt_lone_rows_and_take_an_update():
    points = np.random.default_rng(0).uniform(0, 14, (3000, 2))
    points[:3] = [[-1.5, 7], [15.5, 3], [7, 16]]
    counts = counts_of(points, 1_500_000)
    counts[:3] = 6  # too few for the survey to see, but enough to move their own scores by a tenth
    settings = {"kernel": "gaussian", "lengthscale": 0.6, "ridge": 3e-5}
    model = cf.fit(np.repeat(points, counts, axis=0), cf.Gaussian(0.6), 3e-5)
    assert model.posterior.cells.local
    truth = oracle.christoffel(points, weights=counts, **settings)
    oracle.assert_accurate(model, model.christoffel(points), truth, counts)
    np.testing.assert_allclose(model.christoffel(points[:3]), truth[:3], rtol=0.03)

    later = cf.update(model, np.tile(points[:300], (500, 1)))
    counts[:300] += 500
    oracle.assert_accurate(
        later, later.christoffel(points), oracle.christoffel(points, weights=counts, **settings), counts
    )


def test_a_tight_cluster_in_a_hole_survives_thinning():
    angles = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    points = np.concatenate([3 * np.column_stack([np.cos(angles), np.sin(angles)]), [[0, 0]]])
    counts = np.append(np.full(600, 3000), 1500)
    model = cf.fit(np.repeat(points, counts, axis=0), cf.Matern(2.5, 1.0), 1e-3)
    truth = oracle.christoffel(points, weights=counts, ridge=1e-3)
    oracle.assert_accurate(model, model.christoffel(points), truth, counts)


@pytest.mark.parametrize("seed", range(3))
def test_twins_are_grouped_and_strangers_are_not(seed):
    rng = np.random.default_rng(seed)
    index = rng.integers(500, size=2000)
    points = rng.normal(size=(500, 30))[index] + 1e-5 * rng.normal(size=(2000, 30))
    groups = twin_groups(cf.Matern(2.5, 5.0), points, np.full(2000, 0.3), rng)
    assert len(set(zip(groups, index, strict=True))) == groups.max() + 1
    assert groups.max() < 1.01 * len(set(index))


def test_cells_that_cannot_pass_are_given_up():
    points, kernel = np.random.default_rng(0).normal(size=(20_000, 12)), cf.Gaussian(4.0)
    rng, request = np.random.default_rng(0), Request(kernel, 3e-3, tolerance=0.03, memory=2**27)
    pool = scored_pool(kernel, Rows.of(points, np.ones(20_000), 0), 1 / 60, 500, rng)
    rounds = Rounds(request, 3e-3, pool, 20_000, 0, None, np.random.default_rng)
    pilot, _, error = rounds.passed(Cells.empty(kernel, 12).with_centres(points[:100]), False, Links())
    assert not len(pilot.cells.centres)
    assert error.tolerance <= 0.03
