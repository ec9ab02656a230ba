"""Writes the stores that pin the current format. Run it only for a new format."""

from pathlib import Path

import numpy as np
import pandas as pd

import christoffel_pipeline as cp
from christoffel_pipeline.store.plan import FORMAT

folder, rng = Path(__file__).parent / "stores", np.random.default_rng(0)


def table(rows):
    a, b = rng.normal(size=(2, rows)).round(1)
    return pd.DataFrame({"a": a, "b": b, "y": a + b**2, "key": [f"{index:03}" for index in range(rows)]})


common = {"id": "key", "target": "y", "regression_landmarks": 8, "chunk_rows": 40}
cp.run(table(60), folder / f"{FORMAT}-exact", density=True, log_concave=True, **common)
cp.run(table(60), folder / f"{FORMAT}-nystrom", solver="direct", landmarks=np.eye(2), ridge=0.1, **common)
# Sorted repeats, so that a table long enough for leaves takes little room.
points = np.repeat(rng.normal(size=(2000, 2)), 4000, axis=0)
cp.run(
    pd.DataFrame(points, columns=["a", "b"]), folder / f"{FORMAT}-leaves", nu=1.5, lengthscale=3, ridge=5e-3
)
assert any(cp.open(folder / f"{FORMAT}-leaves").model.posterior.leaves)
