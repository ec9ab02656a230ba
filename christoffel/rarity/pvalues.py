"""How rare a row is among the fitted rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.model import Model


@dataclass(frozen=True, eq=False)
class Rarity:
    values: Array
    below: Array

    def p_values(self, points: Array, values: Array, shares: Array | float | None = None) -> Array:
        left = values if shares is None else values - shares
        found: Array = np.interp(left, self.values, self.below) / (1 + 1e-3 * np.abs(points).max(axis=1))
        return found


def calibrate(model: Model, seed: int = 0) -> Rarity:
    left = model.left_out(model.sample_christoffel, model.sample.own)
    order = np.argsort(left)
    return Rarity(left[order], np.cumsum(model.sample.weights[order]) / model.sample.weights.sum())
