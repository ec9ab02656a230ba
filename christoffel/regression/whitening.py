"""The triangular map that gives the features a covariance near the identity."""

from dataclasses import replace

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.basis import Basis
from christoffel.linalg import column_squares, lower_product, whitener
from christoffel.regression.features import Span, whitened
from christoffel.regression.search import rows_for
from christoffel.regression.trial import orthonormal
from christoffel.rows import Rows, random_keys

_ROUGH_LANDMARKS = 96


def whiten(basis: Basis, covariance: Array, whitening: float) -> tuple[Array, float]:
    """C⁻¹L⁻¹, which is triangular as both factors are, and the trace of the whitened covariance."""
    size = len(covariance)
    whitening = max(whitening, 1e-14 * float(np.trace(covariance)))
    factor = whitener(covariance + whitening * np.eye(size))
    dimension = size - whitening * float((factor**2).sum())
    split = size - len(basis)
    factor[split:, split:] = lower_product(factor[split:, split:], basis.whitener)
    return factor, max(dimension, 1e-12)


def leverage_covariance(span: Span, basis: Basis, sample: Rows, whitening: float, seed: int) -> Array:
    """The orthonormal features' covariance, from rows drawn by a rough leverage.

    A uniform draw misses the rare rows. They would then get huge whitened features, and wild predictions.
    """
    first = slice(_ROUGH_LANDMARKS)
    head = Basis(basis.kernel, basis.landmarks[first], basis.whitener[first, first])
    sample = replace(sample, keys=random_keys(seed + 3, np.arange(len(sample))))
    root = whiten(head, _covariance(span, head, sample.draw(sample.weights, 4096)[0]), whitening)[0]
    rough = replace(span, landmarks=head.landmarks)
    leverage = np.concatenate(
        [column_squares(whitened(rough, root, sample.points[tile]).T) for tile in bands(len(sample), 4096)]
    )
    importance = sample.weights * (leverage + np.median(leverage))
    return _covariance(span, basis, sample.draw(importance, rows_for(len(basis)))[0])


def in_precision(span: Span, factor: Array, points: Array, noise: float) -> Array:
    """The whitener in single precision, if the rounding that this adds to a fit is far below ``noise``."""
    single = factor.astype(np.float32)
    rounding = ((whitened(span, single, points[:512]) - whitened(span, factor, points[:512])) ** 2).mean()
    # A fit has about unit norm on ψ, so its rounding is about that of the mean feature.
    return single if rounding < 0.02 * min(noise, 0.05) else factor


def landmark_factor(span: Span) -> Array:
    """L, with LLᵀ = k(S, S). The landmarks are in pivot order, so rounding needs only a slight guard."""
    if not len(span.landmarks):
        return np.empty((0, 0))
    gram = np.array(span.kernel(span.landmarks, span.landmarks))
    gram.flat[:: len(gram) + 1] *= 1 + 1e-13 * len(gram) ** 0.5
    return np.linalg.cholesky(gram)


def _covariance(span: Span, basis: Basis, rows: Rows) -> Array:
    features = orthonormal(span.trend, basis, span.stretch, rows.points)
    features *= np.sqrt(rows.weights / rows.weights.sum())
    covariance: Array = features @ features.T
    return covariance
