"""The online pass's head start: the trial's fit, and the rows that it has seen."""

import numpy as np

from christoffel.arrays import Array
from christoffel.regression.trial import Trial, orthonormal
from christoffel.rows import Rows, random_keys

_MOST_STUDIED = 0.6


def head_start(trial: Trial, whitener: Array, drawn: Rows, standardised: Rows) -> tuple[Array, Array]:
    """A fit on ψ to the first rows of ``drawn``, and their fingerprints.

    The table's other rows must then measure the error, so a small table is fitted again on a part. The pass
    starts from zero where they would be no fair sample: the draw favoured heavy rows or scarce targets, or
    many rows are repeats.
    """
    chances = drawn.own / drawn.weights
    count = min(trial.rows, int(_MOST_STUDIED * len(drawn) / chances.max()))
    spared = 1 - chances * (count / len(drawn))
    studied = np.unique(fingerprints(drawn[:count]))
    if not count or spared.min() < 0.9 * spared.max() or len(studied) < 0.98 * count:
        return np.zeros(trial.coefficients.shape), studied[:0]
    coefficients = trial.coefficients if count == trial.rows else _refitted(trial, standardised[:count])
    return np.linalg.solve(whitener.T, coefficients), studied


def _refitted(trial: Trial, rows: Rows) -> Array:
    span, solutions = trial.span, []
    features = orthonormal(span.trend, trial.basis, span.stretch, rows.points)
    for target in rows.targets.T:
        shares = rows.weights * ~np.isnan(target)
        weighted = features * (shares / (shares.sum() or 1))
        system = weighted @ features.T + max(trial.ridge, 1e-12) * np.eye(len(features))
        solutions.append(np.linalg.solve(system, weighted @ np.nan_to_num(target)))
    coefficients, split = np.array(solutions).T, len(span.trend)
    coefficients[split:] = trial.basis.whitener.T @ coefficients[split:]
    return coefficients


def fingerprints(rows: Rows) -> Array:
    """A hash of each row's point and targets, which survives a shuffled copy as its position does not."""
    bits = np.hstack([rows.points, np.nan_to_num(rows.targets)], dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    odd = (random_keys(0, np.arange(bits.shape[1])) * 2**53).astype(np.uint64)
    hashes: Array = bits @ odd
    return hashes
