"""Each column on its own: its centre, its deviation and its smoothed histogram."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array

BINS = 511
# Both in deviations. The histogram reaches 12.8 of them to either side.
BIN_WIDTH = 0.05
_BANDWIDTH = 0.3
# Standardised values are held within this, so that their squares and sums stay finite.
_FARTHEST = 1e140


def quantile(values: Array, weights: Array, share: float) -> float:
    """The least value with at least ``share`` of the weight at or below it."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, share * total[-1])]])


@dataclass(frozen=True, eq=False)
class Frame:
    """Each column's median, and its deviation with wild values pulled in."""

    centre: Array
    deviation: Array

    @classmethod
    def of(cls, points: Array, weights: Array) -> Frame:
        centre, deviation = np.zeros((2, points.shape[1]))
        for at, column in enumerate(np.ascontiguousarray(points.T)):
            centre[at] = quantile(column, weights, 0.5)
            distances = np.abs(column - centre[at])
            apart = distances > 1e-12 * abs(centre[at])
            if apart.any():
                cap = 10 * quantile(distances[apart], weights[apart], 0.75)
                deviation[at] = cap * np.average((distances.clip(0, cap) / cap) ** 2, weights=weights) ** 0.5
        varying = deviation > 1e-140
        deviation[~varying] = np.median(deviation[varying]) if varying.any() else 1.0
        return cls(centre, deviation)

    def standardised(self, points: Array, single: bool = False) -> Array:
        """Points of shape (n, d) in deviations from the centre, as shape (d, n). ``single`` can overflow."""
        offsets: Array = np.subtract(points.T, self.centre[:, None], order="C")
        with np.errstate(over="ignore"):
            offsets *= (1 / self.deviation)[:, None]
            if single:
                return offsets.astype(np.float32)
        return offsets.clip(-_FARTHEST, _FARTHEST, out=offsets)


def histograms(offsets: Array, weights: Array) -> Array:
    """The share of the weight in each bin, of shape (d, BINS). The end bins hold all that lies beyond."""
    shares = weights / weights.sum()
    return np.stack([np.bincount(_bins(row[None])[0], shares, BINS) for row in offsets])


@dataclass(frozen=True, eq=False)
class Margins:
    """The product of the columns' densities, which notices a row that is a little odd in many of them.

    Attributes
    ----------
    near : (d, BINS)
        The share of the rows near each bin, by a Gaussian window of height 1, plus ``floor``.
    floor
        What the sample cannot tell from nothing.
    """

    near: Array
    floor: float

    @classmethod
    def of(cls, offsets: Array, weights: Array) -> Margins:
        places = np.arange(BINS) * (BIN_WIDTH / _BANDWIDTH)
        window = np.exp(-0.5 * np.minimum((places[:, None] - places) ** 2, 100))
        shares = histograms(offsets, weights)
        shares[:, [0, -1]] = 0
        floor = max(1e-3, 1 / len(weights))
        return cls((shares @ window + floor).astype(np.float32), floor)

    def densities(self, offsets: Array, shares: Array | float | None = None) -> Array:
        """``near`` at each value, less the share that the row itself put there."""
        near: Array = self.near.take(_bins(offsets), mode="clip")
        if shares is not None:
            near -= np.asarray(shares, np.float32)
            near.clip(self.floor, 2, out=near)
        return near

    def surprise(self, offsets: Array, shares: Array | float | None = None) -> Array:
        """Minus the logarithm of the product."""
        near = self.densities(offsets, shares)
        total = np.zeros(offsets.shape[1], np.float32)
        for start in range(0, len(near), 12):  # so many factors cannot underflow
            total -= np.log(near[start : start + 12].prod(axis=0))
        return total


def _bins(offsets: Array) -> Array:
    """Each value's index in a flattened array of shape (d, BINS)."""
    reach = BINS // 2
    places = offsets * (1 / BIN_WIDTH)
    places.clip(-reach, reach, out=places)
    places += reach + 0.5
    index = places.astype(np.int32)
    index += np.arange(len(offsets), dtype=np.int32)[:, None] * BINS
    return index
