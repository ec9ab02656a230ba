"""Implicit stochastic gradient steps for a bank of learners, a block of rows at a time.

Row t moves a learner along its features by a_t = γ_t (y_t − prediction after the move). Such a step
cannot overshoot, however large the row's leverage. Within a block the moves depend on each other only
through the block's Gram matrix G, so they come from one triangular solve and equal the loop's.

Learners are columns: arrays of shape (p, k) hold their coefficients, and (n, k) their targets and steps.
"""

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.linalg import column_squares, lower_product, upper_product

BLOCK = 64


def block_grams(features: Array) -> Array:
    """The Gram matrix of each block of rows, of shape (n, BLOCK)."""
    grams = np.zeros((len(features), BLOCK), features.dtype)
    for block in bands(len(features), BLOCK):
        part = features[block]
        grams[block, : len(part)] = part @ part.T
    return grams


def plain_moves(features: Array, grams: Array, targets: Array, steps: Array, iterate: Array) -> Array:
    """Solve (Γ⁻¹ + tril(G))a = e for each block. Returns a, and advances ``iterate`` in place."""
    from scipy.linalg.blas import dtrsv  # workers only prepare rows, and start faster without SciPy

    moves = np.empty(targets.shape, features.dtype)
    index = np.arange(len(features))
    diagonals = (_inverse(steps) + grams[index, index % BLOCK, None]).T
    for block in bands(len(features), BLOCK):
        part = features[block]
        system = np.array(grams[block, : len(part)], np.float64)
        diagonal, upper = system.reshape(-1)[:: len(part) + 1], system.T
        errors = np.subtract(targets[block].T, (part @ iterate).T, order="C")
        for learner, own in enumerate(diagonals[:, block]):
            diagonal[:] = own
            errors[learner] = dtrsv(upper, errors[learner], trans=1)
        moves[block] = errors.T
        iterate += part.T @ moves[block]
    return moves


def plain(
    features: Array, grams: Array, targets: Array, steps: Array, iterate: Array, shares: Array
) -> tuple[Array, Array]:
    """Least mean squares: θ_t = θ_(t−1) + a_t x_t. Returns the last θ, and Σ shares_t θ_t."""
    last = iterate.astype(features.dtype, order="C")
    moves = plain_moves(features, grams, targets, steps, last)
    later = _tail_sums(shares)
    moves *= later[:, None]
    return last.astype(np.float64), later[0] * iterate + features.T @ moves


def batched(
    values: Array, whitener: Array, size: int, targets: Array, steps: Array, iterate: Array, shares: Array
) -> tuple[Array, Array]:
    """As `plain`, but with one step for ``size`` rows, whose features are whitener @ ``values``.

    Only the batch's gradient g is whitened, so a row costs p and not p². The step is the implicit one along
    g: it minimises |θ − θ₀|² + Σ γ_t (y_t − θ·x_t)² on that line, and cannot overshoot either.
    """
    dtype = values.dtype
    iterate, total = iterate.copy(), np.zeros(iterate.shape)
    coefficients = upper_product(whitener.T, iterate.astype(dtype))
    for batch in bands(len(values), size):
        part, rates = values[batch], steps[batch]
        errors = rates * (targets[batch] - part @ coefficients)
        # A wild target must not overflow in single precision.
        largest = np.abs(errors).max(axis=0) + 1e-300
        gradient = lower_product(whitener, ((errors / largest).astype(dtype).T @ part).T)
        direction = upper_product(whitener.T, gradient)
        length = column_squares(gradient.astype(np.float64))
        bend = np.einsum("nk,nk->k", rates, (part @ direction).astype(np.float64) ** 2)
        stride = largest * length / (length + bend + 1e-300)
        iterate += stride * gradient
        coefficients += (stride * direction).astype(dtype)
        total += shares[batch].sum() * iterate
    return iterate, total


def accelerated(
    features: Array,
    grams: Array,
    targets: Array,
    steps: Array,
    iterate: Array,
    anchor: Array,
    push: Array,
    clock: float,
    shares: Array,
) -> tuple[Array, Array, Array]:
    """Accelerated least squares, for rows t = clock + 1, clock + 2 and so on.

    z_t = z_(t−1) + push × t a_t x_t, and θ_t = (t (θ_(t−1) + a_t x_t) + z_t)/(t + 1), with z the
    ``anchor``. Row s therefore adds s (1 + push (t − s + 1)) a_s x_s to (t + 1)θ_t, which gives the
    triangular system. Returns the last θ and z, and Σ shares_t θ_t.
    """
    from scipy.linalg.blas import dtrsv

    count, dtype = len(features), features.dtype
    times = clock + np.arange(1.0, count + 1)
    scaled, drift = (clock + 1) * iterate, anchor.copy()
    moves, inverse = np.empty(targets.shape), _inverse(steps)
    lags = np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK)).astype(np.float64)
    learners = iterate.shape[1]
    for block in bands(count, BLOCK):
        part, now = features[block], times[block, None]
        size = len(part)
        seen = part @ np.hstack([scaled, drift]).astype(dtype)
        errors = now * targets[block] - seen[:, :learners] - lags[:size, :1] * seen[:, learners:]
        gram = np.array(grams[block, :size], np.float64)
        lagged = gram * lags[:size, :size]
        for learner in range(learners):
            system = gram + push[learner] * lagged
            system.reshape(-1)[:: size + 1] += inverse[block, learner]
            moves[block, learner] = dtrsv(system.T, errors[:, learner], trans=1)
        reach = 1 + push * (size - lags[:size, :1])
        added = part.T @ np.hstack([moves[block] * reach, moves[block] * push]).astype(dtype)
        scaled += size * drift + added[:, :learners]
        drift += added[:, learners:]
    later = _tail_sums(shares / (times + 1))
    lagged = _tail_sums(later)
    total = later[0] * (clock + 1) * iterate + lagged[0] * anchor
    total += features.T @ (moves * (later[:, None] + push * lagged[:, None])).astype(dtype)
    return scaled / (times[-1] + 1), drift, total


def _inverse(steps: Array) -> Array:
    """1/γ. A row with no weight gets one so large that it makes no move."""
    inverse: Array = np.divide(1, steps, out=np.full(steps.shape, 1e200), where=steps > 1e-200)
    return inverse


def _tail_sums(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
