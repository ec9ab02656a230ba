"""The steps of a fit. Arrays in memory and tables on a cluster both go through these.

survey → `draft` (sampling levels, cells, audit) → Gram pass → `finish` (solve)
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array, require_positive
from christoffel.basis import Basis
from christoffel.errors import BudgetError, InputError
from christoffel.exact import Exact
from christoffel.kernels import Kernel, Linear, Polynomial
from christoffel.model import Model
from christoffel.nystrom.audit import Audit, Error
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.completion import after_adoption, completed
from christoffel.nystrom.costs import Effort
from christoffel.nystrom.gram import Gram, GramPass, added, adopt
from christoffel.nystrom.growth import grow, with_frontier
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.pruning import pruned
from christoffel.nystrom.ridge import ridge_for
from christoffel.nystrom.sampling import GROWTH, Level, Pool, rough_model, scored_pool
from christoffel.nystrom.solve import Links, solve
from christoffel.nystrom.thinning import Thinning
from christoffel.passes import Runner, Survey
from christoffel.request import RIDGE, Request, require_centred, with_lengthscale
from christoffel.rows import Rows

# Up to here the dense solve is as quick as any other.
_SMALL = 2500
# An escaped row becomes a landmark if that moves a score by this share of the tolerance.
_WORTH = 0.5


@dataclass(frozen=True, eq=False)
class Draft:
    """Cells that passed the audit, and wait for the Gram pass. ``sums`` are those of earlier rows."""

    ridge: float
    rows: float
    total_weight: float
    error: Error
    gram_pass: GramPass
    sums: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Fit:
    """One model's way through the passes.

    With ``earlier``, the surveyed rows are added to that model's, whose weights are first multiplied
    by ``decay``, and its kernel and ridge replace the request's. ``name`` keeps the steps of several
    models apart in one runner.
    """

    request: Request
    survey: Survey
    earlier: Model | None = None
    decay: float = 1.0
    name: str = "scores"

    def __post_init__(self) -> None:
        require_positive("decay", self.decay)
        if self.decay > 1:
            raise InputError(f"decay is the share of its weight that an old row keeps, not {self.decay!r}.")

    def draft(self, runner: Runner, links: Links) -> Draft | Model:
        """The finished model if the dense solve is the best way, or else a draft."""
        request, earlier = self.request, self.earlier
        fresh = self.survey.reservoir.sample()
        sample = self._with_earlier(fresh)
        kernel = earlier.kernel if earlier else with_lengthscale(request.kernel, sample)
        ridge = earlier.ridge if earlier else request.ridge or RIDGE
        if request.effective_dimension and not earlier:
            wanted = request.effective_dimension
            ridge = runner.once(
                f"{self.name}-ridge",
                lambda: ridge_for(wanted, kernel, sample, self._weight, request.largest_exact, self._rng(0)),
            )
        require_centred(kernel, sample, ridge)
        complete = len(fresh) == self.survey.rows and not (earlier and earlier.sums)
        dense = complete and len(sample) <= request.largest_exact
        if request.method == "exact" and not dense:
            raise BudgetError(
                f"A dense solve of {self._rows:,.0f} rows does not fit in memory. Use method='auto'."
            )
        dense &= request.method != "nystrom" and request.landmarks is None
        if request.method == "exact" or (dense and len(sample) <= _SMALL):
            return runner.once(f"{self.name}-draft", lambda: self._exact(kernel, ridge, sample))

        def plan() -> Draft | Model:
            pool = self.pool(runner, kernel, ridge)
            draft = self._audited(kernel, ridge, pool, len(sample) // 3 if dense else None, links)
            return draft or self._exact(kernel, ridge, sample)

        return runner.once(f"{self.name}-draft", plan)

    def finish(self, draft: Draft, gram: Gram, links: Links) -> Model:
        """Solve, given the result of the draft's Gram pass."""
        gram_pass, request, earlier = draft.gram_pass, self.request, self.earlier
        pilot, joined = gram_pass.pilot, gram
        if earlier:
            joined = gram_pass.merge(gram, gram_pass.summarise(earlier.sample.scaled(self.decay).positive()))
            # An exact fit has rows in place of sums. Otherwise its sample only joins the new sample.
            gram = gram if earlier.sums else joined
        strength = 1 / (draft.ridge * draft.total_weight)
        links.prepare(pilot.cells)
        most = min(request.largest_rank, 2 * len(pilot.shared) + 500)
        cells, escaped = adopt(
            pilot.cells, gram.escaped.sample(), strength, _WORTH * request.tolerance, most, self._rng(3)
        )
        sums = added(after_adoption(cells, gram, pilot, strength), [escaped])
        if earlier and earlier.sums:
            sums = added(completed(cells, draft.sums, _sample_pool(earlier, self.decay, strength)), sums)
        posterior = replace(solve(cells, sums, strength, links), calibration=pilot.calibration)
        sample = joined.sample.sample()
        return Model(
            draft.ridge,
            draft.rows,
            draft.total_weight,
            posterior,
            request.tolerance,
            draft.error,
            sums,
            sample,
        )

    def pool(self, runner: Runner, kernel: Kernel, ridge: float) -> Pool:
        """Recursive sampling: within the survey's sample, and then by passes while it leaves gaps."""
        reservoir, strength = self.survey.reservoir, 1 / (ridge * self._weight)
        most = self.request.largest_rank // 2
        share, level = len(reservoir.rows) / self.survey.rows, 0
        while True:
            rng = self._rng(1, level)
            fresh = reservoir.sample()
            pool = scored_pool(kernel, self._with_earlier(fresh), strength, most, rng)
            # A row that stands for much leverage on its own is a sign of more like it, yet unseen. A few
            # such gaps are left to the Gram pass, which holds the rows that no cell fits.
            leverages = pool.leverages[len(pool) - len(fresh) :]
            lonely = np.minimum(leverages[leverages > 0.25], 1).sum()
            if share >= 1 or lonely < max(8, 0.02 * pool.dimension) or pool.dimension > 4 * most:
                return pool
            share, level = min(1.0, share * GROWTH), level + 1
            model = rough_model(kernel, pool, most, rng, cell_leverage=16)
            step = Level(model, share, pool.dimension * ridge, self.survey.reservoir.size)
            (reservoir,) = runner.reduce(f"{self.name}-level-{level}", [step])

    def _audited(
        self, kernel: Kernel, ridge: float, pool: Pool, dense_rank: int | None, links: Links
    ) -> Draft | None:
        """Grow the cells until they pass. None if the rank passes ``dense_rank``, where dense is quicker."""
        request, earlier, rng = self.request, self.earlier, self._rng(2)
        tolerance, width = request.tolerance, pool.rows.points.shape[1]
        dimension = pool.dimension
        effort = Effort.first(tolerance, dimension, width, self.survey.rows, request.largest_rank)
        if dense_rank is not None and effort.rank() >= min(dense_rank, request.largest_rank):
            return None
        if dimension > request.largest_rank:
            raise self._beyond_budget(ridge, dimension, None, request.largest_rank)
        # Rows that have faded would otherwise outnumber those that the model is now about.
        faded = self._weight / self._rows if self.decay < 1 else 0
        audited, largest = (
            min(_audit_rows(dimension), request.largest_exact),
            min(request.largest_exact, 12_000),
        )
        audit, rest = Audit.prepare(kernel, pool, audited, self._rng(4), faded)
        cells, sums = self._starting_cells(kernel, pool, rng)
        # Cells that served last time get the first try unchanged, which keeps a nightly model's size steady.
        unchanged = bool(sums) and effort.work < 500_000
        if len(cells.centres):
            wider = with_frontier(cells, rest, effort, rng)
            cells, unchanged = wider, wider is cells
        refined = False
        while True:
            if not (unchanged or refined):
                cells = grow(cells, rest, effort, rng)
            thinning = Thinning.of(cells, rest, tolerance)
            links.clear()
            pilot, error = audit.run(cells, thinning, links, _WORTH * tolerance)
            if error.tolerance <= tolerance:
                break
            # On a flat spectrum a small audit overstates the error. A finer one may cost less than more rank.
            finer = int(min((0.15 * effort.seconds(0) / 1.5e-11) ** (1 / 3), largest, len(pool) / 4))
            if refined := not len(cells.centres) and finer > 1.5 * audited:
                audited = finer
                audit = Audit.prepare(kernel, pool, audited, self._rng(4), faded)[0]
                continue
            if not unchanged:
                spent = len(cells.shared) >= request.largest_rank or effort.boost > 100
                # Repeats can make cells look good on a flat spectrum, where no rank mends their borders.
                if (
                    len(cells.centres)
                    and not sums
                    and (spent or (width > 4 and error.tolerance > 2 * tolerance))
                ):
                    cells = replace(Cells.empty(kernel, width), bases=(cells.shared,))
                    effort = replace(effort, boost=1.0, with_cells=False)
                    continue
                effort = effort.raised(error.tolerance / tolerance)
                if dense_rank is not None and (spent or len(cells.shared) > dense_rank):
                    return None
                if spent:
                    raise self._beyond_budget(ridge, dimension, error, len(cells.shared))
            unchanged = False
        if earlier:  # the audit cannot see the error that is already in the old sums
            old = vars(earlier.estimated_error)
            error = Error(**{name: max(value, self.decay * old[name]) for name, value in vars(error).items()})
        typical = pool.dimension * ridge
        size = max(2**13, min(int(max(2**14, 40 * dimension)), 2**21 // width))
        cut = math.inf if self._rows <= size else 1.1 * size / (2 * typical * self._weight + 1e-300)
        held = max(2**12, min(int(40 * dimension * (0.05 / tolerance) ** 2), 2**22 // width))
        return Draft(
            ridge, self._rows, self._weight, error, GramPass(pilot, thinning, typical, held, size, cut), sums
        )

    def _starting_cells(
        self, kernel: Kernel, pool: Pool, rng: np.random.Generator
    ) -> tuple[Cells, tuple[Array, ...]]:
        """The earlier model's cells and sums, or else the user's own landmarks, or else nothing."""
        earlier, own = self.earlier, self.request.landmarks
        if earlier and isinstance(earlier.posterior, Posterior):
            sums = [part * self.decay for part in earlier.sums]
            return pruned(earlier.posterior.cells, sums, pool, self.request.tolerance, rng)
        cells = Cells.empty(kernel, pool.rows.points.shape[1])
        if own is not None:
            cells = replace(
                cells, bases=(cells.shared.extended(own, np.ones(len(own)), 0, len(own), rng)[0],)
            )
        return cells, ()

    def _exact(self, kernel: Kernel, ridge: float, rows: Rows) -> Model:
        posterior = _dense(kernel, rows, 1 / (ridge * self._weight))
        return Model(ridge, self._rows, self._weight, posterior, self.request.tolerance, Error(), (), rows)

    def _beyond_budget(self, ridge: float, dimension: float, error: Error | None, rank: int) -> BudgetError:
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
            f"{dimension:,.0f}, {reach}. Or raise {remedy}--ridge (now {ridge:.3g}) or --lengthscale."
        )

    def _with_earlier(self, fresh: Rows) -> Rows:
        if not self.earlier:
            return fresh
        return Rows.concatenate([self.earlier.sample.scaled(self.decay).positive(), fresh])

    def _rng(self, *step: int) -> np.random.Generator:
        return np.random.default_rng([self.request.seed, int(self._rows), *step])

    @property
    def _rows(self) -> float:
        return self.survey.rows + (self.decay * self.earlier.rows if self.earlier else 0)

    @property
    def _weight(self) -> float:
        return self.survey.weight + (self.decay * self.earlier.total_weight if self.earlier else 0)


def resolved(model: Model, ridge: float) -> Model:
    """The model solved and audited again at another ridge."""
    require_positive("ridge", ridge)
    strength = 1 / (ridge * model.total_weight)
    if not model.sums or isinstance(model.posterior, Exact):
        return replace(model, ridge=ridge, posterior=_dense(model.kernel, model.sample, strength))
    rng, links, request = np.random.default_rng(0), Links(), Request()
    cells = model.posterior.cells
    if ridge < model.ridge / 2:  # single precision was only found good enough for the larger variances
        cells = replace(cells, single=np.zeros_like(cells.single))
    pool = scored_pool(model.kernel, model.sample, strength, len(cells.shared), rng)
    audit = Audit.prepare(model.kernel, pool, min(_audit_rows(pool.dimension), request.largest_exact), rng)[0]
    # The sums were thinned for the old ridge.
    old = _sample_pool(model, 1.0, strength * ridge / model.ridge)
    pilot, error = audit.run(cells, Thinning.of(cells, old, model.tolerance), links, math.inf)
    posterior = replace(solve(cells, model.sums, strength, links), calibration=pilot.calibration)
    return replace(model, ridge=ridge, posterior=posterior, estimated_error=error)


def _sample_pool(model: Model, decay: float, strength: float) -> Pool:
    return Pool(model.sample.scaled(decay), model.ridge / model.sample_christoffel, strength)


def _audit_rows(dimension: float) -> int:
    """Twelve rows a dimension, and fewer where that would take minutes."""
    return int(max(1200, min(12 * dimension, 3000 + 3 * dimension)))


def _dense(kernel: Kernel, rows: Rows, strength: float) -> Exact | Posterior:
    if not isinstance(kernel, Linear | Polynomial):
        return Exact.of(kernel, rows.points, strength * rows.weights)
    # At finite rank, solving in a basis is also exact, and does not cancel however small the ridge.
    empty = Cells.empty(kernel, rows.points.shape[1])
    ones, rng = np.ones(len(rows)), np.random.default_rng(0)
    basis: Basis = empty.shared.extended(rows.points, ones, 0, len(rows), rng)[0]
    return solve(replace(empty, bases=(basis,)), [basis.gram(rows.points, rows.weights)], strength)
