"""Accuracy and speed of the regression, beside scikit-learn in the same run.

python benchmarks/regression.py --rows 2000000 --landmarks 1000
python benchmarks/regression.py data/diamonds.csv.gz --target price
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV, SGDRegressor

from christoffel.arrays import Array
from christoffel.estimators.regressor import OnlineKernelRegressor
from christoffel.regression import SOLVERS

Predict = Callable[[Array], Array]
BATCH = 8192


def load(options: argparse.Namespace) -> tuple[Array, Array, Array]:
    """Standardised columns and target, and the test rows' mask."""
    rng, test = np.random.default_rng(0), None
    if options.table is None:
        x = rng.normal(size=(options.rows + 20_000, 8))
        y = np.sin(x[:, 0] * x[:, 1]) + np.cos(x[:, 2:5].sum(axis=1))
        y += options.noise * rng.normal(size=len(x))
        test = np.arange(len(x)) >= options.rows
    elif options.table.endswith(".npz"):
        arrays = np.load(options.table)
        x, y, test = arrays["X"].astype(float), arrays["y"].astype(float).ravel(), arrays.get("test")
    else:
        frame = (pd.read_parquet if options.table.endswith(".parquet") else pd.read_csv)(
            options.table
        ).dropna()
        y = frame.pop(options.target or frame.columns[-1]).to_numpy(float)
        x = pd.get_dummies(frame).to_numpy(float)
    test = rng.random(len(y)) < 0.2 if test is None else test.astype(bool)
    spread = x[~test].std(axis=0)
    return (x - x[~test].mean(axis=0)) / np.where(spread > 0, spread, 1), (y - y.mean()) / y.std(), test


def peer_sgd(x: Array, y: Array, landmarks: int) -> Predict:
    features, model = Nystroem(n_components=landmarks, random_state=0).fit(x), SGDRegressor(random_state=0)
    order = np.random.default_rng(0).permutation(len(x))
    for start in range(0, len(x), BATCH):
        batch = order[start : start + BATCH]
        model.partial_fit(features.transform(x[batch]), y[batch])
    return lambda points: model.predict(features.transform(points))


def peer_ridge(x: Array, y: Array, landmarks: int) -> Predict:
    features = Nystroem(n_components=landmarks, random_state=0).fit(x)
    model = RidgeCV(np.logspace(-6, 2, 9)).fit(features.transform(x), y)
    return lambda points: model.predict(features.transform(points))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", nargs="?", help="CSV, Parquet, or .npz with X, y and test; else generated")
    parser.add_argument("--target", help="the default is the last column")
    parser.add_argument("--rows", type=int, default=200_000, help="rows to generate")
    parser.add_argument("--noise", type=float, default=0.1, help="its deviation, in a generated target")
    parser.add_argument("--seed", type=int, default=0, help="of our fits; the test rows stay the same")
    parser.add_argument("--no-peers", action="store_true", help="run only our solvers")
    parser.add_argument(
        "--landmarks", type=int, help="for every method; else ours choose, and peers take 1000"
    )
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=SOLVERS)
    parser.add_argument("--sorted", action="store_true", help="sort the training rows by target")
    options = parser.parse_args()
    x, y, test = load(options)
    train = np.flatnonzero(~test)
    if options.sorted:
        train = train[np.argsort(y[train], kind="stable")]
    peers = {"Nystroem + SGDRegressor": peer_sgd}
    if len(train) <= 60_000:  # it holds every row's features
        peers["Nystroem + RidgeCV"] = peer_ridge
    print(f"{len(train):,} rows; time includes each method's set-up")
    print(f"{'method':24} {'landmarks':>9} {'test RMSE':>10} {'rows/s':>11} {'speed ratio':>12}")
    first = 0.0
    for name in options.solvers if options.no_peers else [*peers, *options.solvers]:
        began, landmarks = time.perf_counter(), options.landmarks or 1000
        if name in peers:
            predict = peers[name](x[train], y[train], landmarks)
        else:
            model = OnlineKernelRegressor(
                solver=name, n_landmarks=options.landmarks, random_state=options.seed
            )
            model.fit(x[train], y[train])
            model.predict(x[:1])  # the direct solver solves at its first use
            predict, landmarks = model.predict, model.n_landmarks_
        rate = len(train) / (time.perf_counter() - began)
        first = first or rate
        rmse = np.sqrt(np.mean((predict(x[test]) - y[test]) ** 2))
        print(f"{name:24} {landmarks:9} {rmse:10.4f} {rate:11,.0f} {rate / first:12.2f}", flush=True)


if __name__ == "__main__":
    main()
