"""Choosing cells and their landmarks, afresh or on top of earlier ones."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.costs import Effort, is_local
from christoffel.nystrom.sampling import Pool
from christoffel.partition import cluster, members
from christoffel.threads import spread

# Any table has some rows in its tails. A larger share away from every cell means that it has moved.
_FRONTIER = 0.05
# The fewest rows of the pool for each cell, and how many in all set the misfit at which a row escapes.
_ROWS_EACH = 400
_JUDGED = 4000


def grow(cells: Cells, pool: Pool, effort: Effort, rng: np.random.Generator) -> Cells:
    """Add landmarks, and cells if there are none and they pay, until the pool is fitted with this effort.

    What was there keeps its place, so earlier sums stay valid.
    """
    importance = _importance(pool)
    # The rarest rows are poorly known in any one cell, so they depend most on the shared basis.
    rare = pool.rows.weights * (pool.variance / (pool.variance.max() or 1)) ** 3
    wide = importance / importance.sum() + 0.4 * rare / (rare.sum() or 1)
    shared, share = cells.shared, 1.0
    if not len(cells.centres):
        # A first part of the shared basis shows whether the table needs fewer landmarks than most.
        part = min(effort.rank() // 2, 600 if effort.width > 3 else 400)
        shared = _fitted(shared, pool, wide, effort.shared_misfit, part, part, rng)[0]
        share = 1.0 if len(shared) >= part else len(shared) / effort.rank()
        fresh, cells = not len(cells.shared), replace(cells, bases=(shared,))
        centres = _first_centres(cells, pool, importance, effort, share, rng)
        local = fresh and is_local(int(share * effort.rank(len(centres))), effort.width, len(centres))
        cells = replace(cells.with_centres(centres), local=local)
    count = len(cells.centres)
    groups = list(members(cells.route(pool.rows.points, True)[0]))
    if count > 1:
        wide = (importance if cells.local else wide) * _border_weights(cells, pool, groups)
    most = min(max(effort.rank(count), int(1.15 * len(shared))), effort.largest_rank)
    misfit = effort.shared_misfit / (3 if cells.local else 1)
    shared, misfits = _fitted(shared, pool, wide, misfit, most, int(share * most), rng)
    bases, single = [shared, *cells.bases[1:]], cells.single.copy()
    single[SHARED] = shared.single_error(pool.rows.points, pool.variance) < effort.rounding
    if not count:
        return Cells((shared,), cells.centres, single, _escape(misfits, effort))
    most = effort.largest_local_rank(count)
    guess = int(min(share * most / 1.5, 2 * effort.local_rank(count, share))) + 8
    judged = pool.rows.weights * (_JUDGED / pool.rows.weights.sum())

    def fit_cell(job: tuple[tuple[int, Array], np.random.Generator]) -> Array:
        """Returns the misfits of some rows that stand for the cell."""
        (cell, index), own_rng = job
        part = pool[index]
        basis = _fitted(bases[cell], part, importance[index], effort.local_misfit, most, guess, own_rng)[0]
        bases[cell], single[cell] = (
            basis,
            basis.single_error(part.rows.points, part.variance) < effort.rounding,
        )
        return _misfits(basis, part[own_rng.random(len(part)) < judged[index]])

    misfits = np.concatenate(list(spread(fit_cell, zip(groups, rng.spawn(len(groups)), strict=True))))
    return replace(cells, bases=tuple(bases), single=single, misfit=_escape(misfits, effort))


def with_frontier(cells: Cells, pool: Pool, effort: Effort, rng: np.random.Generator) -> Cells:
    """Empty cells added for the rows that lie well away from every cell. With few of those, ``cells``."""
    labels, squares = cells.route(pool.rows.points)
    reach = np.zeros(len(cells.bases))
    for cell, basis in enumerate(cells.bases[1:], 1):
        if len(basis):
            # Later landmarks follow a drift, and would let one cell grow without end.
            reach[cell] = ((basis.landmarks[:24] - cells.centres[cell - 1]) ** 2).sum(axis=1).max()
    outside = squares > 1.5 * reach[labels]
    importance = _importance(pool)
    share = importance[outside].sum() / importance.sum()
    if share < _FRONTIER:
        return cells
    more = math.ceil(share * max(effort.cell_count(len(pool) // _ROWS_EACH), 8))
    return cells.with_centres(cluster(pool.rows.points[outside], importance[outside], more, rng))


def _importance(pool: Pool) -> Array:
    """The tolerance counts all rows alike and the rarest apart: weigh by both mass and leverage."""
    typical = np.average(pool.variance, weights=pool.rows.weights)
    importance: Array = pool.rows.weights * (pool.variance / (typical or 1) + 1)
    return importance


def _fitted(
    basis: Basis,
    pool: Pool,
    importance: Array,
    misfit: float,
    most: int,
    guess: int,
    rng: np.random.Generator,
) -> tuple[Basis, Array]:
    """The basis extended to a mean misfit, and the misfits of the candidates."""
    size = min(4 * guess + 200, 2 * guess + 4000)
    drawn = replace(pool, rows=replace(pool.rows, weights=importance)).draw(size, importance)
    variance = drawn.variance + 1e-300
    shares = drawn.rows.weights / drawn.rows.weights.sum()
    basis, residual = basis.extended(drawn.rows.points, shares / variance, misfit, most, rng)
    return basis, residual / variance


def _border_weights(cells: Cells, pool: Pool, groups: list[tuple[int, Array]]) -> Array:
    """Only what lies near a border passes between cells. The more leverage a cell holds, the less is near."""
    weights, leverages = np.ones(len(pool)), pool.leverages
    # Rows inside a cell matter a little, if they may escape to the shared basis.
    inner, fall = (2e-4, 2.5) if cells.local else (0.01, 4)
    for cell, index in groups:
        centre = cells.centres[cell - 1]
        others = np.delete(cells.centres, cell - 1, axis=0) - centre
        squares = np.einsum("ij,ij->i", others, others) + 1e-300
        near = np.argsort(squares)[:16]
        margins = (squares[near] / 2 - (pool.rows.points[index] - centre) @ others[near].T) / np.sqrt(
            squares[near]
        )
        inward = index[np.argsort(margins.min(axis=1))]
        passed = np.cumsum(leverages[inward])
        weights[inward] = inner + np.exp(-fall * passed / np.sqrt(passed[-1] + 1e-300))
    return weights


def _misfits(basis: Basis, pool: Pool) -> Array:
    misfits: Array = basis.residual(pool.rows.points, basis.features(pool.rows.points)) / (
        pool.variance + 1e-300
    )
    return misfits


def _escape(misfits: Array, effort: Effort) -> float:
    """On a flat spectrum every row has a large misfit, and only the unusual ones are worth holding."""
    return max(effort.escape, min(0.9, float(np.quantile(misfits, 0.995))))


def _first_centres(
    cells: Cells, pool: Pool, importance: Array, effort: Effort, share: float, rng: np.random.Generator
) -> Array:
    """Centres for a model that has none, if they will save more time than they cost."""
    count = effort.cell_count(len(pool) // _ROWS_EACH, share)
    if not count:
        return cells.centres
    centres = cluster(pool.rows.points, importance, count, rng)
    # Cells only pay if a small basis fits one. On a flat spectrum none does, so try a few.
    some = pool.rekeyed(rng).draw(1500 * count, importance)
    labels = replace(cells, centres=centres).route(some.rows.points, True)[0]
    most = 4 * effort.largest_local_rank(count) // 3

    def tried(job: tuple[tuple[int, Array], np.random.Generator]) -> Array:
        (_, index), own_rng = job
        known, unseen = some[index[::2]], some[index[1::2][:200]]
        basis = Basis.empty(cells.shared.kernel, effort.width)
        basis = _fitted(basis, known, known.rows.weights, effort.escape / 5, most, most // 2, own_rng)[0]
        return _misfits(basis, unseen)

    largest = sorted(members(labels), key=lambda group: len(group[1]))[-2:]
    misfits = list(spread(tried, zip(largest, rng.spawn(len(largest)), strict=True)))
    # In very many columns a cell fits only the repeats of its landmarks, so it must know nearly all rows.
    typical = np.quantile(np.concatenate(misfits), 0.8 if effort.width > 100 else 0.5)
    return centres if typical < effort.escape else cells.centres
