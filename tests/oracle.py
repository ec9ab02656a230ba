"""Naive dense answers, which share no code with the product, and the check against them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

Array = NDArray[np.float64]


def kernel_matrix(name: str, left: ArrayLike, right: ArrayLike, **parameters: Any) -> Array:
    """k(left_i, right_j) for "matern", "gaussian", "laplace", "linear" or "polynomial"."""
    formula = _FORMULAS[name]
    return np.asarray(formula(_table(left), _table(right), **parameters), np.float64)


def christoffel(
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    kernel: str = "matern",
    ridge: float,
    weights: ArrayLike | None = None,
    **parameters: Any,
) -> Array:
    """C_λ at Z, from λ/C_λ(z) = k(z, z) − k_zᵀS(SKS + λI)⁻¹Sk_z with S = diag(√η)."""
    rows = _table(X)
    points = rows if Z is None else _table(Z)
    shares = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)
    root = np.sqrt(shares / shares.sum())[:, None]
    gram = kernel_matrix(kernel, rows, rows, **parameters)
    cross = root * (gram if Z is None else kernel_matrix(kernel, rows, points, **parameters))
    solved = np.linalg.solve(root * gram * root.T + ridge * np.eye(len(rows)), cross)
    parts = np.array_split(points, len(points) // 32 + 1)
    diagonal = np.concatenate([np.diag(kernel_matrix(kernel, part, part, **parameters)) for part in parts])
    return np.asarray(ridge / (diagonal - (cross * solved).sum(axis=0)), np.float64)


def blobs(rows: int, width: int = 2, seed: int = 0) -> Array:
    """Heavy-tailed rows around four centres, which are the same for every seed."""
    rng = np.random.default_rng(seed)
    centres = 1.5 * np.random.default_rng(5).normal(size=(4, width))
    noise = rng.standard_t(6, size=(rows, width)) * rng.choice([0.2, 0.6], size=(rows, 1))
    return np.asarray(centres[rng.integers(4, size=rows)] + noise)


def assert_accurate(model: Any, values: Array, truth: Array, counts: ArrayLike | None = None) -> None:
    """The values keep the model's tolerance, and its error estimate is honest.

    ``counts`` says how many rows of the table each value stands for.
    """
    order = np.argsort(truth)
    repeats = 1 if counts is None else np.asarray(counts, np.int64)[order]
    errors = np.repeat(np.abs(values / truth - 1)[order], repeats)
    median, p99 = np.quantile(errors, [0.5, 0.99])
    rarest = np.quantile(errors[:500], 0.95)
    found = f"median {median:.4f}, p99 {p99:.4f}, rarest {rarest:.4f}; claimed {model.estimated_error}"
    assert max(5 * median, p99, rarest) <= model.tolerance, found
    assert p99 <= 2 * model.estimated_error.p99 + model.tolerance / 10, found


def _table(values: ArrayLike) -> Array:
    points = np.asarray(values, np.float64)
    return points[:, None] if points.ndim == 1 else points


def _matern(left: Array, right: Array, nu: float = 2.5, lengthscale: float = 1.0) -> Any:
    u = np.sqrt(2 * nu) * cdist(left, right) / lengthscale
    with np.errstate(all="ignore"):
        values = 2 ** (1 - nu) / gamma(nu) * u**nu * kv(nu, u)
    # The product is 0 × ∞ at both ends.
    return np.where(np.isfinite(values), values, u < 1)


def _gaussian(left: Array, right: Array, lengthscale: float = 1.0) -> Any:
    return np.exp(-0.5 * (cdist(left, right) / lengthscale) ** 2)


def _laplace(left: Array, right: Array, lengthscale: float = 1.0) -> Any:
    return np.exp(-cdist(left, right) / lengthscale)


def _linear(left: Array, right: Array) -> Any:
    return left @ right.T


def _polynomial(left: Array, right: Array, degree: int = 2, lengthscale: float = 1.0) -> Any:
    return (1 + left @ right.T / lengthscale**2) ** degree


_FORMULAS: dict[str, Any] = {
    "matern": _matern,
    "gaussian": _gaussian,
    "laplace": _laplace,
    "linear": _linear,
    "polynomial": _polynomial,
}
