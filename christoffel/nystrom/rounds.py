"""Rounds of growing the cells and auditing them, until they pass or cannot."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from christoffel.errors import BudgetError
from christoffel.nystrom.audit import Audit, Error, audit_rows
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.costs import Effort
from christoffel.nystrom.growth import grow, with_frontier
from christoffel.nystrom.links import Links
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.sampling import Pool
from christoffel.nystrom.thinning import Thinning
from christoffel.nystrom.twins import twin_groups
from christoffel.request import Request

# An escaped row becomes a landmark if that moves a score by this share of the tolerance.
WORTH = 0.5
_LARGEST_AUDIT = 12_000


@dataclass(frozen=True, eq=False)
class Rounds:
    """The search for cells that fit a ``pool`` which stands for so many ``rows``.

    Attributes
    ----------
    faded
        A row whose own weight is below this counts as that share of a row.
    dense_rank
        The rank past which the dense solve is quicker, if that is possible at all.
    rng
        A generator for each numbered step.
    """

    request: Request
    ridge: float
    pool: Pool
    rows: int
    faded: float
    dense_rank: int | None
    rng: Callable[[int], np.random.Generator]

    def passed(self, cells: Cells, summed: bool, links: Links) -> tuple[Posterior, Thinning, Error] | None:
        """Grow these cells, which may have ``summed`` rows already. None if the dense solve is better."""
        request, pool, rng, kernel = self.request, self.pool, self.rng(2), cells.shared.kernel
        tolerance, width = request.tolerance, pool.rows.points.shape[1]
        effort = Effort(tolerance, pool.dimension, width, self.rows, request.largest_rank)
        if self.dense_rank is not None and effort.rank() >= min(self.dense_rank, request.largest_rank):
            return None
        if pool.dimension > request.largest_rank:
            raise self._beyond_budget(None, request.largest_rank)
        size = min(audit_rows(pool.dimension), request.largest_exact)
        audit, rest = Audit.prepare(kernel, pool, size, self.rng(4), self.faded)
        # Cells that served last time get the first try unchanged, which keeps a nightly model's size steady.
        unchanged = summed and self.rows < 200_000
        if len(cells.centres):
            wider = with_frontier(cells, rest, effort, rng)
            cells, unchanged = wider, wider is cells
        if not unchanged:
            cells = grow(cells, rest, effort, rng)
        while True:
            thinning = Thinning.of(cells, rest, tolerance, audit.sharpness)
            pilot, error = audit.run(cells, thinning, links, WORTH * tolerance)
            spent = not unchanged and (len(cells.shared) >= request.largest_rank or effort.boost > 100)
            spare = effort.long and len(cells.centres) and not spent
            shortfall = (error + Error.of_leaves(tolerance) if spare else error).tolerance / tolerance
            if shortfall <= 1:
                return pilot, thinning, error
            del pilot  # growth needs its memory, and that of the links
            links.clear()
            # On a flat spectrum a small audit overstates the error. A finer one may cost less than more rank.
            if not len(cells.centres) and (finer := self._finer(effort)) > 1.5 * size:
                size, twins = finer, twin_groups(kernel, pool.rows.points, pool.variance, self.rng(6))
                audit = Audit.prepare(kernel, pool, size, self.rng(4), self.faded, twins)[0]
                continue
            if len(cells.centres) and not summed and (spent or (width > 4 and shortfall > 2)):
                # Repeats can make cells look good on a flat spectrum, where no rank mends their borders.
                cells = replace(Cells.empty(kernel, width), bases=(cells.shared,))
                effort = replace(effort, boost=1.0, with_cells=False)
            elif not unchanged:
                if self.dense_rank is not None and (spent or len(cells.shared) > self.dense_rank):
                    return None
                if spent:
                    raise self._beyond_budget(error, len(cells.shared))
                effort = effort.raised(shortfall)
            cells, unchanged = grow(cells, rest, effort, rng), False

    def _finer(self, effort: Effort) -> int:
        """The rows of an audit that takes a small share of the time of the whole fit."""
        affordable = (0.15 * effort.seconds(0) / 1.5e-11) ** (1 / 3)
        return int(min(affordable, self.request.largest_exact, _LARGEST_AUDIT, len(self.pool) / 4))

    def _beyond_budget(self, error: Error | None, rank: int) -> BudgetError:
        request = self.request
        reach = "no tolerance can be met"
        if error and error.tolerance < 0.9:
            reach = f"the best within reach is --tolerance {math.ceil(error.tolerance * 1100) / 1000:g}"
        cause, remedy = "was not met, and more landmarks do not help", ""
        if rank >= request.largest_rank:
            cause = f"needs more than the {rank:,} landmarks that fit in {request.memory / 2**30:.2g} GiB"
            remedy = "--memory-limit (memory= in Python), "
        return BudgetError(
            f"A tolerance of {request.tolerance:g} {cause}. At an effective dimension of about "
            f"{self.pool.dimension:,.0f}, {reach}. Or raise {remedy}--ridge (now {self.ridge:.3g}) or "
            "--lengthscale."
        )
