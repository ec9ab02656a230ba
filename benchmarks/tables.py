"""Generated tables."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FILE_ROWS = 500_000


def clusters(rows, width, seed=0):
    """Twelve heavy-tailed clusters of unlike size. Past five columns, they lie near a curved surface."""
    shape, rng, latent = np.random.default_rng(0), np.random.default_rng([seed, 1]), min(width, 5)
    centres, spreads = 1.5 * shape.normal(size=(12, latent)), shape.uniform(0.2, 0.8, (12, 1))
    shares = 0.6 ** np.arange(12)
    labels = rng.choice(12, rows, p=shares / shares.sum())
    points = centres[labels] + rng.standard_t(6, (rows, latent)) * spreads[labels]
    if width == latent:
        return points / 1.2
    points = np.tanh(points.astype(np.float32) @ (shape.normal(size=(latent, width)) / 3).astype(np.float32))
    return 2 * (points + 0.03 * rng.standard_normal((rows, width), np.float32))


def noise(rows, width, seed=0):
    """Independent normal columns: a flat spectrum, which is the hard case."""
    return np.random.default_rng(seed).standard_normal((rows, width))


def embeddings(rows, width, seed=0):
    """Unit vectors around 300 topics, with a slowly decaying spectrum."""
    rng, decay = np.random.default_rng([seed, 1]), (np.arange(1, width + 1) ** -0.5).astype(np.float32)
    topics = np.random.default_rng(0).standard_normal((300, width), np.float32)
    points = topics[rng.zipf(1.3, rows) % 300] + 0.7 * rng.standard_normal((rows, width), np.float32)
    points *= decay
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def arrow(points):
    if points.shape[1] > 100:
        return pa.table({"vector": pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])})
    return pa.table({f"x{index}": column for index, column in enumerate(points.T)})


def write(folder, make, rows, width):
    """A folder of Parquet files, made one at a time."""
    Path(folder).mkdir(parents=True)
    step = min(FILE_ROWS, 2**24 // width)
    for index, start in enumerate(range(0, rows, step)):
        points = make(min(step, rows - start), width, index)
        pq.write_table(arrow(points), Path(folder, f"{index}.parquet"), use_dictionary=False)
    return folder
