"""Every feature through every interface, and the command on tables of many shapes, each beside a peer.

    python benchmarks/wide.py
    python benchmarks/wide.py --rows 1000 100000 --only shapes

A peer that would take long is timed on part of the rows, and scaled. A feature whose cost for each row is
high stops at a smaller size, which its line shows.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from pyarrow import csv
from scipy.stats import gaussian_kde
from sklearn.ensemble import IsolationForest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDRegressor
from sklearn.mixture import GaussianMixture

import christoffel as cf
import christoffel_pipeline as cp
import peers
import tables
from christoffel import estimators
from christoffel.nystrom.audit import Audit
from christoffel.nystrom.sampling import scored_pool
from christoffel.nystrom.thinning import Thinning
from christoffel.partition import Nearest
from christoffel.rows import Rows
from measure import command, flags, multiply_rate, timed


def duplicates(rows, width, seed=0):
    return tables.clusters(rows, width, seed).round()


def ordered(rows, width, seed=0):
    points = tables.clusters(rows, width, seed)
    return points[np.argsort(points[:, 0])]


# A label, a maker, the columns, settings, and how the table is saved.
SHAPES = [
    *((f"{width} columns", tables.clusters, width, {}, "parquet") for width in (2, 10, 50, 768)),
    ("10 columns of noise", tables.noise, 10, {}, "parquet"),
    ("Laplace kernel", tables.clusters, 2, {"kernel": "laplace"}, "parquet"),
    ("Gaussian kernel", tables.clusters, 5, {"kernel": "gaussian"}, "parquet"),
    ("ν = 2", tables.clusters, 2, {"nu": 2}, "parquet"),
    ("ridge 1e-2", tables.clusters, 2, {"ridge": 1e-2}, "parquet"),
    ("ridge 1e-6", tables.clusters, 2, {"ridge": 1e-6}, "parquet"),
    ("tolerance 0.01", tables.clusters, 2, {"tolerance": 0.01}, "parquet"),
    ("heavy duplicates", duplicates, 3, {}, "parquet"),
    ("sorted rows", ordered, 2, {}, "parquet"),
    *((form, tables.clusters, 2, {}, form) for form in ("CSV", "Zarr", "2,000 files", "one row group")),
]
# The most rows of the shapes that would otherwise take many minutes.
CAPS = {"50 columns": 10**6, "768 columns": 10**5, "10 columns of noise": 10**5, "Laplace kernel": 10**6}
CAPS |= {"ridge 1e-6": 10**6}


def show(work, interface, rows, seconds, peer="", peer_seconds=None, note=""):
    beside = f"{peer} | {peer_seconds:,.3g} | {peer_seconds / seconds:,.1f}" if peer else " | | "
    print(f"| {work} | {interface} | {rows:,} | {seconds:,.3g} | {beside} | {note} |", flush=True)


def save(points, form, folder):
    table, path = tables.arrow(points), Path(folder, "table")
    if form == "Zarr":
        zarr.create_array(path, data=points, chunks=(2**18, points.shape[1]))
    elif form == "CSV":
        csv.write_csv(table, path := path.with_suffix(".csv"))
    else:
        path.mkdir()
        step = -(-len(points) // 2000) if form == "2,000 files" else len(points)
        group = len(points) if form == "one row group" else min(2**20, 2**24 // points.shape[1])
        for start in range(0, len(points), step):
            pq.write_table(
                table[start : start + step], path / f"{start}.parquet", group, use_dictionary=False
            )
    return path


def multiply_shares(result, points):
    """The operations that the Gram pass and the score pass need, as shares of the machine's rate."""
    model = result.model
    if not model.sums:
        return ""
    cells, strength = model.posterior.cells, 1 / (model.ridge * model.total_weight)
    squares = np.array([len(basis) for basis in cells.bases]) ** 2
    rows = Rows.of(points, np.ones(len(points)), 0)
    pool = scored_pool(model.kernel, model.sample, strength, len(cells.shared), np.random.default_rng(0))
    audit = Audit.prepare(model.kernel, pool, 1200, np.random.default_rng(0))[0]
    kept = Thinning.of(cells, pool, model.tolerance, audit.sharpness).apply(cells, rows)[1]
    labels = cells.route(points)[0]
    scoring = squares[labels]
    for cell, leaves in enumerate(model.posterior.leaves):
        if leaves and len(index := np.flatnonzero(labels == cell)):
            scoring[index] *= np.isnan(leaves.variance(points[index], True))
            ranks = np.array(list(map(len, leaves.turns)))
            scoring[index] += ranks[Nearest(leaves.centres)(points[index])[0]] ** 2
    needed = {"gram": 3 * squares[kept].sum(), "score": 2 * scoring.sum()}
    shares = (
        count * len(result) / len(points) / result.stage_seconds[name] / rate()
        for name, count in needed.items()
    )
    return ", ".join(f"{share:.0%}" for share in shares)


rate = functools.cache(multiply_rate)


