"""Fitting arrays in memory."""

from __future__ import annotations

import math
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, as_weights, require_positive
from christoffel.errors import InputError
from christoffel.fitting import Fit
from christoffel.kernels import Kernel, Matern
from christoffel.model import Model
from christoffel.nystrom.links import Links
from christoffel.nystrom.sampling import Level, rough_model
from christoffel.passes import InMemory, SurveyPass
from christoffel.request import MEMORY, RIDGE, TOLERANCE, Request, with_lengthscale
from christoffel.threads import using


def fit(
    X: ArrayLike,
    kernel: Kernel | None = None,
    ridge: float | None = None,
    *,
    weights: ArrayLike | None = None,
    effective_dimension: float | None = None,
    tolerance: float = TOLERANCE,
    method: str = "auto",
    seed: int = 0,
    memory: int = MEMORY,
    landmarks: ArrayLike | None = None,
) -> Model:
    """Fit the regularized Christoffel function of the rows of ``X``, which is never rescaled.

    Parameters
    ----------
    X : (n, d)
    kernel
        By default Matérn with ν = 2.5. A missing lengthscale is the root of the total variance.
    ridge
        λ, not nλ. By default 1e-3.
    weights : (n,)
        A weight of 2 is the same as repeating the row.
    effective_dimension
        Chooses the ridge, so that the leverages sum to about this.
    tolerance
        The relative error that 99% of rows stay within.
    method
        "exact" is the dense solve, "nystrom" the approximation, and "auto" whichever is quicker.
    memory
        The bytes that the solver may take, beyond ``X``. If the tolerance needs more, it raises
        `BudgetError` before any long pass.
    landmarks : (m, d)
        Landmarks to start from. More are added if the tolerance needs them.
    """
    points = as_points(X)
    own = None if landmarks is None else as_points(landmarks, points.shape[1]).astype(np.float64)
    kernel = Matern() if kernel is None else kernel
    request = Request(kernel, ridge, effective_dimension, tolerance, method, seed, memory, own)
    return _fitted(*_surveyed(points, weights, request))


def update(
    model: Model,
    X: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    decay: float = 1.0,
    seed: int = 0,
    memory: int = MEMORY,
) -> Model:
    """A new model of the old model's rows and those of ``X``, with the same kernel, ridge and tolerance.

    Parameters
    ----------
    X : (n, d)
    weights : (n,)
        On the scale of the old rows' weights.
    decay
        Multiplies the old rows' weights first. At 1 nothing fades.
    seed
        Is mixed with the model's state, so every update may pass the same one.
    memory
        As in `fit`.
    """
    points = as_points(X, model.landmarks.shape[1])
    request = Request(tolerance=model.tolerance, seed=seed, memory=memory)
    # Positions restart at 0, so the same keys would keep or drop the same places in every batch.
    request = replace(request, seed=(int(seed) << 32) + zlib.crc32(model.sample.keys.tobytes()))
    runner, steps = _surveyed(points, weights, request)
    return _fitted(runner, replace(steps, earlier=model, decay=decay))


def leverage_scores(
    X: ArrayLike,
    kernel: Kernel | None = None,
    ridge: float | None = None,
    *,
    weights: ArrayLike | None = None,
    **options: Any,
) -> Array:
    """τ_i = η_i ℓ(x_i) for each row: with equal weights, the diagonal of K(K + nλI)⁻¹.

    It takes the arguments of `fit`.
    """
    points = as_points(X)
    model = fit(points, kernel, ridge, weights=weights, **options)
    values = model.christoffel(points, single=model.single_pays(len(points)))
    return model.fitted(values, as_weights(weights, len(points)))[0]


class Sample(NamedTuple):
    """Row numbers in rising order, and weights such that Σ weight × f(row) estimates the mean of f."""

    rows: Array
    weights: Array


def recursive_nystrom(
    X: ArrayLike,
    kernel: Kernel | None = None,
    ridge: float = RIDGE,
    *,
    weights: ArrayLike | None = None,
    size: int | None = None,
    seed: int = 0,
) -> Sample:
    """Draw rows by leverage with recursive Nyström sampling, without a full fit.

    The sample's weighted covariance plus the ridge is within a constant factor of the table's. By
    default ``size`` is 4 d log d + 100, for an effective dimension d.
    """
    request = Request(Matern() if kernel is None else kernel, ridge, seed=seed)
    runner, steps = _surveyed(as_points(X), weights, request)
    kernel = with_lengthscale(request.kernel, steps.survey.reservoir.sample())
    pool = steps.pool(runner, kernel, ridge)
    if size is None:
        size = int(4 * pool.dimension * math.log(2 + pool.dimension)) + 100
    require_positive("size", size)
    model = rough_model(kernel, pool, request.largest_rank, np.random.default_rng(seed))
    # Fresh keys: the rows with small keys are the ones that the model has seen.
    rows = (
        replace(runner, seed=seed + 1).reduce("last-level", [Level(model, 1.0, 0.0, int(size))])[0].sample()
    )
    return Sample(rows.positions, rows.weights / steps.survey.weight)


def _surveyed(points: Array, weights: ArrayLike | None, request: Request) -> tuple[InMemory, Fit]:
    if not len(points):
        raise InputError("There are no rows to fit.")
    runner = InMemory(points, as_weights(weights, len(points)), request.seed)
    (survey,) = runner.reduce("survey", [SurveyPass.of(len(points), points.shape[1], weights is not None)])
    return runner, Fit(request, survey)


def _fitted(runner: InMemory, steps: Fit) -> Model:
    links = Links()
    with using():
        draft = steps.draft(runner, links)
        if isinstance(draft, Model):
            return draft
        return steps.finish(draft, runner.reduce("gram", [draft.gram_pass])[0], links)
