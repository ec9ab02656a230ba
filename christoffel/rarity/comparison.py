"""What moved between the fitted rows and new ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.model import Model
from christoffel.rarity.explanation import reasons
from christoffel.rarity.pvalues import Rarity
from christoffel.rows import Rows


@dataclass(frozen=True, eq=False)
class Drift:
    outside: float
    examples: Array
    shift: Array
    blame: Array


def drift(model: Model, rarity: Rarity, new: Rows, count: float, groups: Sequence[slice]) -> Drift:
    p = rarity.p_values(new.points, model.christoffel(new.points))
    outside = max(0.0, float(np.average(p < 1e-4, weights=new.weights)) - 2e-4)
    examples = np.argsort(p)[:20]
    moved = np.average(new.points, axis=0, weights=new.weights)
    shift = np.array([np.linalg.norm(moved[group]) for group in groups])
    return Drift(outside, examples, shift, reasons(model, rarity, new.points[examples], groups).mean(axis=0))
