"""The audit: solve a small likeness of the problem both densely and with the cells, and compare."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells
from christoffel.nystrom.gram import NOTHING, added
from christoffel.nystrom.links import Links
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import Pool
from christoffel.nystrom.solve import solve
from christoffel.nystrom.thinning import Thinning
from christoffel.partition import members
from christoffel.threads import spread

# An audit sees only some thousand rows, so it must pass with room to spare.
_MARGIN = 0.8
_MEDIAN_MARGIN = 0.85
# The exact scores are taken in single precision if that moves them by less than this.
_ROUNDING = 2e-4


@dataclass(frozen=True)
class Error:
    """Relative errors of the Christoffel function.

    Attributes
    ----------
    median, p99
        Over all rows.
    rarest
        What 95% of the rarest rows stay within.
    """

    median: float = 0.0
    p99: float = 0.0
    rarest: float = 0.0

    @property
    def tolerance(self) -> float:
        """The smallest tolerance that these figures pass."""
        return max(5 * self.median / _MEDIAN_MARGIN, self.p99 / _MARGIN, self.rarest / _MARGIN)

    @classmethod
    def of_leaves(cls, tolerance: float) -> Error:
        """What the audit of a long table sets aside, so that leaves will have `room`."""
        return cls(0.04 * tolerance, 0.33 * tolerance)

    def __add__(self, other: Error) -> Error:
        """Both errors at once, if they are independent."""
        return Error(*map(math.hypot, astuple(self), astuple(other)))

    def room(self, tolerance: float) -> Error:
        """The error that may be added to this one. Measured on many rows, it needs less of a margin."""
        median = math.sqrt(max((0.18 * tolerance) ** 2 - self.median**2, 0))
        p99 = math.sqrt(max((0.84 * tolerance) ** 2 - self.p99**2, 0))
        return Error(min(median, 0.08 * tolerance), min(p99, 0.45 * tolerance))


@dataclass(frozen=True, eq=False)
class Audit:
    """A draw by leverage that stands for the table, and exact scores under it for other rows.

    The first ``ordinary`` of the ``probes`` are a draw from all rows, and the others are rare.
    ``absent`` is the weight of each probe that the measure lacks. ``sharpness`` is for `Thinning`.
    """

    measure: Pool
    probes: Pool
    ordinary: int
    absent: Array
    sharpness: float

    @classmethod
    def prepare(
        cls,
        kernel: Kernel,
        pool: Pool,
        size: int,
        rng: np.random.Generator,
        faded: float = 0,
        twins: Array | None = None,
    ) -> tuple[Audit, Pool]:
        """The audit, and what is left of the pool to choose landmarks from.

        A probe is treated like the rows that it stands for. It may become a landmark with their chance
        of being in the pool, and it stays in the measure only where it stands for itself alone.
        A row whose own weight is below ``faded`` counts as that share of a row. Rows with the same
        number in ``twins`` count as one heavy row: a probe that met a twin in the measure, with the weight of
        thousands of other rows, would be scored far too low.
        """
        pool = pool.rekeyed(rng)
        merged, twins = (pool, np.arange(len(pool))) if twins is None else (_merged(pool, twins), twins)
        chances = pool.rows.own / pool.rows.weights
        counts = pool.rows.weights / np.maximum(pool.rows.own, faded)
        spare = 1 if len(pool) <= size and chances.min() == 1 else 0.2
        most = math.ceil(spare * np.minimum(counts, 1).sum())
        ordinary = pool.rows.draw(counts, min(2400, most))[1]
        present = pool.rows.own > faded * rng.random(len(pool)) if faded else True
        rarest = np.argsort(-pool.variance * present)[: min(500, most)]
        probed = np.concatenate([ordinary, rng.choice(rarest, (len(rarest) + 1) // 2, replace=False)])
        merged, probes = merged.rekeyed(rng), pool[probed]
        included = np.ones(len(merged), bool)
        included[twins[probed]] = len(probed) >= len(pool)
        # The other rows make up for the probes' weight: errors grow with the weight nearby.
        stays = np.maximum(1 - len(ordinary) * np.bincount(twins, counts) / counts.sum(), 0.5)
        stays[twins[rarest]] /= 2
        drawn, index = merged.rows.draw(merged.leverages, size)
        alone = index[drawn.weights == drawn.own]
        included[alone], stays[alone] = True, 1
        heavier = replace(merged.rows, weights=merged.rows.weights / stays)
        measure = replace(merged, rows=heavier)[included].draw(size)
        truth, sharpness = _exact(kernel, measure, probes.rows.points, len(ordinary))
        absent = np.where(included, 0, merged.rows.own)[twins[probed]]
        rest = np.ones(len(pool), bool)
        rest[probed] = (absent == 0) | (rng.random(len(pool)) < chances)[probed]
        audit = cls(measure, replace(probes, variance=truth), len(ordinary), absent, sharpness)
        return audit, pool[rest].rekeyed(rng)

    def run(self, cells: Cells, thinning: Thinning, links: Links, worth: float) -> tuple[Posterior, Error]:
        """The cells' calibrated posterior under the audit's measure, and its error.

        An escaped row will be adopted as a landmark if its residual has a leverage above ``worth``.
        """
        strength, probes = self.measure.strength, self.probes.rows
        posterior = solve(cells, self._sums(cells), strength, links)
        variance, residual, prior, shared = posterior.uncorrected(probes.points, True)
        own = strength * self.absent
        escaped = (residual > cells.misfit * variance) | (shared & (len(cells.centres) > 0))
        room = sum(map(len, cells.bases[1:])) if cells.local else len(cells.shared)
        adopted = self._with_room(escaped & (own * residual > worth), room)
        residual[adopted] = 0
        # A row of the table also counts itself, which the approximation sees only through its features.
        truth = self.probes.variance / (1 + own * self.probes.variance)
        variance = (variance - residual) / (1 + own * (variance - residual)) + residual
        calibration = Calibration.fit(
            *(part[~adopted] for part in (truth, variance, residual, prior, shared))
        )
        errors = (truth + 1e-300) / (calibration.corrected(variance, residual, prior, shared) + 1e-300) - 1
        draws = np.random.default_rng(0).standard_normal((8, len(errors)))
        errors = np.abs(errors + draws * thinning.noise(cells, probes, strength * truth, self.sharpness))
        median, p99 = np.quantile(errors[:, : self.ordinary], [0.5, 0.99])
        error = Error(float(median), float(p99), float(np.quantile(errors[:, self.ordinary :], 0.95)))
        return replace(posterior, calibration=calibration), error

    def _with_room(self, wanted: Array, room: int) -> Array:
        """The wanted probes, but only the rare ones if the ordinary ones stand for too many rows."""
        rows = self.measure.rows
        crowded = wanted[: self.ordinary].mean() * (rows.weights / rows.own).sum() > room
        return wanted & (np.arange(len(wanted)) >= self.ordinary) if crowded else wanted

    def _sums(self, cells: Cells) -> tuple[Array, ...]:
        rows, strength = self.measure.rows, self.measure.strength
        escaped = np.zeros(len(rows), bool)

        def total(cell: int, index: Array) -> Array:
            basis, part = cells.bases[cell], rows[index]
            features = basis.features(part.points, bool(cells.single[cell]))
            residual = basis.residual(part.points, features)
            # The residuals of the many rows that a drawn row stands for would average out. Its own
            # does not, and the dense solve sees it as noise.
            weights = part.weights / (1 + strength * (part.weights - part.own) * residual)
            if cell != SHARED and not cells.local:
                escaped[index] = residual > cells.misfit * self.measure.variance[index]
                weights[escaped[index]] = 0
            weighted: Array = features * np.sqrt(weights)
            gram: Array = weighted @ weighted.T
            return gram

        sums = [NOTHING] * len(cells.bases)
        groups = list(members(cells.route(rows.points)[0])) if len(cells.centres) else []
        for (cell, _), part in zip(groups, spread(lambda group: total(*group), groups), strict=True):
            sums[cell] = part
        rest = np.flatnonzero(escaped) if groups else np.arange(len(rows))
        return added(sums, [total(SHARED, rest)] if len(rest) else [])


def audit_rows(dimension: float) -> int:
    """Twelve rows a dimension, and fewer where that would take minutes."""
    return int(max(1200, min(12 * dimension, 3000 + 3 * dimension)))


def _merged(pool: Pool, twins: Array) -> Pool:
    """One row for each group of twins. The others tell how much of its weight is truly the group's own."""
    _, first, sizes = np.unique(twins, return_index=True, return_counts=True)
    rows, weights = pool.rows[first], np.bincount(twins, pool.rows.weights)
    own = np.where(sizes < 8, weights - rows.weights + rows.own, weights)
    return Pool(replace(rows, weights=weights, own=own), pool.variance[first], pool.strength)


def _exact(kernel: Kernel, measure: Pool, points: Array, ordinary: int) -> tuple[Array, float]:
    """The points' variance under the measure, and the mean sharpness of some of the ``ordinary`` first."""
    strength = measure.rows.weights * measure.strength
    exact = Exact.of(kernel, measure.rows.points, strength)
    some = points[: ordinary : ordinary // 96 + 1]
    known = exact.variance(some)
    single = exact.shared.single_error(some, known) < _ROUNDING

    def variance(part: Array) -> Array:
        return (
            exact.shared.residual(part, exact.shared.features(part, True)) if single else exact.variance(part)
        )

    truth = np.concatenate(list(spread(variance, np.array_split(points, 8))))
    return truth, float(np.minimum(exact.fourth_moments(some, strength) / (known**3 + 1e-300), 1).mean())
