import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import christoffel as cf
from christoffel import density
from christoffel.basis import Basis
from christoffel.density.path import RidgePath
from christoffel.estimators.density import ChristoffelDensity
from christoffel.kernels import Sobolev
from christoffel.rows import Rows

GRID = np.linspace(-2, 2, 2000)
WAVE = np.where(np.abs(GRID) < 1.5, 1 + 0.8 * np.cos(2 * np.pi * GRID), 0) / 3
JUDGED = np.abs(GRID) < 1.2
# Median relative errors in percent of the power law and the exact law, at ridges 1e-2, 1e-4 and 1e-6.
TABLE = {
    1: [(10.5, 2.1), (0.4, 0.1), (1.2, 1.1)],
    2: [(23.5, 3.3), (2.6, 0.5), (0.4, 0.1)],
    3: [(36.0, 4.1), (6.1, 1.1), (1.5, 0.3)],
    4: [(47.6, 4.6), (10.4, 1.6), (3.3, 0.6)],
}
MIXTURES = {
    "three scales": ([0.5, 0.4, 0.1], [[-1], [1], [1.5]], [0.7, 0.4, 0.1]),
    "a spike on a hill": ([0.7, 0.3], [[0], [0]], [1, 0.1]),
    "three scales in the plane": ([0.5, 0.4, 0.1], [[-1, -1], [1, 1], [1.5, 1.5]], [0.7, 0.4, 0.1]),
    "two scales in the plane": ([0.6, 0.4], [[0, 0], [2, 1]], [1, 0.25]),
}


def riemann(kernel, ridge):
    return cf.fit(GRID, kernel, ridge, weights=WAVE, method="exact")


@pytest.mark.parametrize("nu", TABLE)
def test_density_from_a_riemann_sum(nu):
    for ridge, expected in zip((1e-2, 1e-4, 1e-6), TABLE[nu], strict=True):
        model = riemann(cf.Matern(nu, 0.2), ridge)
        errors = [
            np.median(np.abs(model.density(GRID[JUDGED], law) / WAVE[JUDGED] - 1))
            for law in ("power", "exact")
        ]
        np.testing.assert_allclose(100 * np.array(errors), expected, atol=0.11)


def test_density_from_a_sobolev_kernel():
    # The bias goes as the smoothing length squared, which for this kernel is √λ.
    models = (riemann(Sobolev(2, 1, 0.2), ridge) for ridge in (1e-4, 1e-6))
    coarse, fine = (np.abs(model.density(GRID[JUDGED]) / WAVE[JUDGED] - 1).max() for model in models)
    assert fine < 0.02
    assert coarse / fine == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize("nu", [1.0, 2.5])
def test_rates_inside_and_outside_the_support(nu):
    support = density.support(riemann(cf.Matern(nu, 0.2), 1e-5))
    np.testing.assert_allclose(support.slope([0.0, 0.25]), 1 / (2 * nu + 1), atol=0.01)
    np.testing.assert_allclose(support.slope([-2.0, 2.0]), 1, atol=0.02)


def test_support_of_a_ring_from_a_sample():
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 2 * np.pi, 1500), np.sqrt(rng.uniform(1, 2.25, 1500))
    X = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    support = density.support(cf.fit(X, cf.Matern(1.5, 0.5), 1e-3))
    assert support.contains(X, own_weights=1.0).mean() > 0.97
    assert not support.contains(np.vstack([0.3 * X, 2 * X])).any()


@pytest.mark.parametrize("method", [pytest.param("exact", marks=pytest.mark.slow), "nystrom"])
def test_level_sets_cover_new_rows(method):
    X, Z = np.random.default_rng(0).normal(size=(2, 2000, 2))
    model = cf.fit(X, cf.Matern(1.5, 1.0), 1e-3, method=method)
    for coverage in (0.5, 0.95):
        assert density.level_set(model, coverage).contains(Z).mean() == pytest.approx(coverage, abs=0.035)
    assert density.level_set(model, 0.9999).contains([[50, 50]]).all()


def test_leverage_from_the_true_density():
    X, kernel = np.random.default_rng(0).normal(size=(2000, 1)), cf.Matern(1.5, 0.5)
    estimate = density.leverage_from_density(stats.norm.pdf(X[:, 0]), kernel, 1e-3, 1, 2000)
    assert np.median(np.abs(estimate / cf.leverage_scores(X, kernel, 1e-3) - 1)) < 0.05


