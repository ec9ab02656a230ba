"""The Gram pass: each cell's Σ w φφᵀ over the table, and the rows that no cell fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from christoffel.arrays import Array, rows_at
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.thinning import Thinning
from christoffel.partition import members
from christoffel.rows import Reservoir, Rows

NOTHING = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Gram:
    """What the pass has gathered. Nothing is divided by the number of rows or the ridge.

    Attributes
    ----------
    sums
        One for each basis.
    escaped
        Rows that their cell fits badly, and that are in no sum yet.
    sample
        Rows drawn from all, half by weight and half by leverage.
    """

    sums: tuple[Array, ...]
    escaped: Reservoir
    sample: Reservoir


@dataclass(frozen=True, eq=False)
class GramPass:
    """``pilot`` is the cells' posterior given a sample; it only decides which rows escape or are kept."""

    pilot: Posterior
    thinning: Thinning
    typical: float
    escaped_size: int
    sample_size: int
    sample_cut: float

    def summarise(self, rows: Rows) -> Gram:
        cells = self.pilot.cells
        rows, labels = self.thinning.apply(cells, rows)
        sums = [NOTHING] * len(cells.bases)
        variance, escaped = np.empty(len(rows)), np.empty(len(rows), bool)
        for cell, index in members(labels):
            basis = cells.bases[cell]
            sums[cell] = np.zeros((len(basis), len(basis)))
            for tile in basis.tiles(len(index)):
                at = index[tile]
                features, spread, residual = self.pilot.tile(cell, rows_at(rows.points, at), True)
                misfit = residual > cells.misfit * spread
                variance[at], escaped[at] = spread, misfit
                # Weights can be of any size, and single precision has a narrow range.
                weights = np.where(misfit, 0, rows.weights[at])
                largest = weights.max() or 1.0
                features *= np.sqrt(weights / largest).astype(features.dtype)
                sums[cell] += np.multiply(features @ features.T, largest, dtype=np.float64)
        return Gram(
            tuple(sums),
            Reservoir.of(rows[escaped], (rows.weights * variance)[escaped], self.escaped_size),
            Reservoir.of(rows, rows.weights * (variance + self.typical), self.sample_size, self.sample_cut),
        )

    def merge(self, left: Gram, right: Gram) -> Gram:
        return Gram(
            added(left.sums, right.sums), left.escaped.merge(right.escaped), left.sample.merge(right.sample)
        )


def added(left: Sequence[Array], right: Sequence[Array]) -> tuple[Array, ...]:
    """Sums over two sets of rows, of which either may date from fewer cells or landmarks.

    They are large, so ``right`` is overwritten where it can be.
    """
    sums = []
    for pair in zip_longest(left, right, fillvalue=NOTHING):
        small, large = sorted(pair, key=len)
        if len(small):
            large = large if large is pair[1] and large.flags.writeable else large.copy()
            large[: len(small), : len(small)] += small
        sums.append(large)
    return tuple(sums)
