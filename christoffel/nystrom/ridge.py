"""The ridge that gives a wanted effective dimension."""

import math

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.sampling import Pool, scored_pool
from christoffel.rows import Rows


def ridge_for(
    dimension: float, kernel: Kernel, sample: Rows, weight: float, most: int, rng: np.random.Generator
) -> float:
    """Search by dense solves on at most ``most`` rows drawn by leverage."""
    size = min(most, max(1500, int(10 * dimension)))
    prior = float(np.average(kernel.diag(sample.points), weights=sample.weights))
    sample = sample.draw(sample.weights, max(20_000, 10 * size))[0]
    log_ridge, drawn_at = math.log(0.1 * prior / dimension or 1), math.inf
    tries: list[tuple[float, float]] = []
    for _ in range(30):
        strength = 1 / (math.exp(log_ridge) * weight)
        if abs(log_ridge - drawn_at) > 2:
            drawn = scored_pool(kernel, sample, strength, int(1.5 * dimension) + 48, rng).draw(size)
            drawn_at, tries = log_ridge, tries[-1:]
        reached = _dimension(kernel, drawn, strength)
        gap = math.log(max(reached, 1e-9) / dimension)
        if abs(gap) < 0.003:
            return math.exp(log_ridge)
        tries.append((log_ridge, gap))
        slope = -0.5
        if len(tries) > 1:
            slope = min((gap - tries[-2][1]) / (log_ridge - tries[-2][0]), -0.02)
        log_ridge -= max(-3.0, min(gap / slope, 3.0))
        if log_ridge < math.log(1e-11 * prior + 1e-300):
            break
    raise InputError(
        f"No ridge gives an effective dimension of {dimension:g}: these rows and this kernel reach about "
        f"{reached:.3g}. Ask for less, or shorten the lengthscale."
    )


def _dimension(kernel: Kernel, drawn: Pool, strength: float) -> float:
    rows = drawn.rows
    within = Exact.of(kernel, rows.points, strength * rows.weights).leverages(strength * rows.weights)
    return float(drawn_dimension(within, rows.own / rows.weights))


def drawn_dimension(within: Array, chances: Array) -> Array:
    """The effective dimension, from the leverages of drawn rows among themselves, along the last axis.

    A drawn row explains itself too well when it is in, and too badly when it is out: take the middle.
    """
    outside = within / (1 - within * (1 - chances))
    dimension: Array = np.sqrt(within.clip(0) * outside.clip(0)).sum(axis=-1)
    return dimension