def shapes(sizes):
    for label, make, width, settings, form in SHAPES:
        # Start-up is all that a thousand rows show, so only the plainest shapes run at that size.
        wanted = [size for size in sizes if size > 1000 or label.endswith("columns")]
        for rows in sorted({min(size, CAPS.get(label, size)) for size in wanted}):
            points = make(rows, width)
            with tempfile.TemporaryDirectory() as folder:
                run = command("run", save(points, form, folder), "-o", Path(folder, "out"), *flags(settings))
                result = cp.open(Path(folder, "out"))
                some = result.reading.scale(points[:: -(-rows // 20_000)].astype(float))
                peer = peers.with_bless(some, result.model.kernel, result.model.ridge, rows)[1]
                show(label, "command", rows, run["wall"], "BLESS", peer, multiply_shares(result, some))


def scoring(rows, folder):
    points, store = tables.clusters(rows, 2), Path(folder, "out")
    table, some = save(points, "parquet", folder), points[:100_000]
    result, seconds = timed(cp.run, table, store, scale="none", quiet=True)
    peer = "BLESS", peers.with_bless(some, result.model.kernel, result.model.ridge, rows)[1]
    show("scores", "`cp`", rows, seconds, *peer)
    show("scores", "library", rows, timed(cf.leverage_scores, points)[1], *peer)
    forest, fitting = timed(IsolationForest(random_state=0).fit, some)
    forest = "IsolationForest", fitting + timed(forest.predict, some)[1] * rows / len(some)
    show(
        "outliers",
        "estimator",
        rows,
        timed(estimators.LeverageOutlierDetector().fit_predict, points)[1],
        *forest,
    )
    uniform = "Nystroem", timed(Nystroem(n_components=100).fit_transform, some)[1] * rows / len(some)
    mapping, fitting = timed(estimators.LeverageNystroem(n_components=100).fit, points)
    show(
        "features",
        "estimator",
        rows,
        fitting + timed(mapping.transform, some)[1] * rows / len(some),
        *uniform,
    )
    one = np.median([timed(result.score, points[index])[1] for index in range(1000)])
    show("one row", "`cp`", 1, one, note=f"model of {rows:,} rows")

    run = "`run`", command("run", table, "-o", Path(folder, "again"))["wall"]
    pq.write_table(tables.arrow(tables.clusters(rows, 2, seed=1)), new := Path(folder, "new.parquet"))
    for name in ("apply", "update"):
        show(name, "command", rows, command(name, store, new, "-o", Path(folder, name))["wall"], *run)
    page, file = Path(folder, "page.html"), Path(folder, "file.parquet")
    readers = {
        "top": ([], ()),
        "sample": (["--size", 500, "-o", file], (500, file)),
        "export": (["-o", file], (file,)),
        "report": (["-o", page], (page,)),
        "compare": ([Path(folder, "apply")], (Path(folder, "apply"),)),
    }
    for name, (words, arguments) in readers.items():
        show(name, "command", rows, command(name, store, *words)["wall"], *run)
        show(name, "`cp`", rows, timed(getattr(cp, name), store, *arguments)[1], *run)


def models(rows, folder):
    rows, store = min(rows, 10**6), Path(folder, "out")
    points = tables.clusters(rows, 2)
    target = np.sin(points[:, 0] * points[:, 1]) + 0.1 * np.random.default_rng(0).normal(size=rows)
    pq.write_table(
        tables.arrow(points).append_column("y", pa.array(target)), table := Path(folder, "y.parquet")
    )
    some = slice(20_000)
    scale = rows / len(points[some])

    def learn():
        features = Nystroem(n_components=min(1000, rows)).fit_transform(points[some])
        SGDRegressor().partial_fit(features, target[some])

    kde = timed(gaussian_kde(points.T), points[:100].T)[1] * rows / 100
    mixture = timed(GaussianMixture(8, random_state=0).fit, points[some])[1] * scale
    features = {
        "regression": (
            estimators.OnlineKernelRegressor,
            ["--target", "y"],
            "Nystroem, SGD",
            timed(learn)[1] * scale,
        ),
        "density": (estimators.ChristoffelDensity, ["--exclude", "y", "--density"], "gaussian_kde", kde),
        "log-concave": (
            estimators.LogConcaveDensity,
            ["--exclude", "y", "--log-concave"],
            "GaussianMixture",
            mixture,
        ),
    }
    for name, (estimator, words, *peer) in features.items():
        fitted, seconds = timed(estimator().fit, points, target)
        seconds += 0 if name == "regression" else timed(fitted.score_samples, points)[1]
        show(name, "estimator", rows, seconds, *peer)
        show(f"{name} and scores", "command", rows, command("run", table, "-o", store, *words)["wall"], *peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**3, 10**5, 10**7])
    parser.add_argument(
        "--only", nargs="+", choices=(parts := ["scoring", "models", "shapes"]), default=parts
    )
    options = parser.parse_args()
    print(f"Matrix products run at {rate() / 1e9:.0f} GFLOP/s in single precision.\n")
    print("| Work | Interface | Rows | Seconds | Peer | Its seconds | Speed ratio | Share: Gram, score |")
    print("|---" * 8 + "|")
    for part, rows in itertools.product((scoring, models), options.rows):
        if part.__name__ in options.only:
            with tempfile.TemporaryDirectory() as folder:
                part(rows, folder)
    if "shapes" in options.only:
        shapes(options.rows)


if __name__ == "__main__":
    main()
