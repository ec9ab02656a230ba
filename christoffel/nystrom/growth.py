"""Choosing cells and their landmarks, afresh or on top of earlier ones."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.nystrom.cells import SHARED, Cells, cluster, members
from christoffel.nystrom.sampling import Pool
from christoffel.threads import each

# Any table has some rows in its tails. A larger share away from every cell means that it has moved.
_FRONTIER = 0.05


@dataclass(frozen=True)
class Effort:
    """How closely the bases are to fit. A row's misfit is its residual over its variance, r/λℓ.

    Attributes
    ----------
    shared, local
        The mean misfit to reach in the shared basis and in each cell.
    escape
        The misfit at which a row leaves its cell.
    rank
        The most landmarks in the shared basis.
    rounding
        The relative error that single precision may add.
    """

    shared: float
    local: float
    escape: float
    rank: int
    rounding: float

    @classmethod
    def first(cls, tolerance: float, dimension: float) -> Effort:
        rank = (500 + 3.7 * dimension) * (0.05 / tolerance) ** 0.4
        return cls(0.4 * tolerance, 0.1 * tolerance, 2 * tolerance, int(rank), tolerance / 10)

    def raised(self, shortfall: float) -> Effort:
        """The next try, after an audit whose errors were ``shortfall`` times too large."""
        step = min(max(1.3 * shortfall, 1.6), 4)
        rank = int(self.rank * step**0.6)
        return Effort(
            self.shared / step, self.local / step**0.6, self.escape / step**0.7, rank, self.rounding
        )


def grow(cells: Cells, pool: Pool, effort: Effort, work: float, rng: np.random.Generator) -> Cells:
    """Add landmarks, and cells if there are none and they pay, until the pool is fitted with this effort.

    ``work`` is the number of rows that the passes will put through the cells. What was there keeps
    its place, so earlier sums stay valid.
    """
    importance = _importance(pool)
    # The rarest rows are poorly known in any one cell, so they depend most on the shared basis.
    rare = pool.rows.weights * (pool.variance / (pool.variance.max() or 1)) ** 3
    wide = importance / importance.sum() + 0.2 * rare / (rare.sum() or 1)
    shared, misfits = _fitted(cells.shared, pool, wide, effort.shared, effort.rank, effort.rank, rng)
    cells = replace(cells, bases=(shared, *cells.bases[1:]))
    if not len(cells.centres):
        cells = cells.with_centres(_first_centres(cells, pool, importance, effort, work, rng))
    bases, centres, single = list(cells.bases), cells.centres, cells.single.copy()
    single[SHARED] = _bears_single(shared, pool.variance, effort)
    if not len(centres):
        # On a flat spectrum every row has a large misfit; only the unusual ones are worth holding.
        return replace(cells, single=single, misfit=max(effort.escape, min(0.9, np.quantile(misfits, 0.995))))
    guess = _local_rank(len(shared), len(centres))

    def fit_cell(job: tuple[tuple[int, Array], np.random.Generator]) -> None:
        (cell, index), own_rng = job
        part = pool[index]
        bases[cell] = _fitted(bases[cell], part, importance[index], effort.local, 3 * guess, guess, own_rng)[
            0
        ]
        single[cell] = _bears_single(bases[cell], part.variance, effort)

    groups = list(members(cells.route(pool.rows.points, True)[0]))
    each(fit_cell, list(zip(groups, rng.spawn(len(groups)), strict=True)))
    return Cells(tuple(bases), centres, single, effort.escape)


def with_frontier(cells: Cells, pool: Pool, work: float, rng: np.random.Generator) -> Cells:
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
    more = math.ceil(share * max(_cell_count(cells, pool, work)[0], 8))
    return cells.with_centres(cluster(pool.rows.points[outside], importance[outside], more, rng))


def row_seconds(rank: float, width: int) -> float:
    """A rough cost of scoring one row in a basis, on one core. Only ratios of these costs matter."""
    return 1e-9 * rank * (0.026 * rank + 3.5 + 0.03 * width)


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
    drawn = replace(pool, rows=replace(pool.rows, weights=importance)).draw(4 * guess + 200, importance)
    variance = drawn.variance + 1e-300
    shares = drawn.rows.weights / drawn.rows.weights.sum()
    basis, residual = basis.extended(drawn.rows.points, shares / variance, misfit, most, rng)
    return basis, residual / variance


def _bears_single(basis: Basis, variance: Array, effort: Effort) -> bool:
    return basis.single_error() < effort.rounding * float(np.quantile(variance, 0.02))


def _local_rank(shared: int, count: int) -> int:
    """What a cell's rank tends to be, on tables of 2 to 30 columns."""
    return int(1.2 * shared * count**-0.45) + 8


def _cell_count(cells: Cells, pool: Pool, work: float) -> tuple[int, bool]:
    """The number of cells that makes the passes quickest, and whether that beats having none."""
    rank, width = len(cells.shared), cells.centres.shape[1]

    def seconds(count: int) -> float:
        local = _local_rank(rank, count)
        each_row = row_seconds(local, width) + 1e-9 * count * (0.4 + 0.025 * width)
        each_cell = 1.6e-10 * local * rank**2 + 3e-9 * local**3 + 8e-3 + 4e-10 * work
        return float(work * each_row + count * each_cell)

    counts = [
        count for count in (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384) if 400 * count < len(pool)
    ]
    count = min(counts, key=seconds, default=0)
    return count, count > 0 and seconds(count) <= work * row_seconds(rank, width)


def _first_centres(
    cells: Cells, pool: Pool, importance: Array, effort: Effort, work: float, rng: np.random.Generator
) -> Array:
    """Centres for a model that has none, if they will save more time than they cost."""
    rank, width = len(cells.shared), cells.centres.shape[1]
    count, pays = _cell_count(cells, pool, work)
    if not pays:
        return cells.centres
    centres = cluster(pool.rows.points, importance, count, rng)
    # Cells only pay if a small basis fits one. On a flat spectrum none does, so try a few.
    some = pool.rekeyed(rng).draw(1500 * count, importance)
    trial = replace(cells, centres=centres)
    most = 2 * _local_rank(rank, count)
    misfits = []
    for _, index in sorted(members(trial.route(some.rows.points, True)[0]), key=lambda group: len(group[1]))[
        -3:
    ]:
        known, unseen = some[index[::2]], some[index[1::2]]
        basis = Basis.empty(cells.shared.kernel, width)
        basis = _fitted(basis, known, known.rows.weights, 4 * effort.local, most, most // 2, rng)[0]
        unseen = unseen[np.arange(min(len(unseen), 200))]
        misfits.append(
            basis.residual(unseen.rows.points, basis.features(unseen.rows.points)) / unseen.variance
        )
    return centres if np.median(np.concatenate(misfits)) < effort.escape else cells.centres
