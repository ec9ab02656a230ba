"""Extending the sums of rows that are gone to landmarks that came later.

On a sample of those rows, the new features g are regressed on the old ones: g ≈ Bᵀφ. The stored sum
H then gives the part that the regression explains, [I B]ᵀH[I B], and only the remainder rests on the
sample.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.linalg import whitener
from christoffel.nystrom.cells import SHARED, Cells, members
from christoffel.nystrom.gram import Gram
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import Pool
from christoffel.rows import Reservoir

# The regression's ridge, as a share of the model's. It tames directions that the sample barely has.
_DAMPING = 0.03
_HIGH_RANK = 1000


def completed(cells: Cells, sums: Sequence[Array], old: Pool) -> tuple[Array, ...]:
    """Sums that date from the first cells and landmarks, on their full bases. ``old`` samples their rows."""
    full = list(sums)
    escaped = np.ones(len(old), bool)
    if len(sums) > 1:
        earlier = replace(cells, centres=cells.centres[: len(sums) - 1])
        for cell, index in members(earlier.route(old.rows.points)[0]):
            basis, known, points = cells.bases[cell], len(sums[cell]), old.rows.points[index]
            residual = np.empty(len(index))
            for tile in basis.tiles(len(index)):
                residual[tile] = basis.residual(points[tile], basis.features(points[tile])[:known])
            escaped[index] = residual > cells.misfit * old.variance[index]
            full[cell] = _extended(basis, sums[cell], old[index[~escaped[index]]])
    full[SHARED] = _extended(cells.shared, sums[SHARED], old[escaped])
    return tuple(full)


def after_adoption(cells: Cells, gram: Gram, pilot: Posterior, strength: float) -> tuple[Array, ...]:
    """The Gram pass's sums, on the landmarks that were adopted after it too.

    Only a model without cells has rows in the shared sum by then. At a high rank the spectrum is flat
    and the adopted landmarks say little about other rows, so the work is saved.
    """
    rank, held = len(cells.shared), gram.sample
    if len(cells.centres) or rank == len(pilot.shared) or rank > _HIGH_RANK:
        return gram.sums
    rows = Reservoir.of(held.rows, held.importance, 3 * rank + 1000, held.cut).sample()
    variance, residual = pilot.uncorrected(rows.points, True)[:2]
    stayed = Pool(rows, variance, strength)[residual <= cells.misfit * variance]
    return (_extended(cells.shared, gram.sums[SHARED], stayed),)


def _extended(basis: Basis, stored: Array, sample: Pool) -> Array:
    known = len(stored)
    if known == len(basis) or not len(sample):
        return stored
    gram = basis.gram(sample.rows.points, sample.rows.weights * sample.strength)
    inverse = whitener(gram[:known, :known] + _DAMPING * np.eye(known))
    slopes = inverse.T @ (inverse @ gram[:known, known:])
    unexplained = np.concatenate([-slopes, np.eye(len(basis) - known)])
    cross = stored @ slopes
    corner = slopes.T @ cross + unexplained.T @ gram @ unexplained / sample.strength
    return np.block([[stored, cross], [cross.T, corner]])
