"""Error beside time: the whole command, DPPy's BLESS, and scikit-learn's Nystroem with a hat diagonal.

    python benchmarks/scores.py --plot docs/images/error-time.png
    python benchmarks/scores.py table.parquet --rows 10000000 --ridge 1e-4

The table is cut to --distinct rows, for which a reference fits in memory, and is then repeated up to --rows
with a jitter far below the lengthscale. Its number columns are standardized.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import christoffel as cf
import christoffel_pipeline as cp
import peers
import tables
from measure import command, flags


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", nargs="?", help="Parquet or CSV; by default, generated clusters")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--distinct", type=int, default=60_000)
    parser.add_argument("--columns", type=int, default=10, help="of a generated table")
    parser.add_argument(
        "--embeddings", action="store_true", help="generate unit vectors, and do not scale them"
    )
    parser.add_argument("--nu", type=float, default=2.5)
    parser.add_argument("--lengthscale", type=float, help="by default, from the data")
    parser.add_argument("--ridge", type=float, default=3e-4)
    parser.add_argument("--tolerances", type=float, nargs="*", default=[0.2, 0.1, 0.05])
    parser.add_argument("--oversampling", type=int, nargs="*", default=[2, 5, 12])
    parser.add_argument("--landmarks", type=int, nargs="*", default=[300, 1000, 2500])
    parser.add_argument("--reference-rank", type=int, default=3000)
    parser.add_argument("--plot", help="a PNG file to write")
    options = parser.parse_args()

    points, rng = load(options), np.random.default_rng(1)
    lengthscale = options.lengthscale or float(np.sqrt(points.var(axis=0).sum()))
    kernel, ridge, copies = cf.Matern(options.nu, lengthscale), options.ridge, -(-options.rows // len(points))
    rank = min(options.reference_rank, len(points))
    truth, rows = peers.reference(points, kernel, ridge, rank), copies * len(points)
    probes = np.concatenate([np.argsort(truth)[:500], rng.permutation(len(points))[:8000]])
    print(f"{rows:,} rows x {points.shape[1]}, effective dimension {np.mean(1 / truth):.0f}")
    print(
        "| Method | Setting | Seconds | Median error | 99th percentile | 500 rarest, median |\n"
        + "|---" * 6
        + "|"
    )
    results = {}

    def record(method, setting, values, seconds):
        errors = np.abs(values / truth[probes] - 1)
        median, p99 = np.quantile(errors[500:], [0.5, 0.99])
        results.setdefault(method, []).append((seconds, median, p99, setting))
        figures = f"{seconds:,.1f} | {median:.2%} | {p99:.1%} | {np.median(errors[:500]):.1%}"
        print(f"| {method} | {setting} | {figures} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        table, store = Path(folder, "table"), Path(folder, "out")
        table.mkdir()
        for copy in range(copies):
            jitter = 1e-5 * lengthscale / points.shape[1] ** 0.5 * rng.standard_normal(points.shape)
            tables.pq.write_table(
                tables.arrow(points + jitter), table / f"{copy}.parquet", use_dictionary=False
            )
        settings = {"nu": options.nu, "lengthscale": lengthscale, "ridge": ridge, "scale": "none"}
        for tolerance in options.tolerances:
            run = command(
                "run",
                table,
                "-o",
                store,
                *flags(settings),
                "--tolerance",
                tolerance,
                watch=options.embeddings,
            )
            setting = f"tolerance {tolerance:g}" + f", {run['peak'] / 2**30:.1f} GiB" * options.embeddings
            record("Christoffel", setting, cp.open(store).christoffel[: len(points)][probes], run["wall"])
    for factor in options.oversampling:
        record(
            "BLESS",
            f"oversampling {factor}",
            *peers.with_bless(points, kernel, ridge, rows, factor, points[probes]),
        )
    for count in options.landmarks:
        record(
            "Nystroem",
            f"{count:,} landmarks",
            *peers.with_nystroem(points, kernel, ridge, rows, count, points[probes]),
        )
    if options.plot:
        plot(results, f"{rows:,} rows, {points.shape[1]} columns", options.plot)


def load(options):
    if options.embeddings:
        return tables.embeddings(options.distinct, options.columns).astype(float)
    if options.table is None:
        points = tables.clusters(options.distinct, options.columns).astype(float)
    else:
        read = pd.read_parquet if options.table.endswith(".parquet") else pd.read_csv
        points = read(options.table).select_dtypes("number").dropna().to_numpy(float)
        points = np.random.default_rng(0).permutation(points)[: options.distinct]
    spread = points.std(axis=0)
    return (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def plot(results, title, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter

    figure = Figure((9, 3.6), layout="constrained")
    for axes, column, label in zip(
        figure.subplots(1, 2), (1, 2), ("median", "99th percentile of"), strict=True
    ):
        for method, runs in results.items():
            axes.loglog([run[0] for run in runs], [run[column] for run in runs], "o-", label=method)
        axes.set(xlabel="seconds", ylabel=f"{label} relative error")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
