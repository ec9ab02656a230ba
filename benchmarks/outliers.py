"""Ranking by p-value beside the leverage alone and IsolationForest, with no labels and no tuning.

python benchmarks/outliers.py FOLDER    every .npz in it holds X, and y = 1 for an outlier
python benchmarks/outliers.py           generated kinds of outlier, and scikit-learn's bundled tables
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import christoffel as cf
from christoffel.arrays import Array
from christoffel.rarity import calibrate
from christoffel_pipeline.tables.layout import Group, Layout
from christoffel_pipeline.tables.scaling import Scaling

Case = tuple[str, Array, Array]
FORESTS = 3


def stored(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as arrays:
            yield path.stem, arrays["X"].astype(float), arrays["y"].ravel()


def generated(rows: int = 2000, odd: int = 100, width: int = 12) -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def case(name: str, ordinary: Array, outliers: Array) -> Case:
        labels = np.arange(len(ordinary) + len(outliers)) >= len(ordinary)
        return name, np.concatenate([ordinary, outliers]), labels

    means, shapes = 2 * rng.normal(size=(4, width)), rng.normal(size=(4, width, width)) / width**0.5
    kinds = rng.integers(4, size=rows)
    noise = np.einsum("ni,nij->nj", rng.normal(size=(rows, width)), shapes[kinds])
    mixture = means[kinds] + noise
    yield case("local", mixture, means[kinds[:odd]] + 5**0.5 * noise[:odd])
    yield case("global", mixture, 1.1 * rng.uniform(mixture.min(axis=0), mixture.max(axis=0), (odd, width)))
    yield case("clustered", mixture, 3 * means[kinds[:odd] % 2] + 0.3 * noise[:odd])
    yield case("dependency", mixture, rng.permuted(mixture, axis=0)[:odd])
    x = np.column_stack([rng.normal(size=(rows + odd, 3)), rng.random((rows + odd, 2 * width))])
    yield case("irrelevant", x[odd:], x[:odd] * np.where(np.arange(x.shape[1]) < 3, 3.5, 1))
    x = rng.lognormal(sigma=1.2, size=(rows + odd, width))
    yield case("heavy tails", x[odd:], 3 * x[:odd])
    x = np.column_stack([rng.normal(size=(rows + odd, 3)), rng.random((rows + odd, width)) < 0.02])
    yield case("binary", x[odd:], x[:odd] + 4.5 * np.eye(x.shape[1])[0])
    angles = rng.uniform(0, 2 * np.pi, rows)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) + 0.05 * rng.normal(size=(rows, 2))
    yield case("hole", ring, rng.uniform(-0.4, 0.4, (8, 2)))
    for name in ("breast_cancer", "wine", "digits"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield case(name, x[y != 0], rng.permutation(x[y == 0])[: np.count_nonzero(y) // 20])


def measure(x: Array, y: Array) -> list[float]:
    """ROC AUC and average precision of the p-value, the leverage and the forest."""
    layout = Layout(tuple(Group(str(at), "number", at, at + 1) for at in range(x.shape[1])))
    scaled = Scaling.fit(layout, x, np.ones(len(x))).apply(x.copy())
    model = cf.fit(scaled)
    values = model.christoffel(scaled)
    forests = [IsolationForest(random_state=seed).fit(x).score_samples(x) for seed in range(FORESTS)]
    return [
        float(np.mean([metric(y, -scores) for scores in runs]))
        for metric in (roc_auc_score, average_precision_score)
        for runs in ([calibrate(model).p_values(scaled, values, 1 / len(x))], [values], forests)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    if folder and not any(folder.glob("*.npz")):
        parser.error(f"{folder} holds no .npz files.")
    print(f"{'':16}{'ROC AUC':>30}{'average precision':>30}")
    print(f"{'':16}" + 2 * f"{'p-value':>10}{'leverage':>10}{'forest':>10}")
    results = []
    for name, x, y in stored(folder) if folder else generated():
        results.append(measure(x, y))
        print(f"{name:16}" + "".join(f"{value:10.3f}" for value in results[-1]), flush=True)
    print(f"{'mean':16}" + "".join(f"{value:10.3f}" for value in np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
