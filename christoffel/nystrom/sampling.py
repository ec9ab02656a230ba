"""Recursive Nyström sampling (Musco and Musco, 2017).

Over nested, growing samples, each level is scored with the model of the level below. Rows are kept
in proportion to their score, and the next model is fitted on them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.kernels import Kernel
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.solve import solve
from christoffel.partition import cluster, members
from christoffel.rows import Reservoir, Rows
from christoffel.threads import each, spread

GROWTH = 8
_FIRST_LEVEL = 400


@dataclass(frozen=True, eq=False)
class Pool:
    """A weighted sample of the table with each row's rough variance λℓ, for choosing landmarks.

    ``strength`` is 1/(λ Σ w), so that a row's leverage is strength × weight × variance.
    """

    rows: Rows
    variance: Array
    strength: float

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Array) -> Pool:
        return Pool(self.rows[index], self.variance[index], self.strength)

    @property
    def leverages(self) -> Array:
        leverages: Array = self.strength * self.rows.weights * self.variance
        return leverages

    @property
    def dimension(self) -> float:
        """One row cannot tell more than one dimension, however rough its variance or many it stands for."""
        return float(np.minimum(self.leverages, 1).sum())

    def draw(self, size: int, importance: Array | None = None) -> Pool:
        """At most ``size`` rows, by leverage unless another importance is given."""
        rows, index = self.rows.draw(self.leverages if importance is None else importance, size)
        return Pool(rows, self.variance[index], self.strength)

    def rekeyed(self, rng: np.random.Generator) -> Pool:
        """The same rows, for a draw that is independent of the earlier ones."""
        return replace(self, rows=replace(self.rows, keys=rng.random(len(self))))


def scored_pool(kernel: Kernel, sample: Rows, strength: float, most: int, rng: np.random.Generator) -> Pool:
    """Run the recursion within a sample in memory, on at most ``most`` landmarks."""
    shares = [1.0]
    while len(sample) * shares[-1] > _FIRST_LEVEL:
        shares.append(shares[-1] / GROWTH)
    # Rows that stand for many others must not be left to the last level.
    heavy = np.maximum(sample.weights / sample.weights.mean(), 1)
    order = replace(sample, keys=rng.random(len(sample)))
    model = solve(Cells.empty(kernel, sample.points.shape[1]), [np.empty((0, 0))], strength)
    for share in shares[:0:-1]:
        level = order.thin(share * heavy)[0]
        if len(level):
            model = rough_model(kernel, Pool(level, variances(model, level.points), strength), most, rng)
    if len(shares) == 1:
        model = rough_model(kernel, Pool(order, kernel.diag(order.points), strength), most, rng)
    return Pool(sample, variances(model, sample.points), strength)


def rough_model(
    kernel: Kernel, pool: Pool, most: int, rng: np.random.Generator, cell_leverage: float | None = None
) -> Posterior:
    """A model within a small factor of the truth, from a draw of the pool by leverage.

    With ``cell_leverage``, it is made of separate cells that each hold about so much. That is far quicker,
    and overstates the variance near their borders.
    """
    width = pool.rows.points.shape[1]
    dimension = pool.dimension
    if cell_leverage is None:
        cell_leverage = 100 if width <= 4 and dimension > 300 else math.inf
    count = min(int(dimension / cell_leverage), 256)
    kept = pool.draw(6 * min(most * max(count, 1), int(1.5 * dimension) + 48 * max(count, 1)) + 200)
    cells = Cells.empty(kernel, width)
    if count > 1:
        cells = cells.with_centres(cluster(kept.rows.points, np.minimum(kept.leverages, 1), count, rng))
    bases, single, sums = list(cells.bases), cells.single.copy(), [np.empty((0, 0))] * len(cells.bases)

    def fit_cell(job: tuple[tuple[int, Array], np.random.Generator]) -> None:
        (cell, index), own_rng = job
        part = kept[index]
        rank = min(most, int(1.5 * dimension * len(part) / len(kept)) + (48 if count < 2 else 24))
        importance = part.rows.weights * pool.strength / (1 + part.leverages)
        bases[cell] = basis = bases[cell].extended(part.rows.points, importance, 0, rank, own_rng)[0]
        single[cell] = basis.single_error(part.rows.points, part.variance) < 0.005
        sums[cell] = basis.gram(part.rows.points, part.rows.weights)

    groups = list(members(cells.route(kept.rows.points)[0]))
    each(fit_cell, list(zip(groups, rng.spawn(len(groups)), strict=True)))
    return solve(replace(cells, bases=tuple(bases), single=single), sums, pool.strength)


def variances(model: Posterior, points: Array) -> Array:
    """The model's variance at many points, on all CPUs."""
    step = min(2**15, max(512, -(-len(points) // 4)))
    parts = spread(
        lambda start: model.variance(points[start : start + step], True), range(0, len(points), step)
    )
    return np.concatenate([np.empty(0), *parts])


@dataclass(frozen=True, eq=False)
class Level:
    """A level too large for memory: a pass that scores a share of the table and keeps rows by leverage."""

    model: Posterior
    share: float
    typical: float
    size: int

    def summarise(self, rows: Rows) -> Reservoir:
        rows = rows.thin(self.share)[0]
        # Half of the draw goes by weight alone, because the tolerance is about all rows.
        importance = rows.weights * (self.model.variance(rows.points, True) + self.typical)
        return Reservoir.of(rows, importance, self.size)

    def merge(self, left: Reservoir, right: Reservoir) -> Reservoir:
        return left.merge(right)
