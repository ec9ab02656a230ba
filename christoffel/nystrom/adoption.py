"""Giving landmarks to the rows that escaped in the Gram pass. This catches clusters that no sample saw."""

from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.gram import NOTHING
from christoffel.partition import members
from christoffel.rows import Reservoir
from christoffel.threads import each


def adopt(
    cells: Cells, held: Reservoir, strength: float, worth: float, largest: int, rng: np.random.Generator
) -> tuple[Cells, list[Array]]:
    """The cells with more landmarks, but no basis past ``largest``, and the held rows' sums in them.

    Landmarks are added for as long as they uncover enough weight to move a score by the share ``worth``.
    """
    bases, sums = list(cells.bases), [NOTHING] * len(cells.bases)
    homes = cells.route(held.rows.points)[0] if cells.local else np.full(len(held.rows), SHARED)

    def take(job: tuple[tuple[int, Array], np.random.Generator]) -> None:
        (cell, index), own_rng = job
        basis, own = bases[cell], replace(held, rows=held.rows[index], importance=held.importance[index])
        # The candidates' features are all in memory at once.
        some = own.at_most(max(4096, 2**25 // (len(basis) + 1))).sample()
        most = min(largest, 2 * len(basis) + 500)
        bases[cell] = basis.extended(some.points, strength * some.weights, worth / 2, most, own_rng, worth)[0]
        rows = own.sample()
        sums[cell] = bases[cell].gram(rows.points, rows.weights, bool(cells.single[cell]))

    groups = list(members(homes))
    each(take, list(zip(groups, rng.spawn(len(groups)), strict=True)))
    return replace(cells, bases=tuple(bases)), sums
