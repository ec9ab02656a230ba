"""The ridge that gives a wanted effective dimension."""

import math
from collections.abc import Callable

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.exact import Exact
from christoffel.kernels import Kernel
from christoffel.nystrom.sampling import Pool, scored_pool
from christoffel.rows import Rows

# A dense solve on more rows than this takes seconds, so few are made.
_COSTLY = 3000
# By about this factor, recursive sampling overstates a dimension.
_OVERSTATED = 1.15


def ridge_for(
    dimension: float, kernel: Kernel, sample: Rows, weight: float, most: int, rng: np.random.Generator
) -> float:
    """Search by dense solves on at most ``most`` rows drawn by leverage."""
    size = min(most, int(max(1500, min(10 * dimension, 2000 + 3 * dimension))))
    prior = float(np.average(kernel.diag(sample.points), weights=sample.weights))
    sample = sample.draw(sample.weights, max(20_000, 20 * size))[0]
    pools: dict[float, Pool] = {}

    def pool_near(ridge: float, reach: float) -> Pool:
        if not any(abs(math.log(ridge / known)) <= reach for known in pools):
            pools.clear()
            pools[ridge] = scored_pool(kernel, sample, 1 / (ridge * weight), int(1.5 * dimension) + 48, rng)
        return next(iter(pools.values()))

    def dense(ridge: float) -> float:
        rows = pool_near(ridge, 2).draw(size).rows
        strength = rows.weights / (ridge * weight)
        within = Exact.of(kernel, rows.points, strength).leverages(strength)
        return float(drawn_dimension(within, rows.own / rows.weights))

    ridge, least = 0.1 * prior / dimension or 1, 1e-11 * prior + 1e-300
    if size > _COSTLY:
        ridge = _solved(
            lambda ridge: pool_near(ridge, 0).dimension / _OVERSTATED, dimension, ridge, least, 0.2
        )[0]
    close = 0.04 if size > _COSTLY else 0.003
    ridge, reached = _solved(dense, dimension, ridge, least, close)
    if ridge == least or abs(math.log(reached / dimension)) >= close:
        raise InputError(
            f"No ridge gives an effective dimension of {dimension:g}: these rows and this kernel reach about "
            f"{reached:.3g}. Ask for less, or shorten the lengthscale."
        )
    return ridge


def _solved(
    dimension_at: Callable[[float], float], wanted: float, ridge: float, least: float, close: float
) -> tuple[float, float]:
    """Secant steps in logarithms, and one more once ``close``. Returns the ridge and the last dimension."""
    slope, step, before = -0.5, 0.0, 0.0
    for _ in range(30):
        reached = max(dimension_at(ridge), 1e-9)
        gap = math.log(reached / wanted)
        if step:
            slope = min((gap - before) / step, -0.02)
        step, before = max(-3.0, min(-gap / slope, 3.0)), gap
        ridge = max(ridge * math.exp(step), least)
        if abs(gap) < close or ridge == least:
            break
    return ridge, reached


def drawn_dimension(within: Array, chances: Array) -> Array:
    """The effective dimension, from the leverages of drawn rows among themselves, along the last axis.

    A drawn row explains itself too well when it is in, and too badly when it is out: take the middle.
    """
    outside = within / (1 - within * (1 - chances))
    dimension: Array = np.sqrt(within.clip(0) * outside.clip(0)).sum(axis=-1)
    return dimension
