"""Averaged kernel least mean squares with every row as a landmark (Dieuleveut and Bach).

f_t = f_(t−1) + a_t k(x_t, ·) with a_t = γ_t (y_t − f_(t−1)(x_t)), and the result is the mean of
f_0 … f_n. There is no penalty. The time grows as n², so this form is for small n.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, bands, require_positive
from christoffel.errors import InputError
from christoffel.kernels import Kernel


@dataclass(frozen=True, eq=False)
class Expansion:
    """f = Σ_i coefficients[i] k(points[i], ·). ``coefficients`` has shape (n,) or (n, t)."""

    kernel: Kernel
    points: Array
    coefficients: Array

    def predict(self, points: ArrayLike) -> Array:
        points = as_points(points, self.points.shape[1])
        result = np.empty((len(points), *self.coefficients.shape[1:]))
        for tile in bands(len(points), max(16, 2**17 // len(self.points))):
            result[tile] = self.kernel(points[tile], self.points) @ self.coefficients
        return result


def step_exponent(decay: float, smoothness: float, online: bool = False) -> float:
    """The best ζ for kernel eigenvalues that fall as i^−decay, and a target of smoothness r."""
    require_positive("decay", decay)
    require_positive("smoothness", smoothness)
    useful = min(smoothness, 1 - 1 / (2 * decay) if online else 1)
    return max(0.0, 1 - decay / (2 * decay * useful + 1))


def least_mean_squares(
    points: ArrayLike,
    targets: ArrayLike,
    kernel: Kernel,
    *,
    exponent: float = 0.0,
    online: bool = False,
    step: float | None = None,
) -> Expansion:
    """Make one pass over the rows, in their order.

    Parameters
    ----------
    targets : (n,) or (n, t)
    exponent
        ζ. With a known horizon every step is γ₀n^−ζ.
    online
        Take the steps γ₀t^−ζ, which do not depend on n.
    step
        γ₀. The default is 1/max k(x, x).
    """
    from scipy.linalg import solve_triangular

    points = as_points(points).astype(np.float64, copy=False)
    values, count = np.asarray(targets, np.float64), len(points)
    if not count or values.shape[:1] != (count,) or values.ndim > 2:
        raise InputError(
            f"There are {count} rows, but the targets have shape {values.shape}. Give one a row."
        )
    if not np.isfinite(values).all():
        raise InputError(
            f"The target of row {np.argwhere(~np.isfinite(values))[0, 0]} is not finite. Drop it."
        )
    if not 0 <= exponent <= 1:
        raise InputError(f"exponent must be from 0 to 1, not {exponent!r}.")
    diagonal = kernel.diag(points)
    largest = float(diagonal.max()) or 1.0
    step = 1 / largest if step is None else step
    require_positive("step", step)
    steps = step * (np.arange(1.0, count + 1) if online else np.full(count, float(count))) ** -exponent
    if (steps * diagonal).max() > 2:
        raise InputError(
            f"A step of {step:g} overshoots and can diverge, as k(x, x) reaches {largest:g}. "
            f"Use at most {2 * step / (steps * diagonal).max():g}."
        )
    moves = np.zeros(values.shape)
    for block in bands(count, 64):
        gram = kernel(points[block], points[: block.stop])
        errors = values[block] - gram[:, : block.start] @ moves[: block.start]
        system = gram[:, block]
        np.fill_diagonal(system, 1 / steps[block])
        moves[block] = solve_triangular(system, errors, lower=True, check_finite=False)
    return Expansion(kernel, points, (moves.T * np.arange(count, 0, -1) / (count + 1)).T)
