"""Splitting a solved posterior's cells into leaves, and checking them on rows that they have not seen.

A leaf interpolates its cell's features from a few landmarks of its own. That needs no pass and no new solve,
so leaves can be many, while the cells that the solve joins stay few.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.basis import Basis
from christoffel.kernels import Against
from christoffel.linalg import column_squares, lower_inverse, lower_product, narrowed, pivoted_factor
from christoffel.nystrom.audit import Error
from christoffel.nystrom.costs import leaf_plan, row_seconds
from christoffel.nystrom.leaves import Leaves
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import variances
from christoffel.partition import Nearest, cluster, grouped, members
from christoffel.rows import Rows
from christoffel.threads import spread

# The share of the sample that is held back for the check, and the fewest such rows in a cell with leaves.
_HELD, _FEWEST_HELD = 0.1, 40
# The rarest rows are the ones that people read, so this share is always left to the cells.
_RAREST = 0.004
# The misfits past which a row may be left to its cell, in tolerances, from the quickest to the safest.
_MISFITS = (1.2, 1.0, 0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.1)


def with_leaves(
    posterior: Posterior, error: Error, sample: Rows, tolerance: float, rng: np.random.Generator
) -> tuple[Posterior, Error]:
    """Add leaves where they save time on the rows that ``sample`` stands for. Their error joins ``error``."""
    cells, points = posterior.cells, sample.points
    counts, held = sample.weights / sample.own, rng.random(len(sample)) < _HELD
    plans = []
    for cell, index in members(cells.route(points, True)[0]) if len(cells.centres) else ():
        known, unseen = rng.permutation(index[~held[index]]), index[held[index]]
        count, rank = leaf_plan(len(cells.bases[cell]), points.shape[1], counts[index].sum(), len(known))
        if count and len(unseen) >= _FEWEST_HELD:
            plans.append(_Plan(cell, known, unseen, count, rank, rng.spawn(1)[0]))
    if not plans:
        return posterior, error
    truth = np.zeros(len(sample))
    truth[held] = variances(posterior, points[held]) + 1e-300
    room, ceiling = error.room(tolerance), float(np.quantile(truth[held], 1 - _RAREST))
    trials = list(spread(lambda plan: plan.tried(posterior, points, truth, tolerance), plans))
    for misfit in _MISFITS:
        leaves: list[Leaves | None] = [None] * len(cells.bases)
        errors = np.zeros(len(sample))
        for plan, trial in zip(plans, trials, strict=True):
            leaves[plan.cell], errors[plan.unseen] = trial.judged(misfit * tolerance, ceiling)
        added = Error(*np.quantile(errors[held], [0.5, 0.99]).tolist())
        if any(leaves) and added.median <= room.median and added.p99 <= room.p99:
            return replace(posterior, leaves=tuple(leaves)), error + added
    return posterior, error


@dataclass(frozen=True, eq=False)
class _Trial:
    """A cell's leaves, with their ``terms`` and the cell's own variance at rows that they have not seen.

    ``cost`` is the time of scoring a row in a leaf, over that in the cell.
    """

    leaves: Leaves
    terms: Array
    truth: Array
    cost: float

    def judged(self, misfit: float, ceiling: float) -> tuple[Leaves | None, Array]:
        """The leaves calibrated for this misfit, if they then save time, and each row's error."""
        shares = self.terms / self.truth
        shares = shares[:, shares[1] <= misfit]
        change = np.linalg.solve(shares @ shares.T + misfit**2 * np.eye(2), shares @ (1 - shares.sum(axis=0)))
        leaves = replace(self.leaves, factors=1 + change, misfit=misfit, ceiling=ceiling)
        errors = np.abs(leaves.combined(self.terms) / self.truth - 1)
        if self.cost + np.isnan(errors).mean() > 0.85:
            return None, np.zeros(len(errors))
        return leaves, np.nan_to_num(errors)


