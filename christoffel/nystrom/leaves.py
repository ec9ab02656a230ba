"""A cell's posterior again, on the far smaller bases of its parts, for scoring very many rows."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from christoffel.arrays import Array, rows_at
from christoffel.kernels import Against, Kernel
from christoffel.partition import Nearest, grouped

# Kernel values in a tile, so that it and its temporaries stay in cache.
_TILE = 40_000


@dataclass(frozen=True, eq=False)
class Leaves:
    """The cell's λℓ(x) = φᵀQφ + r, with φ(x) interpolated from the landmarks of the nearest leaf.

    Attributes
    ----------
    landmarks : (m, d)
        Those of all leaves, one after the other.
    turns, gains : (2, m)
        For a leaf's landmarks S, the gains times the squares of turn × k(S, x) are φᵀQφ and |φ|². Both are
        in single precision if the cell bears it.
    factors : (2,)
        On φᵀQφ and on r, fitted to the cell's own values.
    misfit, ceiling
        A row is left to the cell if r is more than ``misfit`` times its variance, or if its variance is
        above ``ceiling``.
    """

    kernel: Kernel
    centres: Array
    landmarks: Array
    turns: tuple[Array, ...]
    gains: Array
    factors: Array
    misfit: float
    ceiling: float

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def variance(self, points: Array, single: bool) -> Array:
        """λℓ, or NaN for the rows that are left to the cell."""
        return self.combined(self.terms(points, single))

    def combined(self, terms: Array) -> Array:
        """The same, given the rows' ``terms``."""
        variance: Array = self.factors @ terms
        variance[~((terms[1] <= self.misfit * variance) & (variance <= self.ceiling))] = np.nan
        return variance

    def terms(self, points: Array, single: bool) -> Array:
        """φᵀQφ and r, of shape (2, n)."""
        single &= self.gains.dtype == np.float32
        order, parts = grouped(self._nearest(points, single)[0])
        points = rows_at(points, order)
        values = (self._single if single else self._double).blocks(points)
        found = np.empty((2, len(points)), np.float32 if single else np.float64)
        for leaf, part in parts:
            turn, own, count = self.turns[leaf], self._own[leaf], part.stop - part.start
            step = -(-count // (count * len(turn) // _TILE + 1))
            for start in range(part.start, part.stop, step):
                tile = slice(start, min(start + step, part.stop))
                features = turn @ values(own, tile)
                np.matmul(self.gains[:, own], np.square(features, out=features), out=found[:, tile])
        terms = np.empty((2, len(points)))
        terms[0][order] = found[0]
        terms[1][order] = np.abs(self.kernel.diag(points) - found[1])
        return terms

    @cached_property
    def _own(self) -> list[slice]:
        ends = itertools.accumulate(map(len, self.turns), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.centres)

    @cached_property
    def _single(self) -> Against:
        return Against(self.kernel, self.landmarks, np.float32)

    @cached_property
    def _double(self) -> Against:
        return Against(self.kernel, self.landmarks)
