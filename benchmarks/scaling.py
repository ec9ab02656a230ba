"""Time and peak memory of the whole command, against rows and workers.

python benchmarks/scaling.py --rows 10000000 100000000
python benchmarks/scaling.py --rows 20000000 --columns 10 --workers 1 2
"""

import argparse
import tempfile
from pathlib import Path

import tables
from measure import command

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--rows", type=int, nargs="+", default=[10**7, 10**8])
parser.add_argument("--columns", type=int, default=2)
parser.add_argument("--workers", type=int, nargs="+", default=[2])
options, more = parser.parse_known_args()

print("| Rows | Workers | Seconds | Peak GiB | Dimension | Estimated p99 | Stages |\n" + "|---" * 7 + "|")
for rows in options.rows:
    with tempfile.TemporaryDirectory() as folder:
        table = tables.write(Path(folder, "table"), tables.clusters, rows, options.columns)
        for workers in options.workers:
            run = command("run", table, "-o", Path(folder, "out"), "--workers", workers, *more, watch=True)
            stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in run["stage_seconds"].items())
            figures = f"{run['wall']:.1f} | {run['peak'] / 2**30:.2f} | {run['effective_dimension']:.0f}"
            print(
                f"| {rows:,} | {workers} | {figures} | {run['estimated_error']['p99']:.1%} | {stages} |",
                flush=True,
            )
