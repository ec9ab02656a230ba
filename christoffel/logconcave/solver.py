"""The log-concave maximum likelihood estimate on a line, by an active set of knots."""

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, as_weights
from christoffel.errors import InputError
from christoffel.logconcave.marginal import Marginal
from christoffel.logconcave.segments import hat_integrals

# A new knot must raise the likelihood at least this fast, per unit of log-density.
_LEAST_SLOPE = 1e-10
_NEWTON_STEPS = 400


def maximum_likelihood(values: ArrayLike, weights: ArrayLike | None = None) -> Marginal:
    """Maximise Σ w φ(x) − ∫ exp φ over concave φ, for weights w scaled to sum to 1.

    The maximiser is linear between some of the values, and its density is zero outside their range.
    It integrates to 1 and has the sample's mean.
    """
    line = as_points(values, 1)[:, 0].astype(np.float64)
    weights = as_weights(weights, len(line))
    nodes, index = np.unique(line[weights > 0], return_inverse=True)
    if len(nodes) < 2:
        raise InputError(
            f"Every value is {nodes[0]}, and a constant has no density. Give at least two distinct values."
        )
    masses = np.bincount(index, weights[weights > 0]) / weights.sum()

    active = np.array([0, len(nodes) - 1])
    logs, best = _best_on_knots(nodes, masses, active, np.full(2, -np.log(nodes[-1] - nodes[0])))
    settled = np.zeros(len(nodes), bool)
    while True:
        everywhere = np.interp(nodes, nodes[active], logs)
        gains = _knot_gains(nodes, masses - hat_integrals(nodes, everywhere)[0], active)
        gains[settled] = 0
        new = int(gains.argmax())
        if gains[new] <= 0:
            break
        trial = np.sort(np.append(active, new))
        trial, trial_logs, likelihood = _best_concave(nodes, masses, trial, everywhere[trial])
        if likelihood > best:
            active, logs, best = trial, trial_logs, likelihood
        else:  # the gain is lost in rounding, and so is that of the other nodes between these knots
            place = np.searchsorted(active, new)
            settled[active[place - 1] : active[place]] = True
    return Marginal(nodes[active], logs - np.log(hat_integrals(nodes[active], logs)[0].sum()))


def _knot_gains(nodes: Array, excess: Array, active: Array) -> Array:
    """∫(F_fit − F_data) up to each node, or 0 where it is negligible. None above 0 certifies the optimum.

    It is summed from the two nearest knots, where it vanishes, so a far outlier costs no precision.
    """
    gains = np.zeros(len(nodes))
    for left, right in zip(active[:-1] + 1, active[1:], strict=True):
        if left < right:
            inner = slice(left, right)
            before, after = nodes[inner] - nodes[left - 1], nodes[right] - nodes[inner]
            rising = np.cumsum(excess[inner] * before) / before
            falling = np.cumsum((excess[inner] * after)[::-1])[::-1] / after
            slope = rising + falling - excess[inner]
            gains[inner] = np.where(slope > _LEAST_SLOPE, slope * before * (after / (before + after)), 0)
    return gains


def _best_concave(nodes: Array, masses: Array, active: Array, logs: Array) -> tuple[Array, Array, float]:
    """From concave ``logs``, walk towards the best fit on these knots, and drop each that flattens."""
    while True:
        target, likelihood = _best_on_knots(nodes, masses, active, logs)
        now, then = (np.diff(np.diff(each) / np.diff(nodes[active])) for each in (logs, target))
        broken = np.flatnonzero(then > 0)
        if not len(broken):
            return active, target, likelihood
        now = np.minimum(now[broken], 0)
        reach = now / (now - then[broken])
        logs = logs + reach.min() * (target - logs)
        flat = broken[reach.argmin()] + 1
        active, logs = np.delete(active, flat), np.delete(logs, flat)


def _best_on_knots(nodes: Array, masses: Array, active: Array, logs: Array) -> tuple[Array, float]:
    """Damped Newton steps on the values at the knots, with concavity not imposed."""
    from scipy.linalg.lapack import dptsv

    knots = nodes[active]
    segment = np.repeat(np.arange(len(knots) - 1), np.diff(active))
    upper = masses[:-1] * ((nodes[:-1] - knots[segment]) / np.diff(knots)[segment])
    binned = np.bincount(segment, masses[:-1] - upper, len(knots)) + np.bincount(segment + 1, upper)
    binned[-1] += masses[-1]

    fitted, diagonal, beside = hat_integrals(knots, logs)
    likelihood = binned @ logs - fitted.sum()
    for _ in range(_NEWTON_STEPS):
        step = dptsv(diagonal + 1e-300, beside, binned - fitted)[2]
        promise = step @ (binned - fitted)
        if promise < 1e-22:
            break
        for halvings in range(200):
            trial = logs + step * 0.5**halvings
            with np.errstate(over="ignore", invalid="ignore"):
                parts = hat_integrals(knots, trial)
                reached = binned @ trial - parts[0].sum()
            if reached >= likelihood + 0.25 * promise * 0.5**halvings - 1e-14 * (1 + abs(likelihood)):
                break
        else:
            break
        logs, likelihood, (fitted, diagonal, beside) = trial, reached, parts
        if promise < 1e-16:
            break
    return logs, float(likelihood)
