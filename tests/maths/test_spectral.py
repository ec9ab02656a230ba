import math

import numpy as np
import pytest
from scipy import integrate, special

from christoffel.density import PolynomialSpectrum, from_christoffel, spectrum_of, to_christoffel
from christoffel.errors import InputError
from christoffel.kernels import Matern, Sobolev


@pytest.mark.parametrize(("width", "q0"), [(1, 2.524166), (2, 4.538903), (3, 6.778206)])
def test_q0_and_the_limit_of_D(width, q0):
    spectrum = spectrum_of(Matern(1.5, 0.2), width)
    assert spectrum.q0 == pytest.approx(q0, abs=1e-6)
    assert spectrum.exponent == pytest.approx(width / (3 + width))
    assert spectrum.D(1e-12) * q0 / 1e-12**spectrum.exponent == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize(("nu", "d"), [(0.5, 1), (1.3, 2), (4.0, 5)])
def test_matern_spectrum_and_D_match_quadrature(nu, d):
    c = (
        2**d
        * math.pi ** (d / 2)
        * math.gamma(nu + d / 2)
        * (2 * nu) ** nu
        / (math.gamma(nu) * 0.7 ** (2 * nu))
    )

    def transform(r):
        return c * (2 * nu / 0.7**2 + r**2) ** -(nu + d / 2)

    radial = integrate.quad(lambda r: r ** (d - 1) * transform(r) / (1e-3 + transform(r)), 0, np.inf)[0]
    spectrum = spectrum_of(Matern(nu, 0.7), d)
    assert spectrum(np.ones((1, d)))[0] == pytest.approx(transform(d**0.5))
    area = 2 * math.pi ** (d / 2) / math.gamma(d / 2)
    assert spectrum.D(1e-3) == pytest.approx((2 * math.pi) ** d / (area * radial), rel=1e-6)


def test_general_polynomial_matches_a_cartesian_sum():
    spectrum = PolynomialSpectrum((((0, 0), 1), ((1, 1), 0.5), ((4, 0), 1), ((0, 4), 2)), power=2)
    x, y = np.meshgrid(*[np.arange(-20, 20, 0.04)] * 2)
    cell, top = (0.04 / (2 * math.pi)) ** 2, x**4 + 2 * y**4
    assert spectrum.q0 == pytest.approx(cell * np.sum(1 / (1 + top**2)), rel=1e-6)
    assert 1 / spectrum.D(0.1) == pytest.approx(
        cell * np.sum(1 / (1 + 0.1 * (1 + x * y / 2 + top) ** 2)), rel=1e-6
    )


def test_stretching_a_polynomial_in_three_dimensions_scales_D():
    def stretched(factor):
        return PolynomialSpectrum((((0, 0, 0), 1), ((2, 0, 0), factor**2), ((0, 2, 0), 1), ((0, 0, 2), 1)), 3)

    assert stretched(2).D(0.01) == pytest.approx(2 * stretched(1).D(0.01))


@pytest.mark.parametrize(
    ("terms", "message"),
    [((((0,), 1), ((4,), -1)), "must be positive"), ((((0, 0), 1), ((2, 0), 1), ((0, 2), 1)), "must exceed")],
)
def test_polynomials_outside_the_class_are_refused(terms, message):
    with pytest.raises(InputError, match=message):
        PolynomialSpectrum(terms)


def test_sobolev_kernels_match_closed_forms():
    r = np.append(0, np.geomspace(1e-6, 80, 400))

    def along(kernel):
        points = np.outer(r, np.eye(kernel.width)[0])
        return kernel(points[:1], points)[0]

    u = r / 2**0.5
    np.testing.assert_allclose(along(Sobolev(2, 1, 1.0)), np.exp(-u) * (np.cos(u) + np.sin(u)), atol=1e-10)
    np.testing.assert_allclose(along(Sobolev(2, 2, 1.0)), -4 / np.pi * special.kei(r), atol=1e-8)
    np.testing.assert_allclose(along(Sobolev(2, 3, 1.0)), np.exp(-u) * np.sinc(u / np.pi), atol=1e-10)
    np.testing.assert_allclose(along(Sobolev(1, 3, 1.0, power=3)), np.exp(-r) * (1 + r), atol=1e-10)
    with pytest.raises(InputError, match="Set width=2"):
        Sobolev(2, 1, 1.0)(np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    ("kernel", "width"), [(Matern(0.5, 3.0), 1), (Matern(2.5, 0.1), 4), (Sobolev(3, 2, 0.5), 2)]
)
def test_the_tabulated_law_inverts_D(kernel, width):
    density = np.geomspace(1e-4, 1e9, 30)
    values = density * spectrum_of(kernel, width).D(1e-3 / density)
    np.testing.assert_allclose(from_christoffel(values, kernel, 1e-3, width), density, rtol=1e-4)
    np.testing.assert_allclose(to_christoffel(density, kernel, 1e-3, width), values, rtol=1e-4)
    assert np.isnan(from_christoffel(np.nan, kernel, 1e-3, width))
