"""Removing the systematic part of the approximation's error.

The data also tells something about the residual r(x), which the approximation counts in full. So
the error is close to a function of the misfit r/λℓ, and the audit's exact values measure it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from christoffel.arrays import Array

_MISFITS = np.array([0, 0.02, 0.06, 0.15, 0.3, 0.55, 1])


@dataclass(frozen=True, eq=False)
class Calibration:
    """log(true/approximate) = g(r/λℓ) × (1 − λℓ/k), which vanishes far from the data.

    ``values`` holds the piecewise linear g at its knots: for rows scored in a cell, and then for
    rows scored in the shared basis.
    """

    values: Array = field(default_factory=lambda: np.zeros((2, len(_MISFITS))))

    @classmethod
    def fit(cls, truth: Array, variance: Array, residual: Array, prior: Array, shared: Array) -> Calibration:
        """Least squares, shrunk to no correction at the misfits that few rows have."""
        misfit, explained = _coordinates(variance, residual, prior)
        hats = np.array([np.interp(misfit, _MISFITS, row) for row in np.eye(len(_MISFITS))]).T
        noise = 0.003 + 0.3 * misfit * np.sqrt(explained)
        design = hats * (explained / noise)[:, None]
        errors = np.log((truth + 1e-300) / (variance + 1e-300)) / noise
        # Neighbouring knots are expected to have similar slopes g/misfit.
        slopes = np.diag(1 / (0.01 + _MISFITS))
        penalty = slopes**2 + 9 * np.diff(slopes[1:], axis=0).T @ np.diff(slopes[1:], axis=0)
        values = []
        for group in (~shared, shared):
            left, right = design[group], errors[group]
            trust = np.ones(len(right))
            for _ in range(4):  # Huber's weights
                fitted = np.linalg.solve((left.T * trust) @ left + penalty, (left.T * trust) @ right)
                trust = 1 / np.maximum(1, np.abs(right - left @ fitted) / 2)
            values.append(fitted)
        return cls(np.array(values))

    def corrected(self, variance: Array, residual: Array, prior: Array, shared: Array) -> Array:
        if not self.values.any():
            return variance
        misfit, explained = _coordinates(variance, residual, prior)
        misfit[shared] += 2  # the second curve, laid after the first
        explained *= np.interp(misfit, np.concatenate([_MISFITS, _MISFITS + 2]), self.values.ravel())
        corrected: Array = np.exp(explained, out=explained)
        corrected *= variance
        return np.minimum(corrected, prior, out=corrected)


def _coordinates(variance: Array, residual: Array, prior: Array) -> tuple[Array, Array]:
    return residual / (variance + 1e-300), np.maximum(1 - variance / (prior + 1e-300), 0)
