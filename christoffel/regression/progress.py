"""Progressive validation: errors on rows before they were learned from."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array

_POINTS_PER_DOUBLING = 4


@dataclass(frozen=True, eq=False)
class Report:
    """Errors on unseen rows, in the targets' units. A figure that no row supports is NaN.

    Attributes
    ----------
    rows
        Rows that were learned from.
    rmse, r2, linear_rmse, linear_r2 : (t,)
        Of the regression, and of least squares on the columns measured on the same rows.
    curve_rows : (c,)
        Rows learned by the end of each stretch of the learning curve. The direct solver has no curve.
    curve_rmse, curve_linear_rmse : (c, t)
        The errors within each stretch.
    """

    rows: int
    rmse: Array
    r2: Array
    linear_rmse: Array
    linear_r2: Array
    curve_rows: Array
    curve_rmse: Array
    curve_linear_rmse: Array

    @classmethod
    def of(cls, rows: int, totals: Array, curve_rows: Array, curve: Array, scale: Array) -> Report:
        """From weighted sums of 1, y, y², the squared error and the linear one, along the axis of size 5."""
        with np.errstate(divide="ignore", invalid="ignore"):
            _, mean, square, error, linear = totals / totals[0]
            variance = np.where(square - mean**2 > 1e-12 * square + 1e-24, square - mean**2, np.nan)
            curves = np.sqrt(curve[:, 3:] / curve[:, :1]) * scale
        rmse, linear_rmse = np.sqrt(error) * scale, np.sqrt(linear) * scale
        r2, linear_r2 = 1 - error / variance, 1 - linear / variance
        return cls(rows, rmse, r2, linear_rmse, linear_r2, curve_rows, curves[:, 0], curves[:, 1])


@dataclass(frozen=True, eq=False)
class Progress:
    """Sums for a ``Report``: ``totals`` of shape (5, t), and one such array for each stretch of the curve."""

    rows: int
    totals: Array
    curve_rows: Array
    curve: Array

    @classmethod
    def empty(cls, targets: int) -> Progress:
        return cls(0, np.zeros((5, targets)), np.empty(0, np.int64), np.empty((0, 5, targets)))

    def after(self, rows: int, sums: Array, emphasis: float) -> Progress:
        """Add the sums of more rows. The curve gains a few points each time the rows double."""
        if not rows:
            return self
        rows += self.rows
        ends, curve = self.curve_rows, self.curve
        totals = self.totals + emphasis * sums
        if len(ends) and _stretch(rows) == _stretch(self.rows):
            ends, curve, sums = ends[:-1], curve[:-1], sums + curve[-1]
        return Progress(rows, totals, np.append(ends, rows), np.concatenate([curve, sums[None]]))


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The linear model to compare with: each target's normal equations, and their last solution."""

    gram: Array
    moment: Array
    solution: Array

    @classmethod
    def empty(cls, size: int, targets: int) -> LeastSquares:
        return cls(np.zeros((targets, size, size)), np.zeros((size, targets)), np.zeros((size, targets)))

    def after(self, features: Array, targets: Array, weights: Array) -> LeastSquares:
        roots = np.sqrt(weights)
        parts = (features * root[:, None] for root in roots.T)
        gram = self.gram + np.array([part.T @ part for part in parts])
        return LeastSquares(gram, self.moment + features.T @ (weights * targets), self.solution)

    def solved(self) -> LeastSquares:
        # The features are whitened, so this penalty is worth one row, and keeps the first solves sane.
        systems = self.gram + np.eye(len(self.moment))
        return replace(self, solution=np.linalg.solve(systems, self.moment.T[:, :, None])[:, :, 0].T)


def _stretch(rows: int) -> int:
    return math.ceil(_POINTS_PER_DOUBLING * math.log2(rows))
