"""The audit: solve a small likeness of the problem both densely and with the cells, and compare."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.calibration import Calibration
from christoffel.nystrom.cells import SHARED, Cells, members
from christoffel.nystrom.gram import NOTHING, added
from christoffel.nystrom.posterior import Links, Posterior, solve
from christoffel.nystrom.sampling import Pool
from christoffel.nystrom.thinning import Thinning
from christoffel.threads import spread

# An audit sees only some thousand rows, so it must pass with room to spare.
_MARGIN = 0.85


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
        return max(5 * self.median, self.p99, self.rarest) / _MARGIN


@dataclass(frozen=True, eq=False)
class Audit:
    """A draw by leverage that stands for the table, and exact scores under it for other rows.

    The first ``ordinary`` of the ``probes`` are a draw from all rows, and the others are rare.
    """

    measure: Pool
    probes: Pool
    ordinary: int

    @classmethod
    def prepare(
        cls, kernel: Kernel, pool: Pool, size: int, complete: bool, rng: np.random.Generator
    ) -> tuple[Audit, Pool]:
        """The audit, and what is left of the pool to choose landmarks from.

        Probes are held out, as most rows of a large table are. The rare ones stay in if the pool is
        ``complete``: then the table has no rare row that the landmarks cannot see.
        """
        pool = pool.rekeyed(rng)
        counts = pool.rows.weights / pool.rows.own
        ordinary = pool.rows.draw(counts, min(1600, len(pool) // 5 + 1))[1]
        rarest = np.argsort(-pool.variance)[: min(500, len(pool) // 5 + 1)]
        rare = rng.choice(rarest, (len(rarest) + 1) // 2, replace=False)
        probed = np.concatenate([ordinary, rare])
        unprobed = np.ones(len(pool), bool)
        unprobed[probed] = False
        measure = pool[unprobed if unprobed.any() else ~unprobed].rekeyed(rng).draw(size)
        exact = Exact.of(kernel, measure.rows.points, measure.rows.weights * pool.strength)
        probes = pool[probed]
        truth = np.concatenate(list(spread(exact.variance, np.array_split(probes.rows.points, 4))))
        if complete:
            unprobed[rarest] = True
        rest = pool[unprobed] if unprobed.any() else pool
        return cls(measure, replace(probes, variance=truth), len(ordinary)), rest

    def run(self, cells: Cells, thinning: Thinning, links: Links) -> tuple[Posterior, Error]:
        """The cells' calibrated posterior under the audit's measure, and its error."""
        strength, probes = self.measure.strength, self.probes.rows
        posterior = solve(cells, self._sums(cells), strength, links)
        variance, residual, prior, shared = posterior.uncorrected(probes.points, True)
        # A row of the table also counts itself, which the approximation sees only through its features.
        own = strength * probes.own
        truth = self.probes.variance / (1 + own * self.probes.variance)
        variance = (variance - residual) / (1 + own * (variance - residual)) + residual
        calibration = Calibration.fit(truth, variance, residual, prior, shared)
        errors = (truth + 1e-300) / (calibration.corrected(variance, residual, prior, shared) + 1e-300) - 1
        draws = np.random.default_rng(0).standard_normal((8, len(errors)))
        errors = np.abs(errors + draws * thinning.noise(cells, probes, truth, strength))
        median, p99 = np.quantile(errors[:, : self.ordinary], [0.5, 0.99])
        error = Error(float(median), float(p99), float(np.quantile(errors[:, self.ordinary :], 0.95)))
        return replace(posterior, calibration=calibration), error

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
            features = features * np.sqrt(weights)
            return features @ features.T

        sums = [NOTHING] * len(cells.bases)
        groups = list(members(cells.route(rows.points)[0])) if len(cells.centres) else []
        for (cell, _), part in zip(groups, spread(lambda group: total(*group), groups), strict=True):
            sums[cell] = part
        rest = np.flatnonzero(escaped) if groups else np.arange(len(rows))
        return added(sums, [total(SHARED, rest)])
