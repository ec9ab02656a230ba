"""Theorem 1 of Pauwels, Bach and Vert, C_λ(z) ~ p(z) D(λ/p(z)), read in both directions."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, require_positive
from christoffel.density.spectrum import RadialSpectrum
from christoffel.errors import InputError
from christoffel.kernels import Gaussian, Kernel, Linear, Matern, Polynomial, Sobolev

# The law needs many rows within a smoothing length, and no table has them in more columns than this.
MOST_COLUMNS = 10
LAWS = ("exact", "power")
# Christoffel values this close to their floor λ differ from it by rounding alone.
_LEAST_EXCESS = 1e-12


def require_law(kernel: Kernel | None, width: int, law: str = "exact") -> None:
    """Refuse unless Christoffel values give a density. None stands for a kernel still to be chosen."""
    if law not in LAWS:
        raise InputError(f"law must be 'exact' or 'power', not {law!r}.")
    if kernel is not None:
        _require_power_decay(kernel)
    if width > MOST_COLUMNS:
        raise InputError(
            f"{width} columns are too many dimensions for a density from Christoffel values: the law needs "
            f"many rows within a smoothing length. Keep at most {MOST_COLUMNS}, "
            "or use the log-concave density."
        )


def spectrum_of(kernel: Kernel, width: int) -> RadialSpectrum:
    """The spectral density of a Matérn or Sobolev kernel on so many columns."""
    kernel = _require_power_decay(kernel)
    if isinstance(kernel, Matern):
        return RadialSpectrum(width, 1, kernel.nu + width / 2, kernel.rate**-0.5)
    if kernel.width != width:
        raise InputError(f"This Sobolev kernel has width={kernel.width}. Set width={width}.")
    return RadialSpectrum(width, kernel.order, kernel.power, kernel.rate**-0.5)


def from_christoffel(
    values: ArrayLike, kernel: Kernel, ridge: float, width: int, law: str = "exact"
) -> Array:
    """The density p that solves p D(λ/p) = C, for each Christoffel value C. NaN stays NaN.

    ``law="power"`` solves the limit C = λ^a p^(1−a)/q₀ instead, which never falls below a floor.
    """
    spectrum, ratios = _over_ridge("Christoffel values", values, kernel, ridge, width, law)
    if law == "power":
        return np.asarray(ridge * (spectrum.q0 * ratios) ** (1 / (1 - spectrum.exponent)))
    loads, excesses, unit = _scaled_table(spectrum)
    logs = np.log(np.maximum(ratios - 1, _LEAST_EXCESS))
    return np.asarray(ridge * np.exp(_extended(logs, excesses, loads) - unit))


def to_christoffel(density: ArrayLike, kernel: Kernel, ridge: float, width: int, law: str = "exact") -> Array:
    """C = p D(λ/p), for each value p of a density."""
    spectrum, ratios = _over_ridge("Densities", density, kernel, ridge, width, law)
    if law == "power":
        return np.asarray(ridge * ratios ** (1 - spectrum.exponent) / spectrum.q0)
    loads, excesses, unit = _scaled_table(spectrum)
    logs = np.log(np.maximum(ratios, 1e-300)) + unit
    return np.asarray(ridge * (1 + np.exp(_extended(logs, loads, excesses))))


def leverage_from_density(density: ArrayLike, kernel: Kernel, ridge: float, width: int, rows: float) -> Array:
    """The leverage of rows in an equally weighted table of ``rows``, from the density at each.

    The law describes the other rows, and adding the row itself gives ηℓ/(1 + ηℓ), which is below 1.
    """
    require_positive("rows", rows)
    return 1 / (1 + rows * to_christoffel(density, kernel, ridge, width))


def _require_power_decay(kernel: Kernel) -> Matern | Sobolev:
    if isinstance(kernel, Matern | Sobolev):
        return kernel
    reason = "its spectrum is not known to fall as a power of the frequency"
    if isinstance(kernel, Gaussian):
        reason = "its spectrum falls faster than any power, and the law is not known to hold for it"
    elif isinstance(kernel, Linear | Polynomial):
        reason = "its rank is finite, so its scores depend on a few moments and not on the local density"
    raise InputError(f"The {type(kernel).__name__} kernel gives no density: {reason}. Use a Matérn kernel.")


def _over_ridge(
    name: str, values: ArrayLike, kernel: Kernel, ridge: float, width: int, law: str
) -> tuple[RadialSpectrum, Array]:
    """The kernel's spectrum and the values divided by λ, once every argument is checked."""
    require_law(kernel, width, law)
    require_positive("ridge", ridge)
    array = np.asarray(values, np.float64)
    if (array < 0).any():
        raise InputError(
            f"{name} cannot be negative, but one is {np.nanmin(array):g}. Do not pass logarithms."
        )
    return spectrum_of(kernel, width), array / ridge


def _scaled_table(spectrum: RadialSpectrum) -> tuple[Array, Array, float]:
    """The table for scale 1, and the logarithm of the volume that converts a density to that scale."""
    return *_table(spectrum.width, spectrum.order, spectrum.power), spectrum.width * math.log(spectrum.scale)


@lru_cache(maxsize=32)
def _table(width: int, order: int, power: float) -> tuple[Array, Array]:
    """log(p/λ) against log(C/λ − 1). The curve is increasing, and straight at both ends."""
    spectrum = RadialSpectrum(width, order, power, 1.0)
    loads = 3 * np.sinh(np.linspace(-2.5, 3.9, 900)) - spectrum.log_peak
    kept, lost = spectrum.split(-loads)
    return loads, np.log(lost / kept)


def _extended(places: Array, known: Array, values: Array) -> Array:
    """Linear interpolation that continues the end pieces."""
    below, above = (np.diff(values) / np.diff(known))[[0, -1]]
    beyond = below * np.minimum(places - known[0], 0) + above * np.maximum(places - known[-1], 0)
    result: Array = np.interp(places, known, values) + beyond
    return result
