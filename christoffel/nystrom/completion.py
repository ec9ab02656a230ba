"""Extending the sums of rows that are gone to landmarks that came later.

On a sample of those rows, the new features g are regressed on the old ones: g ≈ Bᵀφ. The stored sum
H then gives the part that the regression explains, [I B]ᵀH[I B], and only the remainder rests on the
sample.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.linalg import whitener
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.gram import Gram
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import Pool, variances
from christoffel.partition import members
from christoffel.threads import each

# The regression's ridge, as a share of the model's. It tames directions that the sample barely has.
_DAMPING = 0.03
_HIGH_RANK = 1000


def completed(cells: Cells, sums: Sequence[Array], old: Pool) -> tuple[Array, ...]:
    """Sums that date from the first cells and landmarks, on their full bases. ``old`` samples their rows."""
    full, escaped = _in_cells(cells, sums, old, math.inf if cells.local else cells.misfit)
    full[SHARED] = _extended(cells.shared, sums[SHARED], old[escaped])
    return tuple(full)


def after_adoption(cells: Cells, gram: Gram, pilot: Posterior, strength: float) -> tuple[Array, ...]:
    """The Gram pass's sums, on the landmarks that were adopted after it too.

    Cells that are not local have the same landmarks as before. With no cells and a high rank, the spectrum is
    flat and the adopted landmarks say little about other rows, so the work is saved.
    """
    rank, held = len(cells.shared), gram.sample
    if cells.local:
        rows = held.sample()
        pool = Pool(rows, variances(pilot.lean(), rows.points), strength)
        return tuple(_in_cells(cells, gram.sums, pool, cells.misfit)[0])
    if len(cells.centres) or rank == len(pilot.shared) or rank > _HIGH_RANK:
        return gram.sums
    rows = held.at_most(3 * rank + 1000).sample()
    variance, residual = pilot.uncorrected(rows.points, True)[:2]
    stayed = Pool(rows, variance, strength)[residual <= cells.misfit * variance]
    return (_extended(cells.shared, gram.sums[SHARED], stayed),)


def _in_cells(cells: Cells, sums: Sequence[Array], old: Pool, misfit: float) -> tuple[list[Array], Array]:
    """The sums with the cells' own extended, and which rows of ``old`` are in none of those."""
    full, escaped = list(sums), np.ones(len(old), bool)

    def extend(group: tuple[int, Array]) -> None:
        cell, index = group
        basis, points = cells.bases[cell].first(len(sums[cell])), old.rows.points[index]
        residual = np.empty(len(index))
        for tile in basis.tiles(len(index)):
            residual[tile] = basis.residual(points[tile], basis.features(points[tile]))
        escaped[index] = residual > misfit * (old.variance[index] + 1e-300)
        full[cell] = _extended(cells.bases[cell], sums[cell], old[index[~escaped[index]]])

    if len(sums) > 1:
        earlier = replace(cells, centres=cells.centres[: len(sums) - 1])
        each(extend, list(members(earlier.route(old.rows.points)[0])))
    return full, escaped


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
