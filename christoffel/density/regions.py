"""Where the rows lie: a test from Theorem 2's rates, and level sets of the Christoffel function."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array
from christoffel.density.law import require_law, spectrum_of
from christoffel.errors import InputError

if TYPE_CHECKING:
    from christoffel.model import Model, Scorer


@dataclass(frozen=True, eq=False)
class Support:
    """The slope of log C_λ against log λ, which tends to ``exponent`` inside the support and 1 outside."""

    fine: Scorer
    coarse: Scorer
    exponent: float

    def slope(self, points: ArrayLike, own_weights: Array | float = 0.0) -> Array:
        """The slope between the two ridges. For rows of the fit, give their weights to leave each out."""
        low, high = (
            each.left_out(each.christoffel(points), own_weights) for each in (self.fine, self.coarse)
        )
        slopes: Array = np.log(high / low) / math.log(self.coarse.ridge / self.fine.ridge)
        return slopes

    def contains(self, points: ArrayLike, own_weights: Array | float = 0.0) -> Array:
        """Whether the slope is nearer to its limit inside than to its limit outside."""
        return self.slope(points, own_weights) < (1 + self.exponent) / 2


@dataclass(frozen=True, eq=False)
class LevelSet:
    """The points with C_λ ≥ ``threshold``."""

    scorer: Scorer
    threshold: float

    def contains(self, points: ArrayLike) -> Array:
        return self.scorer.christoffel(points) >= self.threshold


def support(model: Model, factor: float = 4.0) -> Support:
    """Compare the model with itself at ``factor`` times its ridge, which needs no pass over the rows.

    The effective dimension must be far below the number of rows, or every point looks outside.
    """
    width = model.sample.points.shape[1]
    require_law(model.kernel, width)
    if not 1 < factor < math.inf:
        raise InputError(f"factor must be a finite number above 1, not {factor!r}.")
    coarse = model.with_ridge(factor * model.ridge)
    return Support(model.scorer, coarse.scorer, spectrum_of(model.kernel, width).exponent)


def level_set(model: Model, coverage: float = 0.95) -> LevelSet:
    """The level set that holds a new row with chance ``coverage``, for any kernel.

    The threshold is a weighted quantile of the leave-one-out values of the model's sample.
    """
    if not 0 < coverage < 1:
        raise InputError(f"coverage is a share such as 0.95, between 0 and 1, not {coverage!r}.")
    sample = model.sample
    values = model.left_out(model.christoffel(sample.points), sample.own)
    order = np.argsort(values)
    # The new row counts as one more, so a fit too small for the coverage excludes nothing.
    allowed = (1 - coverage) * sample.weights.sum() * (1 + 1 / model.rows)
    below = int(np.searchsorted(np.cumsum(sample.weights[order]), allowed, side="right"))
    return LevelSet(model.scorer, float(values[order[below - 1]]) if below else 0.0)
