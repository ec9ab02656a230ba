"""Independent component analysis of weighted rows."""

import numpy as np

from christoffel.arrays import Array

# Each component's score function is fitted on 1, y and a soft step at each of these places.
_STEPS = np.array([-1.5, -0.75, 0.0, 0.75, 1.5])
_SHARPNESS = 1.5
# The most values (rows × columns) that the rough and the final search read.
_ROUGH_VALUES = 200_000
_FINAL_VALUES = 1_000_000


def unmixing(white: Array, weights: Array, rng: np.random.Generator) -> Array:
    """W such that the rows of W @ white are nearly independent, with unit variances.

    ``white`` has shape (d, n), rows in random order and the identity for its covariance. A symmetric
    fixed-point search finds the rotation, and quasi-Newton steps on the likelihood refine it.
    """
    width = len(white)
    if width == 1:
        return np.ones((1, 1))

    def head(values: int) -> tuple[Array, Array]:
        rows = max(values // width, 50 * width)
        return white[:, :rows], weights[:rows] / weights[:rows].sum()

    points, shares = head(_ROUGH_VALUES)
    matrix = _nearest_rotation(np.eye(width) + 0.1 / width**0.5 * rng.standard_normal((width, width)))
    for _ in range(40):
        cross, information = _score_moments(matrix @ points, shares)
        # Without its Gaussian part, the score's fixed point is stable for light and heavy tails alike.
        pull = np.diag(information) - cross
        turn = _nearest_rotation(pull / np.linalg.norm(pull, axis=1, keepdims=True).clip(1e-12))
        matrix = turn @ matrix
        if np.abs(np.diag(turn)).min() > 1 - 1e-4:
            break

    points, shares = head(_FINAL_VALUES)
    for _ in range(8):
        cross, information = _score_moments(matrix @ points, shares)
        np.fill_diagonal(cross, 0)
        # Each pair has its own 2 × 2 Hessian, singular for two Gaussians, where any rotation will do.
        own = np.maximum(information, 1.1)[:, None]
        step = (own.T * cross - cross.T) / (own * own.T - 1)
        matrix = matrix - step * min(1.0, 0.2 / max(float(np.linalg.norm(step, 2)), 1e-12)) @ matrix
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        if np.abs(step).max() < 1e-3:
            break
    return matrix


def _score_moments(components: Array, shares: Array) -> tuple[Array, Array]:
    """E[ψ_i(y_i) y_j] and E[ψ_i′], with each ψ = −(log density)′ fitted by score matching."""
    scores, information = np.empty_like(components), np.empty(len(components))
    basis = np.ones((len(_STEPS) + 2, len(shares)))
    for index, values in enumerate(components):
        basis[1] = values
        np.tanh(_SHARPNESS * (values - _STEPS[:, None]), out=basis[2:])
        gram = (basis * shares) @ basis.T
        slopes = np.concatenate([[0, 1], _SHARPNESS * (1 - np.diag(gram)[2:])])
        # The ridge keeps ψ finite on a component with few distinct values, or few rows.
        ridge = np.diag([1e-12, 1e-12] + [1e-4 + 2 * shares @ shares] * len(_STEPS))
        coefficients = np.linalg.solve(gram + ridge, slopes)
        scores[index], information[index] = coefficients @ basis, coefficients @ slopes
    return (scores * shares) @ components.T, information


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    rotation: Array = left @ right
    return rotation