def test_ridge_path_leaves_each_row_out_of_the_sums_and_the_landmarks():
    rng = np.random.default_rng(0)
    X, shares, kernel = rng.normal(size=(30, 2)), rng.dirichlet(np.ones(30)), cf.Matern(0.5, 1.0)
    basis = Basis.empty(kernel, 2).extended(X, shares, 0, 30, rng)[0]
    path = RidgePath.of(basis, X, shares, np.array([1e-3]))
    for row in range(30):
        rest = np.delete(X, row, axis=0)
        k = kernel(rest, X[[row]])[:, 0]
        variance = 1 - k @ np.linalg.solve(kernel(rest, rest) + np.diag(1e-3 / np.delete(shares, row)), k)
        assert path.left_out[0, row] == pytest.approx(1e-3 / variance)


@pytest.mark.parametrize("name", MIXTURES)
def test_defaults_beat_a_kernel_density_estimate_and_integrate_to_one(name):
    shares, means, deviations = map(np.array, MIXTURES[name])
    rng, width = np.random.default_rng(1), means.shape[1]
    units = np.array([1000, 0.1])[:width]
    part = rng.choice(len(shares), 5000, p=shares)
    points = means[part] + deviations[part, None] * rng.normal(size=(5000, width))
    truth = (
        stats.norm.pdf(points[4000:, None], means, deviations[:, None]).prod(axis=2) @ shares / units.prod()
    )
    X, Z = points[:4000] * units, points[4000:] * units
    fitted = ChristoffelDensity().fit(X)
    ours, theirs = np.exp(fitted.score_samples(Z)), stats.gaussian_kde(X.T)(Z.T)
    assert np.mean(np.abs(ours / truth - 1)) < 0.7 * np.mean(np.abs(theirs / truth - 1))
    line = np.linspace(-6, 6, 141)
    grid = np.stack(np.meshgrid(*[line] * width), axis=-1).reshape(-1, width) * units
    total = np.exp(fitted.score_samples(grid)).sum() * np.prod((line[1] - line[0]) * units)
    assert total == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_correlated_columns_stretch_the_kernel():
    truth = stats.multivariate_normal(cov=[[1, 0.995], [0.995, 1]], seed=0)
    X, Z = truth.rvs(1500), truth.rvs(1000)
    fitted = ChristoffelDensity().fit(X)
    assert isinstance(fitted.model_.kernel, density.StretchedMatern)
    assert 0 < np.mean(truth.logpdf(Z) - fitted.score_samples(Z)) < 0.06


@pytest.mark.slow
def test_weights_repeats_and_an_outlier_do_not_mislead_the_smoothing():
    rng = np.random.default_rng(0)
    X, Z = rng.normal(size=(800, 1)), np.linspace(-1.5, 1.5, 50)[:, None]
    flat = rng.uniform(-4, 4, size=(800, 1))
    for points, weights in [
        (np.repeat(X, 3, axis=0), None),
        (np.vstack([X, [[1e9]]]), None),
        (X.round(1), None),
        (flat, stats.norm.pdf(flat[:, 0])),
    ]:
        logs = ChristoffelDensity().fit(points, weights=weights).score_samples(Z)
        assert np.mean(np.abs(logs - stats.norm.logpdf(Z[:, 0]))) < 0.15


def test_smoothing_narrows_with_more_rows_within_a_bound_and_respects_pins():
    sample = Rows.of(np.random.default_rng(0).normal(size=(1000, 1)), np.ones(1000), 0)
    few, many, vast = (
        density.choose_smoothing(sample, rows).effective_dimension for rows in (1e3, 1e6, 1e18)
    )
    assert few < many < vast < 500
    kernel = cf.Matern(2.5, 0.7)
    assert density.choose_smoothing(sample, 1e18, kernel=kernel).kernel == kernel
    assert density.choose_smoothing(sample, 1e6, ridge=0.01).ridge == 0.01


@pytest.mark.parametrize(
    ("settings", "mixing", "message"),
    [
        ({"kernel": cf.Gaussian()}, np.eye(2), "faster than any power"),
        ({"kernel": cf.Linear()}, np.eye(2), "rank is finite"),
        ({"kernel": cf.Polynomial()}, np.eye(2), "rank is finite"),
        ({"law": "linear"}, np.eye(2), "law must be"),
        ({}, np.eye(11), "too many dimensions"),
        ({}, np.diag([1, 0]), "Column 1 is constant"),
        ({}, np.ones((2, 2)), "collinear"),
    ],
)
def test_refusals_give_the_reason(settings, mixing, message):
    with pytest.raises(cf.InputError, match=message):
        ChristoffelDensity(**settings).fit(np.random.default_rng(0).normal(size=(50, len(mixing))) @ mixing)


@pytest.mark.slow
@parametrize_with_checks([ChristoffelDensity()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
