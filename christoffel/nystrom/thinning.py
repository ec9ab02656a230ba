"""Importance sampling of the Gram pass: a dense cell is known well from a share of its rows.

Keeping q rows for each unit of leverage adds a relative error of about √(κ/q) to a score. The audit measures
the sharpness κ, which is about 0.35 in two columns, and far less where a score rests on many directions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.sampling import Pool
from christoffel.partition import members
from christoffel.rows import Rows

# A row is taken to have this share of the variance that it could have, in case it lies in a hole.
_FLOOR = 0.03
# The same with no cells, where there is no distance to tell a row in a gap from the others.
_BLIND_FLOOR = 0.125
# The sharpness of a tight cluster that is on its own, and of rows in a plane.
_SHARPEST = 0.35
# However little leverage a table has, the model's sample is drawn from the rows that are kept.
_FEWEST = 2**15


@dataclass(frozen=True, eq=False)
class Thinning:
    """A row is kept with the chance ``rate`` × weight × a guess at its variance.

    The guess needs no features: it is the cell's ``typical`` variance, lowered where scores are not sharp,
    and growing quickly for rows whose squared distance from the centre is past the cell's ``reach``.
    """

    rate: float
    typical: Array
    reach: Array

    @classmethod
    def of(cls, cells: Cells, pool: Pool, tolerance: float, sharpness: float) -> Thinning:
        typical, reach = np.ones((2, len(cells.bases)))
        kernel, points = cells.shared.kernel, pool.rows.points
        labels, squares = cells.route(points, True)
        prior, each_leverage = kernel.diag(points) + 1e-300, 10 / tolerance**2
        fewest = _FEWEST / (each_leverage * pool.dimension or 1)
        shares = max(min(1.7 * sharpness / _SHARPEST, 1), min(fewest, 1)) * pool.variance / prior
        for cell, index in members(labels):
            floor = _BLIND_FLOOR
            if len(cells.centres):
                reach[cell] = np.quantile(squares[index], 0.8).clip(1e-300)
                # Given the function at the centre, no row within reach has more variance than this.
                centre, edge = cells.centres[cell - 1 : cell], index[squares[index] >= reach[cell]][:32]
                known = kernel(centre, points[edge])[0] ** 2 / (prior[edge] * kernel.diag(centre) + 1e-300)
                floor = _FLOOR * (1 - known.max(initial=0))
            typical[cell] = max(
                np.average(shares[index] ** 2, weights=pool.rows.weights[index]) ** 0.5, floor
            )
        return cls(each_leverage * max(fewest, 1) * pool.strength, typical, reach)

    def apply(self, cells: Cells, rows: Rows) -> tuple[Rows, Array]:
        """The rows that are kept, and their cells."""
        ceiling = self.rate * rows.weights * cells.shared.kernel.diag(rows.points)
        if ceiling.min(initial=1) < 0.5:  # these rows need not even be routed
            rows, index = rows.thin(ceiling)
            ceiling = np.maximum(ceiling[index], 1)
        labels, squares = cells.route(rows.points, True)
        rows, index = rows.thin(ceiling * self._shares(labels, squares))
        return rows, labels[index]

    def noise(self, cells: Cells, probes: Rows, leverage: Array, sharpness: float) -> Array:
        """The relative deviation that thinning adds to the scores of rows with this leverage per weight."""
        guess = self._shares(*cells.route(probes.points)) * cells.shared.kernel.diag(probes.points) + 1e-300
        skipped = np.maximum(1 - self.rate * probes.own * guess, 0)
        deviation: Array = np.sqrt(sharpness * skipped * leverage / (self.rate * guess))
        return deviation

    def _shares(self, labels: Array, squares: Array) -> Array:
        beyond = (squares / self.reach.take(labels)).clip(1, 1e6)
        shares: Array = (self.typical.take(labels) * beyond * beyond).clip(0, 1)
        return shares
