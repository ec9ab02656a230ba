"""Sobolev kernels, tabulated from their Fourier transform."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np

from christoffel.arrays import Array, require_positive
from christoffel.errors import InputError
from christoffel.kernels.radial import Radial, check_lengthscale, known_lengthscale

# The table's first node, and its step, in the logarithm of the squared distance.
_SMALLEST_LOG = -64.0
_STEP = 1 / 128


@dataclass(frozen=True)
class Sobolev(Radial):
    """The kernel on ``width`` columns with transform ∝ 1/(1 + (lengthscale × ‖ω‖)^(2 order))^power.

    With power 1, its norm is ∫f² plus the squared derivatives of that order. Order 1 is the Matérn
    kernel with ν = power − width/2. A fit takes a missing lengthscale from the data.
    """

    order: int = 2
    width: int = 1
    lengthscale: float | None = None
    power: float = 1.0

    def __post_init__(self) -> None:
        for name, value in (("order", self.order), ("width", self.width)):
            if not isinstance(value, Integral) or value < 1:
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
        require_positive("power", self.power)
        check_lengthscale(self.lengthscale)
        if 2 * self.order * self.power < self.width + 1:
            raise InputError(
                f"A Sobolev kernel on {self.width} column(s) needs 2 × order × power of at least "
                f"{self.width + 1}, not {2 * self.order * self.power:g}. Raise the order."
            )

    @property
    def rate(self) -> float:
        return 1 / known_lengthscale(self.lengthscale) ** 2

    @property
    def rough(self) -> bool:
        return self.order * self.power - self.width / 2 < 1

    def coordinates(self, points: Array) -> Array:
        if (width := points.shape[1]) != self.width:
            raise InputError(
                f"This Sobolev kernel has width={self.width}, but the points have {width} columns. "
                f"Set width={width}."
            )
        return points

    def profile(self, squares: Array) -> Array:
        pieces = _pieces(self.order, self.width, self.power)
        place = np.log(np.maximum(squares, math.exp(_SMALLEST_LOG), dtype=np.float64))
        place = ((place - _SMALLEST_LOG) / _STEP).clip(0, pieces.shape[1] - 1)
        index = place.astype(np.intp)
        place -= index
        values: Array = pieces[0][index]
        for coefficients in pieces[1:]:
            values *= place
            values += coefficients[index]
        return values.astype(squares.dtype, copy=False)


@lru_cache(maxsize=16)
def _pieces(order: int, width: int, power: float) -> Array:
    """Cubic pieces in log r², from the highest power down. The last piece is zero.

    With s the order, γ the power and b(u) = B((d/2 − u)/s, γ − (d/2 − u)/s), the kernel is

        (1/2πi) ∫ (r²/4)^−u Γ(u) Γ(d/2)/Γ(d/2 − u) b(u)/b(0) du

    up a vertical line. Unlike the Fourier integral, this one decays exponentially, so the trapezoid
    rule is exact to rounding. For r < 2 the line lies left of the pole at 0, whose residue is 1.
    """
    from scipy.special import loggamma

    def log_ratio(u: Array) -> Array:
        rest = width / 2 - u
        ratio: Array = loggamma(rest / order) + loggamma(power - rest / order) - loggamma(rest)
        return ratio

    farthest = (40 + 4 * power) / math.sin(math.pi / (2 * order))
    logs = np.arange(_SMALLEST_LOG, 2 * math.log(farthest), _STEP)
    values, slopes = np.zeros((2, len(logs)))
    near = logs < math.log(4)
    for part, line, residue in ((near, -0.25, 1), (~near, 0.25, 0)):
        spacing = 0.04
        u = line + 1j * np.arange(spacing / 2, order * (15 + 2 * power), spacing)
        terms = np.exp(loggamma(u) + log_ratio(u) - log_ratio(np.zeros(1))) * spacing / math.pi
        # Nodes are evenly spaced, so the sums are polynomials in one phase.
        shifted = logs[part] - math.log(4)
        phase, start = np.exp(-1j * spacing * shifted), np.exp(-u[0] * shifted)
        values[part] = residue + (start * np.polyval(terms[::-1], phase)).real
        slopes[part] = -_STEP * (start * np.polyval((terms * u)[::-1], phase)).real
    rise, first, last = np.diff(values), slopes[:-1], slopes[1:]
    pieces = np.array([first + last - 2 * rise, 3 * rise - 2 * first - last, first, values[:-1]])
    pieces[:, -1] = 0
    return pieces
