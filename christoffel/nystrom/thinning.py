"""Importance sampling of the Gram pass: a dense cell is known well from a share of its rows.

Keeping q rows for each unit of leverage adds a relative error of about √(0.35/q) to a score.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.nystrom.cells import Cells, members
from christoffel.nystrom.sampling import Pool
from christoffel.rows import Rows

# A row is taken to have at least this share of the largest variance, in case it lies in a hole.
_FLOOR = 0.04
# However little leverage a table has, the model's sample is drawn from the rows that are kept.
_FEWEST = 2**14


@dataclass(frozen=True, eq=False)
class Thinning:
    """A row is kept with the chance ``rate`` × weight × a guess at its variance.

    The guess needs no features: it is the cell's ``typical`` variance, growing quickly for rows
    whose squared distance from the centre is past the cell's ``reach``.
    """

    rate: float
    typical: Array
    reach: Array

    @classmethod
    def of(cls, cells: Cells, pool: Pool, tolerance: float) -> Thinning:
        typical, reach = np.ones((2, len(cells.bases)))
        labels, squares = cells.route(pool.rows.points, True)
        shares = pool.variance / (cells.shared.kernel.diag(pool.rows.points) + 1e-300)
        # With no cells there is no distance to tell a row in a gap from the others.
        for cell, index in members(labels) if len(cells.centres) else ():
            typical[cell] = np.sqrt(np.average(shares[index] ** 2, weights=pool.rows.weights[index]))
            reach[cell] = np.quantile(squares[index], 0.8).clip(1e-300)
        each_leverage = max(10 / tolerance**2, _FEWEST / (pool.dimension or 1))
        return cls(each_leverage * pool.strength, typical, reach)

    def apply(self, cells: Cells, rows: Rows) -> tuple[Rows, Array]:
        """The rows that are kept, and their cells."""
        ceiling = self.rate * rows.weights * cells.shared.kernel.diag(rows.points)
        if ceiling.min(initial=1) < 0.5:  # these rows need not even be routed
            rows, index = rows.thin(ceiling)
            ceiling = np.maximum(ceiling[index], 1)
        labels, squares = cells.route(rows.points, True)
        rows, index = rows.thin(ceiling * self._shares(labels, squares))
        return rows, labels[index]

    def noise(self, cells: Cells, probes: Rows, variance: Array, strength: float) -> Array:
        """The relative deviation that thinning adds to the scores of these rows."""
        guess = self._shares(*cells.route(probes.points)) * cells.shared.kernel.diag(probes.points) + 1e-300
        skipped = np.maximum(1 - self.rate * probes.own * guess, 0)
        deviation: Array = np.sqrt(0.35 * skipped * strength * variance / (self.rate * guess))
        return deviation

    def _shares(self, labels: Array, squares: Array) -> Array:
        beyond = (squares / self.reach[labels]).clip(1, 1e6)
        shares: Array = (self.typical[labels] * beyond * beyond).clip(_FLOOR, 1)
        return shares
