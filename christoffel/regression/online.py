"""One pass of averaged stochastic gradients, with a bank of steps in place of tuning."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.linalg import upper_product
from christoffel.regression import steps
from christoffel.regression.choices import Design
from christoffel.regression.features import Predictor
from christoffel.regression.initial import fingerprints
from christoffel.regression.progress import LeastSquares, Progress, Report
from christoffel.rows import Rows

# The bank, in units of 1/dimension.
STEPS = 2.0 ** np.array([-6, -4, -3, -2, -1, 0, 2, 4])
# In the average, the first t iterates together have the weight t³, so the poor early ones soon fade.
_AVERAGE_POWER = 3
# Row t's error counts t⁶ in choosing a learner, as the best step falls with t, and t³ in the report.
_CHOICE_POWER = 6
_REPORT_POWER = 3
# Momentum, in units of step/features. Above about 1 the accelerated recursion is unstable.
_PUSH = 0.25
_LONGEST_RUN = 32


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows made ready for ``learn``.

    Attributes
    ----------
    features : (n, p)
        Not yet whitened, if the design takes batches. There are then no ``grams``.
    grams : (n, 64)
        The Gram matrix of each block of 64 rows.
    targets, weights : (n, t)
    fresh : (n,)
        False for a row that is only rehearsed.
    unseen : (n,)
        True for a fresh row that the design did not study. Only these measure the error.
    """

    features: Array
    grams: Array
    targets: Array
    weights: Array
    fresh: Array
    unseen: Array

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: slice) -> Prepared:
        return Prepared(*(values[index] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class State:
    """A bank of k learners for each of t targets. It is all that is needed to carry on.

    Attributes
    ----------
    clock
        Steps taken, less what has faded.
    iterate, anchor, average : (p, k, t)
        Coefficients on the design's features. Only the accelerated solver moves the anchor.
    losses : (k, t)
        Each average's squared errors on rows it had not seen, with more weight on later rows.
    """

    design: Design
    clock: float
    iterate: Array
    anchor: Array
    average: Array
    losses: Array
    linear: LeastSquares
    progress: Progress

    @property
    def leaders(self) -> Array:
        """The best learner for each target. Until the losses differ it is the one with a middling step."""
        leaders: Array = np.argmin(self.losses, axis=0)
        return np.where(np.ptp(self.losses, axis=0) > 0, leaders, len(STEPS) // 2)

    @property
    def steps(self) -> Array:
        """The leading step for each target."""
        leading: Array = STEPS[self.leaders] / self.design.dimension
        return leading

    @property
    def solution(self) -> Array:
        """The leaders' averages, of shape (p, t)."""
        return self.average[:, self.leaders, np.arange(self.losses.shape[1])]


def prepare(design: Design, rows: Rows, rehearsal: Rows | None = None) -> Prepared:
    """Compute the features of rows, in their order. Rows with nothing to learn from are dropped.

    ``rehearsal`` holds rows that were learned before. They are spread evenly among the others, each
    with its own weight, so that new rows from one region do not undo the fit elsewhere.
    """
    fresh = np.ones(len(rows), bool)
    if rehearsal is not None and len(rehearsal):
        places = np.concatenate([(np.arange(len(part)) + 0.5) / len(part) for part in (rows, rehearsal)])
        order = np.argsort(places, kind="stable")
        fresh = order < len(rows)
        rows = Rows.concatenate([rows, replace(rehearsal, weights=rehearsal.own)])[order]
    targets, weights = design.standardised(rows)
    useful = weights.any(axis=1)
    features = design.features(rows.points[useful], raw=bool(design.batch))
    grams = np.empty((len(features), 0)) if design.batch else steps.block_grams(features)
    unseen = fresh & ~np.isin(fingerprints(rows), design.studied)
    kept = (values[useful] for values in (targets, weights, fresh, unseen))
    return Prepared(features, grams, *kept)


def start(design: Design) -> State:
    """The state before any row, with every learner at the design's initial fit."""
    targets = len(design.target_scale)
    bank = np.repeat(design.initial[:, None], len(STEPS), axis=1)
    linear = LeastSquares.empty(len(design.span.trend), targets)
    return State(design, 0.0, bank, bank, bank, np.zeros(bank.shape[1:]), linear, Progress.empty(targets))


def learn(state: State, prepared: Prepared) -> State:
    """Take a step on each row, in order. The arguments are left as they were."""
    if prepared.features.shape[1] != len(state.iterate):
        raise InputError(
            f"The rows were prepared with {prepared.features.shape[1]} features, but the state has "
            f"{len(state.iterate)}. Prepare them with state.design."
        )
    done = 0
    with np.errstate(over="ignore", invalid="ignore"):
        while done < len(prepared):
            # The averages are scored as they stood at the start of a run, so runs stay short beside the past.
            unit = state.design.batch or steps.BLOCK
            size = unit * min(_LONGEST_RUN, 1 + int(state.clock) // (32 * unit))
            run = prepared[done : done + size]
            state = _stepped(_scored(state, run), run)
            done += size
    if not (np.isfinite(state.average).all() and np.isfinite(state.progress.totals).all()):
        raise InputError(
            f"The regression overflowed on a target {np.abs(prepared.targets).max(initial=0):.3g} deviations "
            "from the mean. Correct that value, or leave it empty."
        )
    return state


def predictor(state: State) -> Predictor:
    """The average of each target's leading learner."""
    return state.design.predictor(state.solution)


def report(state: State) -> Report:
    """Progressive errors. Late rows weigh most, so the figures describe the model as it now stands."""
    progress = state.progress
    return Report.of(
        progress.rows, progress.totals, progress.curve_rows, progress.curve, state.design.target_scale
    )


def faded(state: State, keep: float) -> State:
    """The state as if only the share ``keep`` of its rows had been seen, so that new rows count for more."""
    check_keep(keep)
    linear = replace(state.linear, gram=keep * state.linear.gram, moment=keep * state.linear.moment)
    rest = max(keep, 1e-6)  # a report, and the choice of learner, must outlast a total fade
    progress = replace(state.progress, totals=rest ** (_REPORT_POWER + 1) * state.progress.totals)
    losses = rest ** (_CHOICE_POWER + 1) * state.losses
    return replace(state, clock=keep * state.clock, losses=losses, linear=linear, progress=progress)


def check_keep(keep: float) -> None:
    if not 0 <= keep <= 1:
        raise InputError(f"The share of old data to keep must be from 0 to 1, not {keep!r}.")


def _scored(state: State, run: Prepared) -> State:
    """Score the averages and the linear model on the run, and then teach the linear model."""
    size, learners, count = state.average.shape
    targets, weights = run.targets, run.weights * run.unseen[:, None]
    average, whitener = state.average.reshape(size, -1).astype(run.features.dtype), state.design.whitener
    # The whitener is triangular and the trend comes first, so these span the columns alone.
    trend = slice(len(state.linear.moment))
    columns = run.features[:, trend].astype(np.float64)
    if state.design.batch:
        average, columns = upper_product(whitener.T, average), columns @ whitener[trend, trend].T
    predictions = run.features @ average
    errors = (predictions.reshape(-1, learners, count) - targets[:, None]) ** 2
    losses = np.einsum("nkt,nt->kt", errors, weights)
    linear_errors = (columns @ state.linear.solution - targets) ** 2
    sums = [np.einsum("nt,nt->t", weights, values) for values in (targets, targets**2, linear_errors)]
    leading = losses[state.leaders, np.arange(count)]
    now = state.clock + len(run) / 2
    totals = np.array([weights.sum(axis=0), sums[0], sums[1], leading, sums[2]])
    progress = state.progress.after(int(run.fresh.sum()), totals, now**_REPORT_POWER)
    linear = state.linear.after(columns, targets, weights)
    # A wide table's solve costs more than a run, so it waits for the next point of the curve.
    if len(linear.moment) <= 128 or len(progress.curve) > len(state.progress.curve):
        linear = linear.solved()
    return replace(state, losses=state.losses + now**_CHOICE_POWER * losses, linear=linear, progress=progress)


def _stepped(state: State, run: Prepared) -> State:
    shape = size, learners, count = state.iterate.shape
    iterate, anchor = state.iterate.reshape(size, -1), state.anchor.reshape(size, -1)
    rates = (run.weights[:, None] * (STEPS / state.design.dimension)[:, None]).reshape(len(run), -1)
    rows = run.features, run.grams, np.tile(run.targets, learners), rates
    clock = state.clock + len(run)
    mass = ((state.clock + np.arange(len(run) + 1)) / clock) ** _AVERAGE_POWER
    if state.design.solver == "accelerated":
        push = np.repeat(_PUSH / (size * np.maximum(STEPS, 1)), count)
        iterate, anchor, added = steps.accelerated(*rows, iterate, anchor, push, state.clock, np.diff(mass))
    elif batch := state.design.batch:
        iterate, added = steps.batched(
            run.features, state.design.whitener, batch, *rows[2:], iterate, np.diff(mass)
        )
    else:
        iterate, added = steps.plain(*rows, iterate, np.diff(mass))
    average = mass[0] * state.average + added.reshape(shape)
    after = replace(
        state, clock=clock, iterate=iterate.reshape(shape), anchor=anchor.reshape(shape), average=average
    )
    return _rescued(state, after, run) if state.design.solver == "accelerated" else after


def _rescued(before: State, after: State, run: Prepared) -> State:
    """Restart any learner that momentum has carried away, from the last good solution.

    On whitened features a sound iterate is no longer than a small multiple of the targets' size.
    """
    solution = before.solution[:, None]
    bound = 1e4 * (1 + (solution**2).sum(axis=0) + (run.targets**2).max(axis=0))
    lost = ~((after.iterate**2).sum(axis=0) < bound)
    if not lost.any():
        return after
    iterate, anchor, average = (
        np.where(lost, solution, x) for x in (after.iterate, after.anchor, after.average)
    )
    losses = np.where(lost, 2 * after.losses.max(axis=0), after.losses)
    return replace(after, iterate=iterate, anchor=anchor, average=average, losses=losses)
