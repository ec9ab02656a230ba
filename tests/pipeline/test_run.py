"""`run` from end to end, against the dense oracle."""

import json
import subprocess
import sys
import tomllib
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray
import zarr

import christoffel as cf
import christoffel_pipeline as cp
import oracle
from running import (
    DIAMONDS,
    assert_within,
    blobs,
    command,
    refusal,
    stored,
    summary,
    table_of,
    write,
)

RAW = {"scale": "none", "lengthscale": 1.0, "quiet": True}


@pytest.fixture(scope="module")
def large():
    """60,000 rows with only 2,000 distinct points, so that the dense oracle is cheap."""
    points, index = blobs(2000), np.random.default_rng(1).integers(2000, size=60_000)
    truth = oracle.christoffel(points, ridge=1e-3, weights=np.bincount(index), nu=2.5, lengthscale=1.0)
    return points[index], truth[index]


def test_example_finds_the_mistyped_diamonds(tmp_path):
    store = tmp_path / "scores.zarr"
    facts = summary("run", DIAMONDS, "-o", store, "--exclude", "price")
    mistyped = {24067, 48410, 49189}
    assert mistyped <= set(np.argsort(stored(store))[:10])
    assert mistyped <= set(facts["rarest_rows"])
    assert facts["left_out"] == {"cut": "text", "color": "text", "clarity": "text", "price": "excluded"}
    assert facts["effective_dimension"] == pytest.approx(stored(store, "leverage").sum())
    np.testing.assert_allclose(stored(store, "leverage") * stored(store), 1 / 53_940, rtol=1e-12)
    first = next(row for row in summary("top", store)["rows"] if row["row"] == 24067)
    assert list(first["reasons"]) == ["y"]
    assert first["values"]["y"] == 58.9


@pytest.mark.parametrize(("chunk_rows", "files"), [(None, 1), (1001, 1), (25_000, 7)])
def test_accuracy_across_chunks_and_files(tmp_path, large, chunk_rows, files):
    points, truth = large
    for index, part in enumerate(np.array_split(points, files)):
        write(tmp_path / "table" / f"{index}.parquet", part)
    result = cp.run(tmp_path / "table", tmp_path / "out", chunk_rows=chunk_rows, **RAW)
    assert_within(result.christoffel[:], truth)
    assert result.estimated_error["p99"] > 0


def test_workers_do_not_change_the_result(tmp_path, large):
    table = write(tmp_path / "table.parquet", large[0])
    here = cp.run(table, tmp_path / "here", chunk_rows=5000, **RAW)
    there = cp.run(table, tmp_path / "there", chunk_rows=5000, workers=3, **RAW)
    assert (here.workers, there.workers) == (0, 3)
    for name in here.arrays:
        np.testing.assert_allclose(there[name][:], here[name][:], rtol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "matern", "nu": 2.0, "lengthscale": 0.7},
        {"kernel": "gaussian", "lengthscale": 0.7},
        {"kernel": "laplace", "lengthscale": 0.7},
        {"kernel": "linear"},
        {"kernel": "polynomial", "degree": 3, "lengthscale": 2.0},
    ],
)
def test_kernels_with_weights_and_new_rows(tmp_path, settings):
    points, fresh, weights = blobs(300), blobs(50, seed=1), np.arange(300) % 4
    table = write(tmp_path / "table.parquet", points, w=weights)
    result = cp.run(table, tmp_path / "out", weight="w", scale="none", quiet=True, **settings)
    truth = oracle.christoffel(points, np.vstack([points, fresh]), ridge=1e-3, weights=weights, **settings)
    np.testing.assert_allclose(result.christoffel[:], truth[:300], rtol=1e-4)
    np.testing.assert_allclose(result.leverage[:], weights / weights.sum() / truth[:300], rtol=1e-4)
    applied = cp.apply(result, table_of(fresh), tmp_path / "new", quiet=True)
    np.testing.assert_allclose(applied.christoffel[:], truth[300:], rtol=1e-4)
    np.testing.assert_allclose(result.score(fresh)["p_value"], applied.p_value[:])


def test_every_source_gives_one_result(tmp_path):
    points = blobs(400)
    frame = pd.DataFrame(points, columns=["a", "b"])
    np.save(tmp_path / "points.npy", points)
    zarr.save_array(tmp_path / "points.zarr", points)
    frame.to_csv(tmp_path / "points.csv.gz", index=False)
    vectors = pa.table({"v": pa.FixedSizeListArray.from_arrays(points.ravel(), 2)})
    pq.write_table(vectors, tmp_path / "vectors.parquet")
    sources = [points, frame, da.from_array(points, chunks=(150, 1)), dd.from_pandas(frame, npartitions=3)]
    sources += [tmp_path / name for name in ("points.npy", "points.zarr", "points.csv.gz", "vec*.parquet")]
    truth = oracle.christoffel(points, ridge=1e-3, nu=2.5, lengthscale=1.0)
    for index, source in enumerate(sources):
        np.testing.assert_allclose(
            cp.run(source, tmp_path / f"{index}", **RAW).christoffel[:], truth, rtol=1e-7
        )


