"""Rows drawn by leverage beside rows drawn uniformly, at equal size. Means over several draws.

python benchmarks/sampling.py [--rows 30000] [--size 200] [--draws 5]

clusters    the share of the rare clusters that hold a drawn row
kernel      mean and largest k(x, x) − k̂(x, x) on held-out rows, with the drawn rows as landmarks
regression  RMSE of ridge regression on those landmarks, on all held-out rows and on the rare ones
"""

import argparse
from collections.abc import Iterator

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

import christoffel as cf
from christoffel.arrays import Array
from christoffel.estimators import LeverageNystroem

CLUSTERS = 20
LENGTHSCALE = 1.5
GAMMA = 0.5 / LENGTHSCALE**2


def tables(rows: int) -> Iterator[tuple[str, Array, Array]]:
    """A name, the rows, and each row's rare cluster or −1."""
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(rows) < 0.02, rng.integers(CLUSTERS, size=rows), -1)
    centres = rng.normal(size=(CLUSTERS, 3))
    centres *= rng.uniform(6, 12, (CLUSTERS, 1)) / np.linalg.norm(centres, axis=1, keepdims=True)
    noise, none = rng.normal(size=(rows, 3)), np.full(rows, -1)
    yield "rare clusters", np.where(labels[:, None] < 0, noise, centres[labels] + 0.3 * noise), labels
    yield "heavy tails", rng.standard_t(3, (rows, 3)), none
    yield "even cube", rng.uniform(-4, 4, (rows, 3)), none
    yield "normal, 20 columns", rng.normal(size=(rows, 20)) / 3, none


def draws(x: Array, size: int, seed: int) -> Iterator[tuple[str, Array]]:
    yield "uniform", np.random.default_rng(seed).choice(len(x), size, replace=False)
    yield "leverage", cf.recursive_nystrom(x, cf.Gaussian(LENGTHSCALE), size=size, seed=seed).rows
    features = LeverageNystroem(gamma=GAMMA, n_components=size, random_state=seed).fit(x)
    yield "LeverageNystroem", features.component_indices_


def measure(x: Array, labels: Array, drawn: Array) -> list[float]:
    """The first half of the rows is for fitting."""
    half = len(x) // 2
    truth = np.sin(x[:, 0]) + np.cos(x[:, 1] + x[:, 2] / 2)
    noisy = truth[:half] + 0.1 * np.random.default_rng(0).normal(size=half)
    features = Nystroem(gamma=GAMMA, n_components=len(drawn)).fit(x[drawn]).transform(x)
    residual = 1 - (features[half:] ** 2).sum(axis=1)
    squares = (Ridge(0.01).fit(features[:half], noisy).predict(features[half:]) - truth[half:]) ** 2
    rare = labels[half:] >= 0
    covered = len(set(labels[drawn]) - {-1}) / CLUSTERS if rare.any() else np.nan
    on_rare = squares[rare].mean() ** 0.5 if rare.any() else np.nan
    return [covered, residual.mean(), residual.max(), squares.mean() ** 0.5, on_rare]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    headings = ("clusters", "kernel mean", "kernel max", "RMSE", "RMSE rare")
    print(f"{'':38}" + "".join(f"{heading:>13}" for heading in headings))
    for name, x, labels in tables(2 * options.rows):
        results: dict[str, list[list[float]]] = {}
        for seed in range(options.draws):
            for method, drawn in draws(x[: options.rows], options.size, seed):
                results.setdefault(method, []).append(measure(x, labels, drawn))
        for method, runs in results.items():
            cells = (f"{'-':>13}" if np.isnan(value) else f"{value:13.4f}" for value in np.mean(runs, axis=0))
            print(f"{name:20}{method:18}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
