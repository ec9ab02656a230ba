"""The effective dimension at many ridges, from one eigendecomposition."""

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array
from christoffel.model import Model
from christoffel.nystrom.ridge import drawn_dimension

_MOST_ROWS = 3000


def effective_dimensions(model: Model, ridges: ArrayLike) -> Array:
    """Σ τ at each ridge, from a draw of the model's sample. Ridges far below the model's come out low."""
    sample = model.sample
    leverages = sample.weights / model.sample_christoffel
    size = int(np.clip(8 * model.effective_dimension, 1000, _MOST_ROWS))
    rows = sample.draw(leverages, size)[0]
    root = np.sqrt(rows.weights / model.total_weight)
    values, vectors = np.linalg.eigh(model.kernel(rows.points, rows.points) * root * root[:, None])
    values = values.clip(0)[:, None]
    within = vectors**2 @ (values / (values + np.asarray(ridges, np.float64)))
    return drawn_dimension(within.T, rows.own / rows.weights)
