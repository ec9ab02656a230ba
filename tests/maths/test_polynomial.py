import math
from itertools import product

import numpy as np
import pytest
from scipy import special

import christoffel as cf
from christoffel import polynomial
from christoffel.rows import Rows


@pytest.mark.parametrize("rule", [special.roots_legendre, special.roots_hermitenorm, special.roots_chebyu])
def test_gauss_weights(rule):
    nodes, weights = rule(25)
    values = polynomial.fit(nodes, 24, weights=weights).christoffel(nodes)
    np.testing.assert_allclose(values, weights / weights.sum(), rtol=1e-8)


def test_gauss_weights_from_another_rule_for_the_same_measure():
    fine, shares = special.roots_legendre(300)
    nodes, weights = special.roots_legendre(80)
    np.testing.assert_allclose(
        polynomial.fit(fine, 79, weights=shares).christoffel(nodes), weights / 2, rtol=1e-9
    )


def test_matches_monomials_and_merges_across_chunks():
    rng = np.random.default_rng(0)
    X, Z, weights = rng.normal(size=(900, 3)), rng.normal(size=(50, 3)), rng.random(900)
    powers = np.array([each for each in product(range(4), repeat=3) if sum(each) <= 3])
    V, W = (np.prod(points[:, None] ** powers, axis=2) for points in (X, Z))
    expected = 1 / np.sum(W * np.linalg.solve((V.T * weights) @ V / weights.sum(), W.T).T, axis=1)
    rows = Rows.of(X, weights, 0)
    basis = polynomial.design(rows[:200], 3)
    moments = polynomial.merge(polynomial.summarise(basis, rows[:10]), polynomial.summarise(basis, rows[10:]))
    np.testing.assert_allclose(polynomial.finish(basis, moments).christoffel(Z), expected, rtol=1e-9)


def test_mean_inverse_is_the_basis_size_for_skewed_rows_far_from_the_origin():
    X = np.random.default_rng(0).lognormal(size=(25_000, 2)) * [1e-3, 1e5] + 1e3
    assert np.mean(1 / polynomial.fit(X, 8).christoffel(X)) == pytest.approx(math.comb(10, 2), rel=1e-6)


def test_degree_one_is_the_mahalanobis_distance():
    X = np.random.default_rng(0).gamma(2, size=(200, 4))
    centred = X - X.mean(axis=0)
    squares = np.sum(centred @ np.linalg.inv(np.cov(X.T, bias=True)) * centred, axis=1)
    np.testing.assert_allclose(polynomial.fit(X, 1).christoffel(X), 1 / (1 + squares))


def test_linear_kernel_gives_the_hat_diagonal_of_statsmodels():
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(300), rng.standard_t(4, size=(300, 4))])
    hat = OLS(rng.normal(size=300), X).fit().get_influence().hat_matrix_diag
    np.testing.assert_allclose(cf.leverage_scores(X, kernel=cf.Linear(), ridge=1e-10), hat, rtol=1e-6)
    np.testing.assert_allclose(1 / (300 * polynomial.fit(X[:, 1:], 1).christoffel(X[:, 1:])), hat)


def test_bad_input_names_its_cause():
    angles = np.arange(100.0)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for points, degree, message in [
        (circle, 2, "degree 2 vanishes"),
        (circle[:5], 2, "Too few rows"),
        (circle * [1, 0], 1, "Column 1 is constant"),
        (circle, 1.5, "whole number"),
        (circle, 90, "over the limit"),
    ]:
        with pytest.raises(cf.InputError, match=message):
            polynomial.fit(points, degree)
