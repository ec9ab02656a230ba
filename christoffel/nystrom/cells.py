"""A partition of space, with a small basis for each cell and one that all of them share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Kernel

SHARED = 0


@dataclass(frozen=True, eq=False)
class Cells:
    """Near any point the kernel has a far lower rank than over the whole table.

    Attributes
    ----------
    bases
        The shared basis, then one for each centre. With no centres, every row uses the shared one.
    centres : (k, d)
        A row belongs to the cell of the nearest centre.
    single : (k + 1,)
        Whether single precision is accurate enough for each basis.
    misfit
        A row whose residual is more than this share of its variance escapes from its cell.
    """

    bases: tuple[Basis, ...]
    centres: Array
    single: Array
    misfit: float

    @classmethod
    def empty(cls, kernel: Kernel, width: int) -> Cells:
        return cls((Basis.empty(kernel, width),), np.empty((0, width)), np.zeros(1, bool), 1.0)

    @property
    def shared(self) -> Basis:
        return self.bases[SHARED]

    def with_centres(self, centres: Array) -> Cells:
        """These cells, and one with no landmarks yet for each of the new centres."""
        empty = Basis.empty(self.shared.kernel, centres.shape[1])
        return Cells(
            (*self.bases, *[empty] * len(centres)),
            np.concatenate([self.centres, centres]),
            np.concatenate([self.single, np.zeros(len(centres), bool)]),
            self.misfit,
        )

    def route(self, points: Array) -> tuple[Array, Array]:
        """Each row's index into ``bases``, and its squared distance from that cell's centre."""
        if not len(self.centres):
            return np.zeros(len(points), np.uint16), np.zeros(len(points))
        labels, squares = nearest(self.centres, points)
        labels += 1
        return labels, squares


def nearest(centres: Array, points: Array) -> tuple[Array, Array]:
    """The index of each point's nearest centre, and the squared distance to it."""
    count, width = centres.shape
    origin = np.sort(centres[:: count // 16 + 1], axis=0)
    origin = origin[len(origin) // 2]
    shifted = centres - origin
    left = np.column_stack([shifted * -2, np.einsum("ij,ij->i", shifted, shifted)])
    labels, squares = np.empty(len(points), np.uint16), np.empty(len(points))
    step = max(256, 2**16 // max(count, width))
    block = np.ones((min(step, len(points)), width + 1))
    for start in range(0, len(points), step):
        tile = slice(start, start + step)
        rows = block[: len(points[tile])]
        np.subtract(points[tile], origin, out=rows[:, :width])
        distances = rows @ left.T
        labels[tile] = best = distances.argmin(axis=1)
        squares[tile] = distances[np.arange(len(best)), best] + np.einsum("ij,ij->i", rows, rows) - 1
    return labels, squares


def members(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each label that occurs, with the indices that have it."""
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    ends = np.cumsum(counts)
    for label in np.flatnonzero(counts):
        yield int(label), order[ends[label] - counts[label] : ends[label]]


def cluster(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """At most ``count`` centres, by a few rounds of k-means on a draw of the weighted points."""
    drawn = points[rng.choice(len(points), 40 * count + 500, p=weights / weights.sum())]
    centres = np.unique(drawn[:count], axis=0)
    for _ in range(8):
        labels = nearest(centres, drawn)[0]
        centres = np.array([drawn[index].mean(axis=0) for _, index in members(labels)])
    # On a lattice, points lie exactly between two means, and rounding would decide their cell.
    spacing = np.sqrt(np.median(nearest(centres, drawn)[1]).clip(0) / points.shape[1])
    jittered: Array = centres + 1e-4 * spacing * rng.standard_normal(centres.shape)
    return jittered
