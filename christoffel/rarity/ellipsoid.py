"""The Christoffel function of degree 1 of the central rows: a robust Mahalanobis distance.

A tight cluster of odd rows supports itself in any fit that includes it, so its leverage is ordinary.
It is left out of this one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.linalg import column_squares
from christoffel.rarity.columns import quantile

_CENTRAL = 0.75
_STEPS = 3
_RIDGE = 0.01
# A column that is mostly zero is constant in the central rows, but its other values are not wild.
_LEAST_VARIANCE = 0.05
# Wider tables keep half this many axes, and one variance for all other directions.
_FULL_RANK = 64


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The squared distance of y from ``centre`` is |axes y|² if ``rest`` is 0, else rest |y|² − |axes y|²."""

    centre: Array
    axes: Array
    rest: float

    @classmethod
    def central(cls, offsets: Array, weights: Array, rng: np.random.Generator) -> Ellipsoid:
        """Fit the three quarters of the weight that lie closest, by concentration steps.

        Each half of the rows is measured by the other half's fit. A row therefore cannot vouch for
        itself, and the distances of the outer rows are like those of new rows.
        """
        offsets = offsets.clip(-1e4, 1e4)
        halves = np.array_split(rng.permutation(len(weights)), 2)

        def fit(index: Array) -> Ellipsoid:
            kept = index[squares[index] <= quantile(squares[index], weights[index], _CENTRAL)]
            return cls._of(offsets[:, kept], weights[kept], rng)

        squares = column_squares(offsets)
        for _ in range(_STEPS if len(weights) > 8 else 0):
            for other, index in zip([fit(half) for half in halves], halves[::-1], strict=True):
                squares[index] = other.squares(offsets[:, index])
        return fit(np.arange(len(weights)))

    @classmethod
    def _of(cls, offsets: Array, weights: Array, rng: np.random.Generator) -> Ellipsoid:
        width, shares = len(offsets), weights / weights.sum()
        centre = offsets @ shares
        root = (offsets - centre[:, None]) * np.sqrt(shares)
        ridge = _RIDGE + min(1.0, width * (shares @ shares)) ** 2
        if width <= _FULL_RANK:
            covariance = root @ root.T
            np.fill_diagonal(covariance, covariance.diagonal().clip(_LEAST_VARIANCE))
            variances, axes = np.linalg.eigh(covariance)
            return cls(centre, (axes / np.sqrt(variances.clip(0) + ridge)).T.copy(), 0.0)
        span = rng.normal(size=(width, _FULL_RANK // 2))
        for _ in range(2):
            span = np.linalg.qr(root @ (root.T @ span))[0]
        projected = span.T @ root
        variances, axes = np.linalg.eigh(projected @ projected.T)
        others = max(0.0, column_squares(root).sum() - variances.sum()) / (width - len(variances))
        rest = 1 / (max(others, _LEAST_VARIANCE) + ridge)
        relief = (rest - 1 / (variances.clip(0) + ridge)).clip(0)
        return cls(centre, (span @ axes * np.sqrt(relief)).T.copy(), float(rest))

    def squares(self, offsets: Array) -> Array:
        """The squared distance of each column of ``offsets``, in their precision."""
        centred = offsets - self.centre[:, None].astype(offsets.dtype)
        along = column_squares(self.axes.astype(offsets.dtype) @ centred)
        return np.maximum(self.rest * column_squares(centred) - along, 0) if self.rest else along

    def terms(self, offsets: Array) -> Array:
        """y_j (Σ⁻¹y)_j, of shape (d, n). They add up to the squared distance."""
        centred = offsets - self.centre[:, None]
        along = self.axes.T @ (self.axes @ centred)
        terms: Array = centred * (self.rest * centred - along if self.rest else along)
        return terms
