"""Other ways to the same scores. Each is fitted in memory, scores a block, and has its time scaled to n."""

import numpy as np
from dppy.bless import bless, estimate_rls_bless
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpstrf, dtrtri
from sklearn.kernel_approximation import Nystroem

from measure import timed

BLOCK = 20_000


class Quick:
    """Our own kernel evaluation, with the call that DPPy expects, so that no peer loses on that."""

    def __init__(self, kernel):
        self.kernel, self.diag = kernel, kernel.diag

    def __call__(self, left, right=None):
        return self.kernel(left, left if right is None else right)


def with_bless(points, kernel, ridge, rows, oversampling=5, scored=None):
    """The Christoffel values of ``scored``, and the seconds that ``rows`` rows would take."""
    count, kernel, points = len(points), Quick(kernel), np.asarray(points, np.float64)
    dictionary, fitting = timed(
        bless, points, kernel, count * ridge, oversampling, random_state=0, verbose=False
    )
    block = points[:BLOCK] if scored is None else scored
    set_up = timed(estimate_rls_bless, dictionary, block[:1], kernel, count * ridge)[1]
    leverage, scoring = timed(estimate_rls_bless, dictionary, block, kernel, count * ridge)
    return 1 / (count * leverage), fitting + set_up + max(scoring - set_up, 0) * rows / len(block)


def with_nystroem(points, kernel, ridge, rows, landmarks, scored):
    """scikit-learn's uniform landmarks, then the hat diagonal. It takes two passes, like ours."""
    chosen = points[np.random.default_rng(0).permutation(len(points))[:landmarks]]
    # Nystroem shuffles only the rows of a precomputed matrix, so its columns are given in that order.
    order = np.random.RandomState(0).permutation(landmarks)
    mapping = Nystroem("precomputed", n_components=landmarks, random_state=0)
    fitting, chosen = timed(mapping.fit, kernel(chosen, chosen[order]))[1], chosen[order]
    assert np.array_equal(mapping.component_indices_, order)

    def features(block):
        return kernel(block, chosen) @ mapping.normalization_.T

    def covariance():
        parts = map(features, np.array_split(points, len(points) // 4000 + 1))
        return sum(part.T @ part for part in parts) / len(points)

    gram, summing = timed(covariance)
    factor, solving = timed(cholesky, gram + ridge * np.eye(landmarks), lower=True)
    whitened, scoring = timed(lambda: solve_triangular(factor, features(scored).T, lower=True))
    seconds = fitting + solving + rows * (summing / len(points) + scoring / len(scored))
    return 1 / (whitened**2).sum(axis=0), seconds


def dense(points, kernel, ridge):
    """Exact values, from the leverage 1 − nλ diag (K + nλI)⁻¹."""
    count = len(points)
    matrix = np.empty((count, count), order="F")
    for start in range(0, count, 500):
        matrix[:, start : start + 500] = kernel(points, points[start : start + 500])
    matrix[np.diag_indices(count)] += count * ridge
    factor = cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    inverse = dtrtri(factor, lower=True, overwrite_c=True)[0]
    return 1 / (count * (1 - count * ridge * np.einsum("ij,ij->j", inverse, inverse)))


def reference(points, kernel, ridge, rank):
    """Nearly exact Christoffel values, by randomly pivoted Cholesky with every row's features in memory."""
    if rank >= len(points):
        return dense(points, kernel, ridge)
    rng, features, known = np.random.default_rng(0), np.empty((rank, len(points))), 0
    residual = np.array(kernel.diag(points))
    while known < rank and np.count_nonzero(residual > 1e-9) > 0:
        count = min(250, rank - known, np.count_nonzero(residual > 1e-9))
        drawn = rng.choice(len(points), count, replace=False, p=residual / residual.sum())
        block = kernel(points[drawn], points) - features[:known, drawn].T @ features[:known]
        factor, order, kept, _ = dpstrf(block[:, drawn], tol=1e-3 * residual[drawn].max(), lower=True)
        new = np.linalg.inv(np.tril(factor[:kept, :kept])) @ block[order[:kept] - 1]
        features[known : known + kept], known = new, known + kept
        residual = np.maximum(residual - np.einsum("ij,ij->j", new, new), 0)
    features = features[:known]
    factor = cholesky(features @ features.T / len(points) + ridge * np.eye(known), lower=True)
    whitened = solve_triangular(factor, features, lower=True)
    return 1 / (np.einsum("ij,ij->j", whitened, whitened) + residual / ridge)
