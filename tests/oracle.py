"""Naive dense answers, which share no code with the product."""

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
