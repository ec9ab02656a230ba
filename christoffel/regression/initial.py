"""The online pass's head start: the trial's fit, and the rows that it has seen."""

import numpy as np

from christoffel.arrays import Array
from christoffel.regression.trial import Trial
from christoffel.rows import Rows, random_keys


def head_start(trial: Trial, whitener: Array, drawn: Rows) -> tuple[Array, Array]:
    """The trial's fit on ψ, and the fingerprints of its rows, which are the first of ``drawn``.

    The table's other rows must then measure the error. The pass starts from zero where they would be too
    few, or no fair sample: the draw favoured heavy rows or scarce targets, or many rows are repeats.
    """
    spared = 1 - drawn.own / drawn.weights * (trial.rows / len(drawn))
    studied = np.unique(fingerprints(drawn[: trial.rows]))
    if spared.min() < max(0.4, 0.9 * spared.max()) or len(studied) < 0.98 * trial.rows:
        return np.zeros(trial.coefficients.shape), studied[:0]
    return np.linalg.solve(whitener.T, trial.coefficients), studied


def fingerprints(rows: Rows) -> Array:
    """A hash of each row's point and targets, which survives a shuffled copy as its position does not."""
    bits = np.hstack([rows.points, np.nan_to_num(rows.targets)], dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    odd = (random_keys(0, np.arange(bits.shape[1])) * 2**53).astype(np.uint64)
    hashes: Array = bits @ odd
    return hashes
