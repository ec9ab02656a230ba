"""The Matérn function of u², for any ν, with no Bessel call."""

import math
from functools import lru_cache

import numpy as np

from christoffel.arrays import Array

_SMALLEST_LOG = -80.0
_INTERVALS = 2**14
# The polynomials of ν = degree + 1/2, from the highest power down, without their constant term of 1.
_TERMS = [
    [2**j * math.comb(degree, j) / math.perm(2 * degree, j) for j in range(degree, 0, -1)]
    for degree in range(10)
]


def largest_square(nu: float) -> float:
    """A u² beyond which the function is below 1e-17."""
    return 1700 + 250 * nu


def matern(nu: float, squares: Array) -> Array:
    """2^(1−ν)/Γ(ν) u^ν K_ν(u), for u² from 0 to ``largest_square(nu)``. Overwrites ``squares``."""
    if nu % 1 == 0.5 and nu < 10:
        return _half_integer(int(nu), squares)
    return _interpolated(nu, squares)


def _half_integer(degree: int, squares: Array) -> Array:
    """exp(−u) times a polynomial of degree ν − 1/2."""
    u = np.sqrt(squares, out=squares)
    if not degree:
        return np.exp(np.negative(u, out=u), out=u)
    terms = _TERMS[degree]
    values: Array = u + 1 if degree == 1 else u * terms[0]
    for term in terms[1:]:
        values += term
        values *= u
    if degree > 1:
        values += 1
    values /= np.exp(u, out=u)
    return values


def _interpolated(nu: float, squares: Array) -> Array:
    """Cubic pieces in log u², in which the function is smooth even at u = 0."""
    step, pieces = _pieces(nu, squares.dtype.name)
    coincide = squares == 0 if nu < 0.5 else None
    np.maximum(squares, math.exp(_SMALLEST_LOG + step), out=squares)
    place = np.log(squares, out=squares)
    place *= 1 / step
    whole = np.floor(place)
    place -= whole
    index = whole.astype(np.intp)
    index -= round(_SMALLEST_LOG / step)
    values: Array = pieces[0].take(index, mode="clip")
    for coefficients in pieces[1:]:
        values *= place
        values += coefficients.take(index, mode="clip", out=whole)
    if coincide is not None:
        values[coincide] = 1
    return values


@lru_cache(maxsize=16)
def _pieces(nu: float, dtype: str) -> tuple[float, Array]:
    """The grid's step, and each interval's coefficients from the highest power down.

    Matérn is the mean of exp(−u²/4g) over g ~ Gamma(ν). The trapezoid rule in log g converges
    geometrically, and unlike K_ν it does not overflow at a large ν.
    """
    step = (math.log(largest_square(nu)) - _SMALLEST_LOG) / (_INTERVALS - 4)
    logs = (np.arange(_INTERVALS + 1) + round(_SMALLEST_LOG / step)) * step
    spacing = 0.25 / math.sqrt(1 + nu)
    reach = 10 / math.sqrt(nu) + 40 / nu
    mixture = np.arange(max(math.log(nu) - reach, _SMALLEST_LOG - 8), math.log(nu + nu * reach), spacing)
    shares = np.exp(nu * mixture - np.exp(mixture) - math.lgamma(nu)) * spacing
    if nu > 1:
        shares /= shares.sum()  # lgamma loses digits at a large ν, where the range holds all the mass
    values, slopes = np.zeros((2, len(logs)))
    for log_g, share in zip(mixture, shares, strict=True):
        exponent = np.exp(logs - log_g) / 4
        term = share * np.exp(-np.minimum(exponent, 200))
        values += term
        slopes -= term * exponent * step
    rise, first, last = np.diff(values), slopes[:-1], slopes[1:]
    if dtype == "float32":  # parabolas already reach its precision
        return step, np.array([rise - first, first, values[:-1]], dtype)
    return step, np.array([first + last - 2 * rise, 3 * rise - 2 * first - last, first, values[:-1]])
