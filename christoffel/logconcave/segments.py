"""Integrals of exp φ over segments on which φ is linear."""

import math

import numpy as np

from christoffel.arrays import Array

_SERIES_BELOW = 0.1
_SERIES = np.array([[(-1) ** j / (math.factorial(j) * (j + k + 1)) for j in range(10)] for k in range(3)])


def moments(fall: Array) -> Array:
    """∫ tᵏ exp(−fall × t) dt over [0, 1], for k = 0, 1, 2 and fall ≥ 0. Of shape (3, n)."""
    safe = np.maximum(fall, _SERIES_BELOW)
    end = np.exp(-safe)
    result = np.empty((3, len(fall)))
    result[0] = (1 - end) / safe
    result[1] = (result[0] - end) / safe
    result[2] = (2 * result[1] - end) / safe
    flat = fall < _SERIES_BELOW  # where the recurrence cancels
    result[:, flat] = _SERIES @ np.vander(fall[flat], _SERIES.shape[1], increasing=True).T
    return result


def hat_integrals(knots: Array, values: Array) -> tuple[Array, Array, Array]:
    """The gradient of ∫ exp φ in φ's values at the knots, and its Hessian's diagonal and off-diagonal.

    The gradient is the mass that linear binning gives each knot, so it sums to the integral.
    """
    rise = np.diff(values)
    # Integrating down from each segment's higher end cannot overflow.
    zeroth, first, second = moments(np.abs(rise)) * (
        np.diff(knots) * np.exp(np.maximum(values[:-1], values[1:]))
    )

    def at_knots(higher: Array, lower: Array) -> Array:
        total = np.zeros(len(knots))
        total[:-1] = np.where(rise > 0, lower, higher)
        total[1:] += np.where(rise > 0, higher, lower)
        return total

    return at_knots(zeroth - first, first), at_knots(zeroth - 2 * first + second, second), first - second
