"""The audit: solve a small likeness of the problem both densely and with the cells, and compare."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells, members
from christoffel.nystrom.gram import NOTHING, added
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import Pool
from christoffel.nystrom.solve import Links, solve
from christoffel.nystrom.thinning import Thinning
from christoffel.threads import spread

# An audit sees only some thousand rows, so it must pass with room to spare.
_MARGIN = 0.8
_MEDIAN_MARGIN = 0.9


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


@dataclass(frozen=True, eq=False)
class Audit:
    """A draw by leverage that stands for the table, and exact scores under it for other rows.

    The first ``ordinary`` of the ``probes`` are a draw from all rows, and the others are rare.
    ``absent`` is the weight of each probe that the measure lacks.
    """

    measure: Pool
    probes: Pool
    ordinary: int
    absent: Array

    @classmethod
    def prepare(
        cls, kernel: Kernel, pool: Pool, size: int, rng: np.random.Generator, faded: float = 0
    ) -> tuple[Audit, Pool]:
        """The audit, and what is left of the pool to choose landmarks from.

        A probe is treated like the rows that it stands for. It may become a landmark with their chance
        of being in the pool, and it stays in the measure only where it stands for itself alone.
        A row whose own weight is below ``faded`` counts as that share of a row.
        """
        pool = pool.rekeyed(rng)
        chances = pool.rows.own / pool.rows.weights
        counts = pool.rows.weights / np.maximum(pool.rows.own, faded)
        spare = 1 if len(pool) <= size and chances.min() == 1 else 0.2
        most = math.ceil(spare * np.minimum(counts, 1).sum())
        ordinary = pool.rows.draw(counts, min(2400, most))[1]
        present = pool.rows.own > faded * rng.random(len(pool)) if faded else True
        rarest = np.argsort(-pool.variance * present)[: min(500, most)]
        probed = np.concatenate([ordinary, rng.choice(rarest, (len(rarest) + 1) // 2, replace=False)])
        pool = pool.rekeyed(rng)
        included = np.ones(len(pool), bool)
        included[probed] = len(probed) >= len(pool)
        # The other rows make up for the probes' weight: errors grow with the weight nearby.
        stays = np.maximum(1 - len(ordinary) * counts / counts.sum(), 0.5)
        stays[rarest] /= 2
        drawn, index = pool.rows.draw(pool.leverages, size)
        alone = index[drawn.weights == drawn.own]
        included[alone], stays[alone] = True, 1
        heavier = replace(pool.rows, weights=pool.rows.weights / stays)
        measure = replace(pool, rows=heavier)[included].draw(size)
        exact = Exact.of(kernel, measure.rows.points, measure.rows.weights * pool.strength)
        probes = pool[probed]
        truth = np.concatenate(list(spread(exact.variance, np.array_split(probes.rows.points, 4))))
        absent = np.where(included[probed], 0, probes.rows.own)
        rest = pool[included | (rng.random(len(pool)) < chances)].rekeyed(rng)
        return cls(measure, replace(probes, variance=truth), len(ordinary), absent), rest

    def run(self, cells: Cells, thinning: Thinning, links: Links, worth: float) -> tuple[Posterior, Error]:
        """The cells' calibrated posterior under the audit's measure, and its error.

        An escaped row will be adopted as a landmark if its residual has a leverage above ``worth``.
        """
        strength, probes = self.measure.strength, self.probes.rows
        posterior = solve(cells, self._sums(cells), strength, links)
        variance, residual, prior, shared = posterior.uncorrected(probes.points, True)
        own = strength * self.absent
        escaped = (residual > cells.misfit * variance) | (shared & (len(cells.centres) > 0))
        adopted = self._with_room(escaped & (own * residual > worth), len(cells.shared))
        residual[adopted] = 0
        # A row of the table also counts itself, which the approximation sees only through its features.
        truth = self.probes.variance / (1 + own * self.probes.variance)
        variance = (variance - residual) / (1 + own * (variance - residual)) + residual
        calibration = Calibration.fit(
            *(part[~adopted] for part in (truth, variance, residual, prior, shared))
        )
        errors = (truth + 1e-300) / (calibration.corrected(variance, residual, prior, shared) + 1e-300) - 1
        draws = np.random.default_rng(0).standard_normal((8, len(errors)))
        errors = np.abs(errors + draws * thinning.noise(cells, probes, truth, strength))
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
            if cell != SHARED:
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
        return added(sums, [total(SHARED, rest)])
