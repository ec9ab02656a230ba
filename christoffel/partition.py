"""Splitting points among centres."""

from collections.abc import Iterator

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.kernels.distances import Distances


class Nearest:
    """Finds the index of each point's nearest centre, and the squared distance to it."""

    def __init__(self, centres: Array) -> None:
        middle = len(centres) // 2
        sizes = np.abs(centres - np.sort(centres, axis=0)[middle]).max(axis=1)
        self._unit = float(np.sort(sizes)[middle] or np.abs(centres).max() or 1)
        self._double = Distances(centres, 1 / self._unit, np.float64, False)
        # Single precision must resolve the gap from each centre to its neighbour.
        gaps = self._double.left @ self._double.extended(centres) + np.diag(np.full(len(centres), np.inf))
        bears = (1e-4 * self._double.left[:, -2] < gaps.min(axis=1)).all()
        self._single = Distances(centres, 1 / self._unit, np.float32, False) if bears else self._double

    def __call__(self, points: Array, single: bool = False) -> tuple[Array, Array]:
        distances = self._single if single else self._double
        (count, width), integer = distances.left.shape, np.dtype(f"i{distances.left.itemsize}")
        # The index rides in a distance's last bits, because a minimum is several times quicker than argmin.
        mask, indices = (1 << (count - 1).bit_length()) - 1, np.arange(count, dtype=integer)[:, None]
        least, upper = np.empty(len(points), integer), np.iinfo(integer).max - mask
        for run in bands(len(points), max(256, 2**16 // width)):
            right = distances.extended(points[run])
            for tile in bands(right.shape[1], max(256, 2**16 // count)):
                bits = (distances.left @ right[:, tile]).view(integer)
                bits &= upper
                bits |= indices
                bits.min(axis=0, out=least[run][tile])
        labels = (least & mask).astype(np.uint16)
        least &= upper
        return labels, np.multiply(least.view(distances.left.dtype), self._unit**2, dtype=np.float64)


def members(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each label that occurs, with the indices that have it."""
    order, parts = grouped(labels)
    return ((label, order[part]) for label, part in parts)


def grouped(labels: Array) -> tuple[Array, list[tuple[int, slice]]]:
    """The order that sorts the labels, and each label that occurs with its place in that order."""
    counts = np.bincount(labels)
    ends = np.cumsum(counts)
    # The radix sort takes a round for each byte.
    order = np.argsort(labels.astype(np.uint8) if len(counts) <= 256 else labels, kind="stable")
    found = np.flatnonzero(counts).tolist()
    return order, [(label, slice(int(ends[label] - counts[label]), int(ends[label]))) for label in found]


def cluster(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """At most ``count`` centres, by a few rounds of k-means on a draw of the weighted points."""
    drawn = points[rng.choice(len(points), 40 * count + 500, p=weights / weights.sum())]
    centres = np.unique(drawn[:count], axis=0)
    for _ in range(8):
        order, parts = grouped(Nearest(centres)(drawn, True)[0])
        starts = [part.start for _, part in parts]
        centres = np.add.reduceat(drawn[order], starts) / np.diff([*starts, len(drawn)])[:, None]
    # On a lattice, points lie exactly between two means, and rounding would decide their cell.
    spacing = np.sqrt(np.median(Nearest(centres)(drawn)[1]) / points.shape[1])
    jittered: Array = centres + 1e-4 * spacing * rng.standard_normal(centres.shape)
    return jittered
