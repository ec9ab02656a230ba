"""Putting columns on one scale.

After scaling, each number column has a variance of about 1, and so has each vector or categorical column,
summed over its block. A constant column is 0. The mean squared distance between two rows is therefore about
twice the number of table columns that vary, however wide the matrix is.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel_pipeline.tables.layout import Layout

_ROWS = 32_768
_BLOCK_VALUES = 2**21
_TAIL = 0.001
# Scaled values are held within this, so that their squares and sums stay finite.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Scaling:
    """x becomes (x − centre)/scale. ``fill`` stands in for a missing value, in the input's units."""

    centre: Array
    scale: Array
    fill: Array

    @classmethod
    def fit(cls, layout: Layout, points: Array, weights: Array, method: str = "robust") -> Scaling:
        """Estimate from a weighted sample of rows, which may hold NaN."""
        if method not in ("robust", "standard", "none"):
            raise InputError(f"scale must be robust, standard or none, not {method!r}.")
        centre, scale, fill = np.zeros(layout.width), np.ones(layout.width), np.zeros(layout.width)
        if not np.any(weights > 0):
            return cls(centre, scale, fill)
        rows, shares = _subsample(weights, _ROWS)
        tail = _tail(points[rows[:: max(len(rows) // 8192, 1)]])
        for group in layout.groups:
            at = group.columns
            if group.kind == "number":
                values = points[:, group.start]
                fill[at], centre[at], scale[at] = _robust(values, weights, rows, shares, tail)
                if method == "standard":
                    centre[at], scale[at] = _moments(*_present(values, weights))
            else:
                robust = method != "standard" and group.kind == "vector"
                centre[at], scale[at] = _block(points[:, at], weights, tail if robust else 0.0)
                fill[at] = centre[at]
        if method == "none":
            return cls(np.zeros(layout.width), np.ones(layout.width), fill)
        return cls(centre, scale, fill)

    def apply(self, matrix: Array) -> Array:
        """Scale in place. NaN stays NaN."""
        with np.errstate(over="ignore"):
            matrix -= self.centre
            matrix *= 1 / self.scale
        return np.clip(matrix, -_FARTHEST, _FARTHEST, out=matrix)


def _subsample(weights: Array, size: int) -> tuple[Array, Array]:
    """At most ``size`` rows with weights: one from each equal slice of the total, at an irregular place."""
    rows = np.flatnonzero(weights > 0)
    if len(rows) <= size:
        return rows, weights[rows]
    total = np.cumsum(weights)
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) * (total[-1] / size)
    return np.minimum(np.searchsorted(total, marks, "right"), rows[-1]), np.ones(size)


def _tail(points: Array) -> float:
    """The share to clip at each end: in a small table, a row and a half.

    Only distinct rows count, so that a weight of 2 and a repeated row give the same share.
    """
    bits = np.ascontiguousarray(points[:, :64], np.float64).view(np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = np.sort(((bits ^ (bits >> np.uint64(32))) * factors).sum(axis=1))
    return float(np.clip(1.5 / (1 + np.count_nonzero(np.diff(hashes))), _TAIL, 0.05))


def _present(values: Array, weights: Array) -> tuple[Array, Array]:
    keep = np.isfinite(values) & (weights > 0)
    return (values, weights) if keep.all() else (values[keep], weights[keep])


def _sorted(values: Array, weights: Array) -> tuple[Array, Array]:
    if weights.min() == weights.max():
        return np.sort(values), weights
    order = np.argsort(values)
    return values[order], weights[order]


def _quantiles(ordered: Array, weights: Array, *shares: float) -> Array:
    total = np.cumsum(weights)
    # The nudge keeps rounding from choosing between two rows when a share falls just between them.
    places: Array = np.searchsorted(total, np.array(shares) * total[-1] * (1 - 1e-9))
    return ordered[places]


def _moments(values: Array, weights: Array) -> tuple[float, float]:
    """Mean and deviation. A column that is constant but for rounding keeps its unit."""
    if not len(values):
        return 0.0, 1.0
    half = values / 2 - values[0] / 2
    reach = float(np.abs(half).max())
    if reach <= np.spacing(abs(values[0])):
        return float(values[0]), max(1.0, reach * 1e9)
    half /= reach
    mean = np.average(half, weights=weights)
    deviation = np.sqrt(np.average((half - mean) ** 2, weights=weights))
    return float(values[0] + reach * mean * 2), float(reach * deviation * 2)


def _reach(distances: Array, weights: Array) -> tuple[float, float]:
    """The median of the distances from the middle that are not 0, and the last one short of any sentinel.

    Sentinels lie beyond a tenfold gap, hold at most a fifth of the weight, and take very few values. Values
    of any kind count as such beyond a thousandfold gap. Quantiles alone would miss more than 0.1% of them.
    """
    total = weights.sum()
    apart = distances > 0
    if not apart.any():
        return 0.0, 0.0
    distances, weights = _sorted(distances[apart], weights[apart])
    below = np.cumsum(weights)
    for gap in np.flatnonzero(distances[1:] / 10 > distances[:-1]):
        beyond = below[-1] - below[gap]
        # Rounding errors around a value that most rows share are no scale to measure the rest by.
        if 2 * below[-1] < total and distances[gap] < 1e-12 * min(distances[gap + 1], 1.0):
            weights[: gap + 1] = 0
            continue
        if beyond > 0.2001 * total:
            continue
        few = np.count_nonzero(np.diff(distances[gap + 1 :])) < 3
        vast = distances[gap + 1] / 1000 > distances[gap]
        if (few and below[gap] >= beyond / (100 if vast else 1)) or (vast and below[gap] >= beyond):
            distances, weights = distances[: gap + 1], weights[: gap + 1]
            break
    return float(_quantiles(distances, weights, 0.5)[0]), float(distances[-1])


def _robust(
    column: Array, all_weights: Array, rows: Array, shares: Array, tail: float
) -> tuple[float, float, float]:
    """The median, and the mean and deviation after dropping sentinels and clipping the tails."""
    values, weights = _present(column[rows], shares)
    if len(rows) == _ROWS and (len(values) < 256 or np.count_nonzero(values != values[0]) < 256):
        values, weights = _present(column, all_weights)  # Too few of the rows that set the scale were drawn.
    if not len(values):
        return 0.0, 0.0, 1.0
    values, weights = _sorted(values, weights)
    middle = float(_quantiles(values, weights, 0.5)[0])
    distances = np.abs(values / 2 - middle / 2)
    usual, farthest = _reach(distances, weights)
    values, weights = values[distances <= farthest], weights[distances <= farthest]
    low, middle, high = _quantiles(values, weights, tail, 0.5, 1 - tail)
    # In a column that is almost always zero, both quantiles are zero too.
    clipped = np.clip(values, min(low, middle - 2 * usual), max(high, middle + 2 * usual))
    return middle, *_moments(clipped, weights)


def _block(points: Array, weights: Array, tail: float) -> tuple[Array, float]:
    """The mean row, and the root of the total variance. With a ``tail``, far rows are pulled in first."""
    rows, weights = _subsample(weights, max(_BLOCK_VALUES // points.shape[1], 2048))
    points = points[rows]
    complete = np.isfinite(points).all(axis=1)
    points, weights = points[complete], weights[complete]
    if not len(points):
        return np.zeros(points.shape[1]), 1.0
    middle = points[0]
    if tail:
        some, shares = _subsample(weights, 2048)
        middle = np.array([_quantiles(*_sorted(column, shares), 0.5)[0] for column in points[some].T])
    offsets = np.clip(points - middle, -_FARTHEST, _FARTHEST)
    if tail:
        radii = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        usual, farthest = _reach(radii, weights)
        weights = weights * (radii <= farthest)
        bound = max(_quantiles(*_sorted(radii, weights), 1 - tail)[0], usual)
        offsets[radii > bound] *= (bound / radii[radii > bound])[:, None]
    shares = weights / weights.sum()
    mean = shares @ offsets
    offsets -= mean
    return middle + mean, float(np.sqrt(shares @ np.einsum("ij,ij->i", offsets, offsets))) or 1.0
