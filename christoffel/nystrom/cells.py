"""A partition of space, with a small basis for each cell and one that all of them share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Kernel
from christoffel.linalg import column_squares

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

    def route(self, points: Array, single: bool = False) -> tuple[Array, Array]:
        """Each row's index into ``bases``, and its squared distance from that cell's centre.

        With ``single``, a row within rounding of a border may go to either side.
        """
        if not len(self.centres):
            return np.zeros(len(points), np.uint16), np.zeros(len(points))
        labels, squares = self._nearest(points, single)
        labels += 1
        return labels, squares

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.centres)


class Nearest:
    """Finds the index of each point's nearest centre, and the squared distance to it."""

    def __init__(self, centres: Array) -> None:
        few = np.sort(centres[:: len(centres) // 16 + 1], axis=0)
        self._origin = few[len(few) // 2][:, None]
        shifted = centres.T - self._origin
        norms = column_squares(shifted)
        self._right = np.vstack([-2 * shifted, norms])
        # Single precision must resolve the gap from each centre to its neighbour, and not overflow.
        gaps = norms[:, None] + norms - 2 * shifted.T @ shifted + np.diag(np.full(len(norms), np.inf))
        self._bears_single = bool((1e-5 * norms < gaps.min(axis=1)).all() and 1e-20 < norms.max() < 1e20)

    def __call__(self, points: Array, single: bool = False) -> tuple[Array, Array]:
        dtype: Any = np.float32 if single and self._bears_single else np.float64
        right = self._right.astype(dtype, copy=False)
        width, count = right.shape
        labels, squares = np.empty(len(points), np.uint16), np.empty(len(points))
        step = max(256, 2**16 // count)
        # Long runs amortise the small operations, and tiles of them keep the distances in cache.
        run = step * max(1, 2**15 // (step * width))
        distances = np.empty((min(step, len(points)), count), dtype)
        starts = np.arange(len(distances)) * count
        for first in range(0, len(points), run):
            shifted = np.subtract(points[first : first + run].T, self._origin, order="C")
            left = np.ones((width, shifted.shape[1]), dtype)
            shifted.clip(
                *(-1e15, 1e15) if dtype == np.float32 else (None, np.inf), out=left[:-1], casting="same_kind"
            )
            squares[first : first + run] = column_squares(shifted)
            for start in range(0, left.shape[1], step):
                tile = left[:, start : start + step].T
                best = np.matmul(tile, right, out=distances[: len(tile)]).argmin(axis=1)
                at = slice(first + start, first + start + len(tile))
                labels[at] = best
                squares[at] += distances.take(best + starts[: len(tile)])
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
        labels = Nearest(centres)(drawn, True)[0]
        centres = np.array([drawn[index].mean(axis=0) for _, index in members(labels)])
    # On a lattice, points lie exactly between two means, and rounding would decide their cell.
    spacing = np.sqrt(np.median(Nearest(centres)(drawn)[1]).clip(0) / points.shape[1])
    jittered: Array = centres + 1e-4 * spacing * rng.standard_normal(centres.shape)
    return jittered