@dataclass(frozen=True, eq=False)
class _Plan:
    """``count`` leaves of about this ``rank`` for a cell, with landmarks among the ``known`` rows."""

    cell: int
    known: Array
    unseen: Array
    count: int
    rank: int
    rng: np.random.Generator

    def tried(self, posterior: Posterior, points: Array, truth: Array, tolerance: float) -> _Trial:
        known, unseen, truth = points[self.known], points[self.unseen], truth[self.unseen]
        whole, width = posterior.cells.bases[self.cell], points.shape[1]
        single = bool(posterior.cells.single[self.cell])
        centres = cluster(known, np.ones(len(known)), self.count, self.rng)
        order, parts = grouped(Nearest(centres)(known, True)[0])
        known, centres = known[order], centres[[leaf for leaf, _ in parts]]
        labels = Nearest(centres)(unseen, True)[0]
        # Each leaf's typical variance, leaning on the cell's where it has few unseen rows.
        precision = np.bincount(labels, 1 / truth, len(centres)) + np.mean(1 / truth)
        typical = (np.bincount(labels, minlength=len(centres)) + 1) / precision
        # In few columns a rank is small, and a closer fit costs little.
        stops = typical * tolerance * (0.02 if width <= 2 else 0.07)
        values = Against(whole.kernel, known, np.float32 if single else np.float64).blocks(known)
        bases = []
        for (_, part), centre, stop in zip(parts, centres, stops, strict=True):
            some = slice(part.start, min(part.stop, part.start + 2 * self.rank + 30))
            kept, whitener = _greedy(values(some, some), column_squares((known[some] - centre).T), stop)
            bases.append(Basis(whole.kernel, known[some][kept], whitener))
        landmarks = np.concatenate([basis.landmarks for basis in bases])
        turns, first = zip(*_diagonalised(whole, posterior.factors[self.cell], bases, single), strict=True)
        gains = np.array([np.concatenate(first), np.ones(len(landmarks))], turns[0].dtype)
        leaves = Leaves(whole.kernel, centres, landmarks, turns, gains, np.ones(2), 0.0, 0.0)
        seconds = np.array([row_seconds(len(basis), width) for basis in bases])[labels].mean()
        return _Trial(leaves, leaves.terms(unseen, True), truth, seconds / row_seconds(len(whole), width))


def _greedy(gram: Array, squares: Array, stop: float) -> tuple[Array, Array]:
    """The candidates of the largest residuals, down to ``stop``, and their L⁻¹. It is one call to LAPACK."""
    floor = 30 * np.finfo(gram.dtype).eps * gram.diagonal().max()
    # Most rows lie near the centre, where this rule would otherwise put few landmarks.
    scale = 2 / (1 + squares / (squares.mean() or 1))
    gram = gram * scale * scale[:, None]
    gram.flat[:: len(gram) + 1] += 1e-300
    factor, order = pivoted_factor(gram, max(stop, floor))
    kept = order[: factor.shape[1]]
    return kept, lower_inverse(factor[: len(kept)]) * scale[kept]


def _diagonalised(
    whole: Basis, factor: Array, bases: list[Basis], single: bool
) -> Iterator[tuple[Array, Array]]:
    """Each leaf's turn and first gains. With W its overlap with the cell, WᵀW and WᵀQW become diagonal."""
    dtype = np.float32 if single else np.float64
    factor = narrowed(factor, dtype)
    for group in bands(len(bases), 6):
        features = whole.features(np.concatenate([basis.landmarks for basis in bases[group]]), single)
        both = np.stack([features, lower_product(factor, features)])
        for basis in bases[group]:
            overlaps = (both[:, :, : len(basis)] @ basis.whitener.T.astype(dtype)).astype(np.float64)
            prior, covariance = overlaps.mT @ overlaps
            prior.flat[:: len(prior) + 1] += 1e-10
            root, both = np.linalg.cholesky(prior), both[:, :, len(basis) :]
            inverse = lower_inverse(root)
            values, vectors = np.linalg.eigh(inverse @ covariance @ inverse.T)
            yield ((root @ vectors).T @ basis.whitener).astype(dtype), values
