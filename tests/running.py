"""Running the command, and making tables for it."""

import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from christoffel_pipeline.cli import main

ROOT = Path(__file__).parent.parent
DIAMONDS = ROOT / "data" / "diamonds.csv.gz"
COMMAND = [sys.executable, "-m", "christoffel_pipeline"]


def command(*arguments):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def summary(*arguments):
    done = command(*arguments, "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def refusal(*arguments):
    """The one line of a command that exits with status 2."""
    done = command(*arguments)
    assert done.status == 2, done.err
    assert not done.out
    assert "Traceback" not in done.err
    return done.err.splitlines()[-1]


def started(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def read_until(process, text):
    for line in process.stderr:
        if line.startswith(text):
            return
    raise AssertionError(f"the run ended before {text!r}")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def alive(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(running, processes))


def blobs(rows, seed=0, width=2):
    """Three clusters of unlike size and spread."""
    rng = np.random.default_rng(seed)
    cluster = rng.choice(3, rows, p=[0.7, 0.25, 0.05])[:, None]
    return 3.0 * cluster + rng.normal(size=(rows, width)) / (1 + cluster)


def table_of(points, **more):
    return pa.table({"abcdefgh"[index]: column for index, column in enumerate(points.T)} | more)


def write(path, points, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table_of(points, **more), path)
    return path


def stored(store, name="christoffel"):
    return zarr.open_group(store, mode="r")[name][:]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_within(values, truth, tolerance=0.05):
    errors = np.abs(values / truth - 1)
    assert np.median(errors) <= tolerance / 5
    assert np.quantile(errors, 0.99) <= tolerance
    assert np.quantile(errors[np.argsort(truth)[:500]], 0.95) <= tolerance
