"""Kernels against their formulas."""

from typing import Any

import numpy as np
import pytest

import christoffel as cf
import oracle
from christoffel.kernels import Against

NUS = [0.05, 0.3, 0.5, 0.99, 1, 1.5, 2, 2.5, 3.7, 9.5, 10.5, 30]
CASES = [
    *[(cf.Matern(nu, 0.7), "matern", {"nu": nu, "lengthscale": 0.7}) for nu in NUS],
    (cf.Gaussian(0.7), "gaussian", {"lengthscale": 0.7}),
    (cf.Laplace(0.7), "laplace", {"lengthscale": 0.7}),
    (cf.Linear(), "linear", {}),
    (cf.Polynomial(3, 2.0), "polynomial", {"degree": 3, "lengthscale": 2.0}),
]
RADIAL = [cf.Matern(0.3, 1.0), cf.Laplace(1.0), cf.Matern(1.2, 1.0), cf.Matern(2.5, 1.0), cf.Gaussian(1.0)]
POINTS = oracle.blobs(80, 3)


@pytest.mark.parametrize(("kernel", "name", "parameters"), CASES, ids=[str(case[0]) for case in CASES])
def test_values(kernel: cf.Kernel, name: str, parameters: dict[str, Any]) -> None:
    gaps = np.geomspace(1e-9, 100, 60)[:, None]
    right = np.concatenate([POINTS, POINTS[:60] + gaps])
    truth = oracle.kernel_matrix(name, POINTS, right, **parameters)
    np.testing.assert_allclose(kernel(POINTS, right), truth, rtol=1e-11, atol=1e-10)
    np.testing.assert_allclose(kernel.diag(POINTS), truth.diagonal(), rtol=1e-12)
    single = Against(kernel, POINTS, np.float32)(right)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, truth, rtol=1e-5, atol=1e-4)


def test_matern_tends_to_gaussian() -> None:
    gaussian = oracle.kernel_matrix("gaussian", POINTS, POINTS)
    np.testing.assert_allclose(cf.Matern(1e5, 1.0)(POINTS, POINTS), gaussian, atol=1e-5)


@pytest.mark.parametrize("kernel", RADIAL, ids=str)
def test_offsets_and_sentinels_do_not_cancel(kernel: cf.Kernel) -> None:
    near = np.round(POINTS * 1024) / 1024  # so that the shifts are exact
    both = np.concatenate([near + 2.0**30, near - 2.0**36, np.full((1, 3), 1e300)])
    truth = np.zeros((161, 161))
    truth[:80, :80] = truth[80:160, 80:160] = kernel(near, near)
    truth[160, 160] = 1
    np.testing.assert_allclose(kernel(both, both), truth, atol=1e-9)


@pytest.mark.parametrize("kernel", [*RADIAL, cf.Linear(), cf.Polynomial(2, 1.0)], ids=str)
def test_no_rows(kernel: cf.Kernel) -> None:
    assert kernel(POINTS[:0], POINTS).shape == (0, 80)
    assert kernel(POINTS, POINTS[:0]).shape == (80, 0)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        (cf.Matern, {"nu": 0}, "nu must be .* not 0"),
        (cf.Matern, {"nu": np.inf}, "nu must be a finite"),
        (cf.Gaussian, {"lengthscale": -1}, "lengthscale must be .* not -1"),
        (cf.Laplace, {"lengthscale": "wide"}, "lengthscale must be .* not 'wide'"),
        (cf.Polynomial, {"degree": 1.5}, "degree must be a whole number"),
    ],
)
def test_bad_parameters(kind: Any, parameters: dict[str, Any], message: str) -> None:
    with pytest.raises(cf.InputError, match=message):
        kind(**parameters)


def test_a_missing_lengthscale_is_named() -> None:
    with pytest.raises(cf.InputError, match="no lengthscale"):
        cf.Matern()(POINTS, POINTS)