def test_a_cluster_that_the_survey_misses(tmp_path):
    points = np.vstack([blobs(1500), 12 + 0.01 * np.random.default_rng(0).normal(size=(3, 2))])
    index = np.append(np.random.default_rng(1).integers(1500, size=2_000_000), [1500, 1501, 1502])
    settings = {"ridge": 1e-6, "nu": 2.5, "lengthscale": 4.0}
    truth = oracle.christoffel(points, weights=np.bincount(index), **settings)[index]
    result = cp.run(points[index], tmp_path / "out", scale="none", quiet=True, **settings)
    np.testing.assert_allclose(result.christoffel[-3:], truth[-3:], rtol=0.05)
    assert_within(result.christoffel[:], truth)


def test_xarray_opens_a_store_without_a_warning(tmp_path):
    points = blobs(500)
    ids = [f"{index:04}é" for index in range(500)]
    table = write(tmp_path / "table.parquet", points, key=ids, y=points[:, 0] ** 2, z=points[:, 1])
    cp.run(table, tmp_path / "out", id="key", target="y,z", chunk_rows=128, quiet=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = xarray.open_zarr(tmp_path / "out").load()
        members = dict(zarr.open_group(tmp_path / "out", use_consolidated=False).members(max_depth=None))
    assert dict(data.sizes) == {"row": 500, "target": 2}
    assert list(data["id"].values) == ids
    assert members["state/model"][:].tobytes().startswith(b'{"type": "Fitted"')


def test_rows_with_gaps_keep_their_place(tmp_path):
    points = blobs(200)
    points[[3, 50], 0], points[[50, 70], 1] = np.nan, np.inf
    table = write(tmp_path / "table.parquet", points)
    result = cp.run(table, tmp_path / "out", **RAW)
    assert (result.rows, result.rows_skipped, result.missing) == (200, 3, {"a": 2, "b": 2})
    whole = np.isfinite(points).all(axis=1)
    assert np.isnan(result.p_value[:][~whole]).all()
    truth = oracle.christoffel(points[whole], ridge=1e-3, nu=2.5, lengthscale=1.0)
    np.testing.assert_allclose(result.christoffel[:][whole], truth, rtol=1e-7)
    assert np.isfinite(cp.run(table, tmp_path / "filled", missing="impute", **RAW).leverage[:]).all()
    assert "row 3, column 'a'" in refusal("run", table, "-o", tmp_path / "strict", "--missing", "error")


def test_the_advice_on_many_gaps_works(tmp_path):
    points = blobs(200, width=4)
    points[::2, 1], points[:5, 2] = np.nan, np.nan
    run = ["run", write(tmp_path / "table.parquet", points), "-o", tmp_path / "out"]
    message = refusal(*run, "--exclude", "d")
    assert "b (100), c (5)" in message
    assert "--exclude d,b," in message
    assert summary(*run, "--exclude", "d,b")["rows_skipped"] == 5
    assert summary(*run, "--missing", "drop", "--overwrite")["rows_skipped"] == 102


@pytest.mark.parametrize(
    "points",
    [np.ones((1, 2)), np.ones((4000, 2)), np.sort(blobs(4000), axis=0) + 1e9, blobs(4000) * [1, 0]],
    ids=["one row", "duplicates", "sorted with an offset", "constant column"],
)
def test_odd_tables_just_work(tmp_path, points):
    result = cp.run(points, tmp_path / "out", quiet=True)
    for name in ("leverage", "p_value"):
        assert ((result[name][:] > 0) & (result[name][:] <= 1)).all()
    assert len(cp.top(result, 1)) == 1
    assert cp.report(result, tmp_path / "report.html")["bytes"] < 2e6


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (None, [], "no file"),
        ("price,b\n1,2\n", ["--exclude", "prise"], "'price'"),
        ("a,b\nx,y\nu,v\n", [], "column"),
        ("a,b\n", [], "no rows"),
        ("a,w\n1,1\n2,-1\n", ["--weight", "w"], "negative"),
        ("a,w\n1,0\n2,0\n", ["--weight", "w"], "zero"),
        ("a,b\n1,2\n3,4\n5,lots\n", [], "row 2, column 'b'"),
        ("a,b\n1,x\n2,y\n", ["--target", "b"], "--target"),
        ("a\n1\n", ["--ridge", "0"], "--ridge"),
        ("a\n1\n", ["--ridge", "much"], "--ridge"),
        ("a\n1\n", ["--ridge", "1", "--effective-dimension", "3"], "only one"),
        ("a\n1\n", ["--kernel", "gaussian", "--nu", "1"], "--nu"),
        ("a\n1\n", ["--memory-limit", "lots"], "4GB"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, text, flags, cause):
    if text is not None:
        (tmp_path / "table.csv").write_text(text)
    assert cause in refusal("run", tmp_path / "table.csv", "-o", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


def test_a_tolerance_beyond_the_budget_stops_before_the_passes(tmp_path):
    run = ["run", write(tmp_path / "table.parquet", blobs(20_000, width=6)), "-o", tmp_path / "out"]
    done = command(*run, "--tolerance", "0.002", "--memory-limit", "30MB")
    assert done.status == 2
    assert "--memory-limit" in done.err
    assert "gram" not in done.err
    advised = done.err.split("--tolerance ")[1].split(". ")[0]
    facts = summary(*run, "--tolerance", advised, "--memory-limit", "30MB")
    assert facts["estimated_error"]["p99"] <= float(advised)


def test_effective_dimension_chooses_the_ridge(tmp_path):
    result = cp.run(blobs(8000), tmp_path / "out", effective_dimension=30, quiet=True)
    assert result.leverage[:].sum() == pytest.approx(30, rel=0.05)


def test_a_config_file_holds_a_job_and_flags_override_it(tmp_path):
    table, config = write(tmp_path / "table.parquet", blobs(300)), tmp_path / "job.toml"
    config.write_text(f'inputs = ["{table}"]\noutput = "{tmp_path / "out"}"\nridge = 0.1\nchunk-rows = 100\n')
    assert summary("run", "--config", config, "--ridge", "0.01")["settings"]["ridge"] == 0.01
    for printed in (
        command("info", tmp_path / "out", "--print-config"),
        command("run", "--config", config, "--ridge", "0.01", "--print-config"),
    ):
        assert tomllib.loads(printed.out)["nu"] == 2.5
        (tmp_path / "again.toml").write_text(printed.out)
        assert summary("run", "--config", tmp_path / "again.toml")["chunks_computed"] == 0
    config.write_text("rigde = 0.1\n")
    assert "Did you mean 'ridge'" in refusal("run", table, "-o", tmp_path / "new", "--config", config)


def test_kernel_objects_and_unknown_keywords(tmp_path):
    result = cp.run(blobs(100), tmp_path / "out", kernel=cf.Matern(1.5, 0.5), quiet=True)
    assert result.model.kernel == cf.Matern(1.5, 0.5)
    with pytest.raises(cf.InputError, match="tolerance"):
        cp.run(blobs(100), tmp_path / "other", tolerence=0.1)


def test_a_dry_run_forecasts_and_writes_nothing(tmp_path):
    run = ["run", write(tmp_path / "table.parquet", blobs(200_000)), "-o", tmp_path / "out"]
    forecast = summary(*run, "--dry-run")
    assert not (tmp_path / "out").exists()
    assert forecast["passes"] == ["survey", "gram", "score"]
    assert "Peak memory" in command(*run, "--dry-run").out
    assert forecast["effective_dimension"] == pytest.approx(summary(*run)["effective_dimension"], rel=0.5)
    size = sum(path.stat().st_size for path in (tmp_path / "out").rglob("*"))
    assert 0.5 < forecast["output_bytes"] / size < 2


def test_help_loads_nothing_heavy():
    script = "import sys, christoffel_pipeline.cli as c; c.build().format_help(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "dask", "zarr", "pyarrow"} & set(modules.stdout.split())


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "pipeline.py"
    script.write_text(
        "import json, os, numpy, christoffel_pipeline as cp\nbefore = dict(os.environ)\n"
        "result = cp.run(numpy.arange(50.0), 'out', workers=2, quiet=True)\n"
        "print(json.dumps([result.workers, sorted(os.environ.keys() - before.keys()), __file__[-3:]]))\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert (json.loads(done.stdout), done.stderr) == ([2, [], ".py"], "")


def test_a_long_table_is_scored_in_leaves_alike_by_every_way_in(tmp_path):
    points = oracle.blobs(3500, 4)
    table = write(tmp_path / "table.parquet", np.tile(points, (900, 1)))
    flags = ["--kernel", "gaussian", "--lengthscale", 2.5, "--ridge", 1e-4, "--scale", "none"]
    summary("run", table, "-o", tmp_path / "workers", "--workers", 2, *flags)
    result = cp.open(tmp_path / "workers")
    assert any(result.model.posterior.leaves)
    values = result.christoffel[:3500]
    assert_within(values, oracle.christoffel(points, kernel="gaussian", lengthscale=2.5, ridge=1e-4))
    summary("run", table, "-o", tmp_path / "threads", *flags)
    np.testing.assert_allclose(stored(tmp_path / "threads"), result.christoffel[:], rtol=1e-9)
    summary("apply", tmp_path / "workers", write(tmp_path / "few.parquet", points), "-o", tmp_path / "few")
    assert np.quantile(np.abs(stored(tmp_path / "few") / values - 1), 0.998) < 0.005
