from functools import reduce
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from christoffel import logconcave
from christoffel.errors import InputError
from christoffel.estimators.density import LogConcaveDensity
from christoffel.rows import Rows

DATA = Path(__file__).parents[1] / "data" / "logconcave"


def rows(points):
    return Rows.of(points.reshape(len(points), -1), np.ones(len(points)), 0)


def integral(function, breaks):
    return sum(integrate.quad(function, *ends)[0] for ends in pairwise(breaks))


@pytest.mark.parametrize("name", ["bimodal", "exp", "normal", "t3", "unif"])
def test_one_column_matches_logcondens_and_keeps_mass_and_mean(name):
    x, expected = np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1).T
    fitted = LogConcaveDensity().fit(x[:, None])
    np.testing.assert_allclose(fitted.score_samples(x[:, None]), expected, atol=1e-3)
    knots = logconcave.maximum_likelihood(x).knots

    def density(t):
        return np.exp(fitted.density_.log_density([t])[0])

    assert integral(density, knots) == pytest.approx(1, abs=1e-7)
    assert integral(lambda t: t * density(t), knots) == pytest.approx(x.mean(), abs=1e-6)
    assert np.isfinite(fitted.score_samples([[-1e6], [1e6]])).all()


def test_solver_matches_a_general_optimiser_on_weighted_values():
    rng = np.random.default_rng(0)
    x, weights = np.sort(rng.normal(size=9)), rng.dirichlet(np.ones(9))
    grid = np.linspace(x[0], x[-1], 20_001)
    naive = optimize.minimize(
        lambda logs: np.trapezoid(np.exp(np.interp(grid, x, logs)), grid) - weights @ logs,
        np.zeros(9),
        constraints={"type": "ineq", "fun": lambda logs: -np.diff(np.diff(logs) / np.diff(x))},
        tol=1e-13,
    )
    np.testing.assert_allclose(logconcave.maximum_likelihood(x, weights).log_density(x), naive.x, atol=1e-3)


@pytest.mark.parametrize("outlier", [30.0, 1e4, 1e12])
def test_a_far_outlier_keeps_the_fit_concave_with_the_sample_mean(outlier):
    x = np.append(np.random.default_rng(0).normal(size=20_000), outlier)
    fit = logconcave.maximum_likelihood(x)
    assert (np.diff(np.diff(fit.logs) / np.diff(fit.knots)) <= 0).all()
    draws = fit.sample(200_000, np.random.default_rng(1))
    assert abs(draws.mean() - x.mean()) < 0.01 * draws.std()


def test_sketches_merge_in_any_order_beyond_the_designed_range():
    x = np.random.default_rng(0).gamma(2, size=60_000)
    design = logconcave.design(rows(x[:100]))
    whole = logconcave.summarise(design, rows(x))
    parts = np.split(np.arange(len(x)), [0, 1, 50, 3000, 40_000])
    sketches = [logconcave.summarise(design, rows(np.sort(x))[part]) for part in parts]
    for order in (sketches, sketches[::-1]):
        merged = reduce(logconcave.merge, order).tallies[0]
        np.testing.assert_allclose(merged.nodes, whole.tallies[0].nodes, rtol=1e-12)
        np.testing.assert_allclose(merged.masses, whole.tallies[0].masses, atol=1e-7)
    assert len(merged.nodes) < 2500
    lost = logconcave.maximum_likelihood(x).log_density(x) - logconcave.finish(design, whole).log_density(x)
    assert abs(lost.mean()) < 1e-5


def test_mixed_gamma_in_ten_columns():
    rng = np.random.default_rng(0)
    mixing, sources = rng.normal(size=(10, 10)), rng.gamma(3, size=(220_000, 10))
    X = sources @ mixing.T
    truth = stats.gamma(3).logpdf(sources[200_000:]).sum(axis=1) - np.linalg.slogdet(mixing)[1]
    assert 0 < np.mean(truth - LogConcaveDensity().fit(X[:200_000]).score_samples(X[200_000:])) < 0.005


def test_two_columns_integrate_to_one_and_samples_follow_the_density():
    rng = np.random.default_rng(0)
    fitted = LogConcaveDensity().fit(rng.random((40, 2)) @ [[1, 0.5], [0, 1]])
    line = np.linspace(-1, 2.5, 900)
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    masses = np.exp(fitted.score_samples(grid)) * (line[1] - line[0]) ** 2
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    draws = fitted.sample(200_000, random_state=0)
    np.testing.assert_allclose(draws.mean(axis=0), masses @ grid, atol=3e-3)
    np.testing.assert_allclose(np.cov(draws.T), np.cov(grid.T, aweights=masses), atol=2e-3)


def test_partial_fit_equals_a_weighted_fit():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(500, 1)), rng.normal(3, size=(500, 1))
    online = LogConcaveDensity(decay=0.25).partial_fit(old).partial_fit(new)
    batch = LogConcaveDensity().fit(np.vstack([old, new]), weights=np.repeat([0.25, 1], 500))
    np.testing.assert_allclose(online.score_samples(new), batch.score_samples(new), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "weights", "message"),
    [
        (lambda X: X * [1, 0, 1], None, "Column 1 is constant"),
        (lambda X: X[:, [0, 1, 0]] * [1, 1, 3], None, "Columns 0, 2 are collinear"),
        (lambda X: X[:3], None, "Too few rows"),
        (lambda X: X, np.r_[1, -1, np.ones(18)], "not negative"),
    ],
)
def test_bad_input_names_its_cause(change, weights, message):
    with pytest.raises(InputError, match=message):
        LogConcaveDensity().fit(change(np.random.default_rng(0).normal(size=(20, 3))), weights=weights)


@parametrize_with_checks([LogConcaveDensity()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
