"""Dropping the cells and landmarks whose rows have faded, so that a model of a moving stream stays small."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Against
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.gram import NOTHING
from christoffel.nystrom.sampling import Pool


def pruned(
    cells: Cells, sums: Sequence[Array], pool: Pool, tolerance: float, rng: np.random.Generator
) -> tuple[Cells, tuple[Array, ...]]:
    """Keep what has enough weight near it to move a score by a fiftieth of the tolerance."""
    negligible = tolerance / 50 / pool.strength
    sums = [*sums, *[NOTHING] * (len(cells.bases) - len(sums))]
    alive = np.array([np.trace(part) > negligible for part in sums])
    alive[SHARED] = True
    bases = [basis for basis, keep in zip(cells.bases, alive, strict=True) if keep]
    sums = [part for part, keep in zip(sums, alive, strict=True) if keep]

    shared = cells.shared
    rows = pool.draw(4 * len(shared) + 2000).rows
    evaluate = Against(shared.kernel, shared.landmarks)
    nearby = sum(evaluate(rows.points[tile]) ** 2 @ rows.weights[tile] for tile in shared.tiles(len(rows)))
    live = shared.landmarks[nearby > negligible * shared.kernel.diag(shared.landmarks)]
    if 0 < len(live) < 0.85 * len(shared):
        empty = Basis.empty(shared.kernel, live.shape[1])
        bases[SHARED] = empty.extended(live, np.ones(len(live)), 0, len(live), rng)[0]
        overlap = bases[SHARED].overlaps([shared])[0][:, : len(sums[SHARED])]
        sums[SHARED] = overlap @ sums[SHARED] @ overlap.T
    kept = replace(cells, bases=tuple(bases), centres=cells.centres[alive[1:]], single=cells.single[alive])
    return replace(kept, local=cells.local and len(bases) > 1), tuple(sums)
