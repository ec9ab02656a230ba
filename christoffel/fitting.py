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
from christoffel.nystrom.adoption import adopt
from christoffel.nystrom.audit import Audit, Error, audit_rows
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.completion import after_adoption, completed
from christoffel.nystrom.gram import NOTHING, Gram, GramPass, added
from christoffel.nystrom.links import Links
from christoffel.nystrom.posterior import Posterior
from christoffel.nystrom.pruning import pruned
from christoffel.nystrom.ridge import ridge_for
from christoffel.nystrom.rounds import WORTH, Rounds
from christoffel.nystrom.sampling import GROWTH, Level, Pool, rough_model, scored_pool
from christoffel.nystrom.solve import solve
from christoffel.nystrom.splitting import with_leaves
from christoffel.nystrom.thinning import Thinning
from christoffel.passes import Runner, Survey
from christoffel.request import RIDGE, Request, require_centred, with_lengthscale
from christoffel.rows import Rows

# Up to here the dense solve is as quick as any other.
_SMALL = 2500
# The rows that the pool should have for each dimension, and at most.
_ROWS_EACH, _LARGEST_POOL = 200, 2**18


@dataclass(frozen=True, eq=False)
class Draft:
    """Cells that passed the audit, and wait for the Gram pass. ``sums`` are those of earlier rows."""

    ridge: float
    rows: float
    total_weight: float
    error: Error
    settings: GramPass
    sums: tuple[Array, ...]

    @property
    def gram_pass(self) -> GramPass:
        """Every worker holds this, so it leaves out what only the solve needs."""
        return replace(self.settings, pilot=self.settings.pilot.lean(escapes=False))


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
        gram_pass, request, earlier = draft.settings, self.request, self.earlier
        pilot, joined = gram_pass.pilot, gram
        if earlier:
            joined = gram_pass.merge(gram, gram_pass.summarise(earlier.sample.scaled(self.decay).positive()))
            # An exact fit has rows in place of sums. Otherwise its sample only joins the new sample.
            gram = gram if earlier.sums else joined
        strength = 1 / (draft.ridge * draft.total_weight)
        if not pilot.cells.local:
            links.prepare(pilot.cells)
        cells, escaped = adopt(
            pilot.cells, gram.escaped, strength, WORTH * request.tolerance, request.largest_rank, self._rng(3)
        )
        sums = added(escaped, after_adoption(cells, gram, pilot, strength))
        del escaped
        if earlier and earlier.sums:
            sums = added(completed(cells, draft.sums, _sample_pool(earlier, self.decay, strength)), sums)
        posterior = replace(solve(cells, sums, strength, links), calibration=pilot.calibration)
        links.clear()
        fresh, tolerance = self.survey.reservoir.sample(), request.tolerance
        posterior, error = with_leaves(posterior, draft.error, fresh, tolerance, self._rng(5))
        sample = joined.sample.sample()
        return Model(draft.ridge, draft.rows, draft.total_weight, posterior, tolerance, error, sums, sample)

    def pool(self, runner: Runner, kernel: Kernel, ridge: float) -> Pool:
        """Recursive sampling: within the survey's sample, and then by passes while it leaves gaps."""
        reservoir, strength = self.survey.reservoir, 1 / (ridge * self._weight)
        most = self.request.largest_rank // 2
        share, level, size = len(reservoir.rows) / self.survey.rows, 0, reservoir.size
        while True:
            rng = self._rng(1, level)
            fresh = reservoir.sample()
            pool = scored_pool(kernel, self._with_earlier(fresh), strength, most, rng)
            # A row that stands for much leverage on its own is a sign of more like it, yet unseen. A few
            # such gaps are left to the Gram pass, which holds the rows that no cell fits.
            leverages = pool.leverages[len(pool) - len(fresh) :]
            lonely = np.minimum(leverages[leverages > 0.25], 1).sum()
            # In few columns a large dimension takes so many landmarks that the tails would lack candidates.
            scarce = fresh.points.shape[1] <= 3 and size < min(_ROWS_EACH * pool.dimension, _LARGEST_POOL)
            gaps = scarce or lonely >= max(8, 0.02 * pool.dimension)
            if share >= 1 or not gaps or pool.dimension > 4 * most:
                return pool
            size = _LARGEST_POOL if scarce else size
            share, level = min(1.0, share * GROWTH), level + 1
            model = rough_model(kernel, pool, most, rng, cell_leverage=16)
            step = Level(model, share, pool.dimension * ridge, size)
            (reservoir,) = runner.reduce(f"{self.name}-level-{level}", [step])

    def _audited(
        self, kernel: Kernel, ridge: float, pool: Pool, dense_rank: int | None, links: Links
    ) -> Draft | None:
        """None if the rank passes ``dense_rank``, where the dense solve is quicker."""
        # Rows that have faded would otherwise outnumber those that the model is now about.
        faded = self._weight / self._rows if self.decay < 1 else 0
        rounds = Rounds(self.request, ridge, pool, self.survey.rows, faded, dense_rank, self._rng)
        cells, sums = self._starting_cells(kernel, pool, self._rng(7))
        if (passed := rounds.passed(cells, bool(sums), links)) is None:
            return None
        pilot, thinning, error = passed
        if len(pilot.cells.centres):
            pilot = replace(pilot, factors=(NOTHING, *pilot.factors[1:]))
        if self.earlier:  # the audit cannot see the error that is already in the old sums
            old = vars(self.earlier.estimated_error)
            error = Error(**{name: max(value, self.decay * old[name]) for name, value in vars(error).items()})
        typical, width = pool.dimension * ridge, pool.rows.points.shape[1]
        size = max(2**13, min(int(max(2**14, 40 * pool.dimension)), 2**21 // width))
        cut = math.inf if self._rows <= size else 1.1 * size / (2 * typical * self._weight + 1e-300)
        held = max(
            2**12, min(int(40 * pool.dimension * (0.05 / self.request.tolerance) ** 2), 2**22 // width)
        )
        settings = GramPass(pilot, thinning, typical, held, size, cut)
        return Draft(ridge, self._rows, self._weight, error, settings, sums)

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
    audit = Audit.prepare(model.kernel, pool, min(audit_rows(pool.dimension), request.largest_exact), rng)[0]
    # The sums were thinned for the old ridge.
    old = _sample_pool(model, 1.0, strength * ridge / model.ridge)
    thinning = Thinning.of(cells, old, model.tolerance, audit.sharpness)
    pilot, error = audit.run(cells, thinning, links, math.inf)
    posterior = replace(solve(cells, model.sums, strength, links), calibration=pilot.calibration)
    return replace(model, ridge=ridge, posterior=posterior, estimated_error=error)


def _sample_pool(model: Model, decay: float, strength: float) -> Pool:
    return Pool(model.sample.scaled(decay), model.ridge / model.sample_christoffel, strength)


def _dense(kernel: Kernel, rows: Rows, strength: float) -> Exact | Posterior:
    if not isinstance(kernel, Linear | Polynomial):
        return Exact.of(kernel, rows.points, strength * rows.weights)
    # At finite rank, solving in a basis is also exact, and does not cancel however small the ridge.
    empty = Cells.empty(kernel, rows.points.shape[1])
    ones, rng = np.ones(len(rows)), np.random.default_rng(0)
    basis: Basis = empty.shared.extended(rows.points, ones, 0, len(rows), rng)[0]
    return solve(replace(empty, bases=(basis,)), [basis.gram(rows.points, rows.weights)], strength)
