"""Which columns make a row rare."""

from collections.abc import Sequence

import numpy as np

from christoffel.arrays import Array
from christoffel.model import Model
from christoffel.rarity.pvalues import Rarity


def reasons(model: Model, rarity: Rarity, points: Array, groups: Sequence[slice]) -> Array:
    parts = np.column_stack([(points[:, group] ** 2).sum(axis=1) for group in groups]) + 1e-300
    shares: Array = parts / parts.sum(axis=1, keepdims=True)
    return shares
