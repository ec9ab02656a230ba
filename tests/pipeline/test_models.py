"""The regression, the densities and updates, through the pipeline."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import christoffel_pipeline as cp
import oracle
from running import assert_within, blobs, contents, refusal, stored, summary, table_of, write

SMALL = {"regression_landmarks": 96, "quiet": True}


def signal(points):
    return np.sin(2 * points[:, 0]) * points[:, 1]


def noisy(points, seed=0):
    return signal(points) + 0.2 * np.random.default_rng(seed).normal(size=len(points))


def risk(result, points):
    return np.mean((result.score(points)["prediction"] - signal(points)) ** 2) + 0.2**2


def test_one_pass_on_sorted_rows_matches_the_direct_solver(tmp_path):
    points, fresh = blobs(40_000), blobs(4000, seed=1)
    order = np.argsort(target := noisy(points))
    target[::50] = np.nan
    table = write(tmp_path / "table.parquet", points[order], y=target[order])
    direct = cp.run(table, tmp_path / "direct", target="y", solver="direct", **SMALL)
    online = cp.run(table, tmp_path / "online", target="y", chunk_rows=3000, **SMALL)
    assert risk(direct, fresh) < 1.1 * 0.2**2
    assert risk(online, fresh) < 1.05 * risk(direct, fresh)
    assert np.isfinite(online.prediction[:]).all()
    assert online.regression["rows_learned"] == 39_200
    errors = online.regression["targets"]["y"]
    assert errors["rmse"] == pytest.approx(0.2, rel=0.1)
    assert errors["linear_r2"] < 0.5 < errors["r2"]


def test_apply_matches_columns_by_name(tmp_path):
    points = blobs(1000) * [1, 1000]
    frame = table_of(points, y=points[:, 0] ** 2, kind=["u", "v"] * 500).to_pandas()
    old = cp.run(frame, tmp_path / "old", target="y", categorical="kind", **SMALL)
    frame.assign(extra=1)[["kind", "extra", "b", "a"]].to_csv(tmp_path / "new.csv", index=False)
    summary("apply", tmp_path / "old", tmp_path / "new.csv", "-o", tmp_path / "new", "--id", "extra")
    for name in ("christoffel", "prediction"):
        np.testing.assert_allclose(stored(tmp_path / "new", name), old[name][:], rtol=1e-7)
    np.testing.assert_allclose(
        stored(tmp_path / "new", "leverage"), 1 / (1 + 1000 * old.christoffel[:]), rtol=1e-7
    )
    np.testing.assert_allclose(old.score(frame[:3])["prediction"], old.prediction[:3], atol=1e-6)
    frame.drop(columns="b").to_csv(tmp_path / "short.csv", index=False)
    assert "'b'" in refusal("apply", tmp_path / "old", tmp_path / "short.csv", "-o", tmp_path / "short")
    assert not (tmp_path / "short").exists()
    assert "input" in refusal(
        "apply", tmp_path / "old", tmp_path / "new.csv", "-o", tmp_path / "old", "--overwrite"
    )


def test_densities_are_in_the_units_of_the_input(tmp_path):
    law = stats.multivariate_normal([0, 500], [[1, 30], [30, 10_000]], seed=0)
    first, second = law.rvs(6000), law.rvs(3000)
    old = cp.run(first, tmp_path / "old", density=True, log_concave=True, quiet=True)
    new = cp.update(old, second, tmp_path / "new", quiet=True)
    for result, points in ((old, first), (new, second)):
        for name in ("density", "log_concave_density"):
            assert np.median(np.abs(result[name][:] / law.pdf(points) - 1)) < 0.08
    constant = write(tmp_path / "flat.parquet", first * [1, 0])
    assert "'b'" in refusal("run", constant, "-o", tmp_path / "flat", "--log-concave")


def test_updates_match_a_fresh_fit_and_count_no_file_twice(tmp_path):
    rng, settings = np.random.default_rng(0), {"nu": 2.5, "lengthscale": 1.0, "ridge": 1e-3}
    points = np.vstack([blobs(1200), blobs(600, seed=1) - 9])
    days = [
        rng.integers(1200, size=30_000),
        rng.integers(1200, size=9000),
        rng.integers(1000, 1800, size=9000),
    ]
    store, folder = tmp_path / "0", tmp_path / "days"
    write(folder / "0.parquet", points[days[0]])
    cp.run(folder, store, scale="none", quiet=True, **settings)
    for day in (1, 2):
        before = contents(store)
        (folder / "0.parquet").rename(folder / "renamed.parquet") if day == 1 else (
            folder / "renamed.parquet"
        ).unlink()
        write(folder / f"{day}.parquet", points[days[day]])
        facts = summary("update", store, folder / "*.parquet", "-o", tmp_path / str(day))
        assert (facts["rows"], facts["inputs_seen_before"]) == (9000, 1)
        assert contents(store) == before
        store = tmp_path / str(day)
        weights = np.bincount(np.concatenate(days[: day + 1]), minlength=1800)
        assert_within(stored(store), oracle.christoffel(points, weights=weights, **settings)[days[day]])

    os.utime(folder / "1.parquet")
    idle = summary("update", store, folder, "-o", tmp_path / "idle")
    assert (idle["rows"], idle["rows_fitted"]) == (0, 48_000)
    for arguments in (
        ["top"],
        ["info", "--verify"],
        ["compare", store],
        ["export", "-o", tmp_path / "none.csv"],
        ["report", "-o", tmp_path / "none.html"],
    ):
        summary(*arguments, tmp_path / "idle")
    write(folder / "1.parquet", points)
    assert "count twice" in refusal("update", tmp_path / "idle", folder, "-o", tmp_path / "next")


def test_decay_fades_the_old_rows(tmp_path):
    old, new, settings = blobs(300), blobs(200, seed=1) + 2, {"nu": 2.5, "lengthscale": 1.0, "ridge": 1e-3}
    first = cp.run(old, tmp_path / "old", scale="none", quiet=True, **settings)
    second = cp.update(first, new, tmp_path / "new", decay=0.25, quiet=True)
    truth = oracle.christoffel(
        np.vstack([old, new]), new, weights=np.repeat([0.25, 1], [300, 200]), **settings
    )
    np.testing.assert_allclose(second.christoffel[:], truth, rtol=1e-7)
    with pytest.raises(ValueError, match="--ridge is pinned"):
        cp.update(first, new, tmp_path / "other", ridge=0.1)


@pytest.mark.parametrize("solver", ["sgd", "direct"])
def test_the_regression_carries_on_into_a_new_region(tmp_path, solver):
    rng = np.random.default_rng(0)
    old, new = rng.uniform(-2, 2, (12_000, 2)), rng.uniform(-2, 2, (12_000, 2)) + np.array([4, 0])
    table = write(tmp_path / "old/table.parquet", old, y=noisy(old))
    first = cp.run(table, tmp_path / "first", target="y", solver=solver, **SMALL)
    shutil.rmtree(tmp_path / "old")
    frame = pd.DataFrame({"a": new[:, 0], "b": new[:, 1], "y": noisy(new, 1)})
    second = cp.update(tmp_path / "first", frame, tmp_path / "second", quiet=True)
    assert risk(first, new) > 4 * 0.2**2
    assert max(risk(second, old), risk(second, new)) < 1.25 * 0.2**2
    assert second.regression["rows_learned"] == 24_000


def test_a_small_table_is_learned_as_well_as_by_a_linear_model(tmp_path):
    points = np.random.default_rng(0).normal(size=(600, 5))
    result = cp.run(table_of(points[:300], y=2 * points[:300, 0]), tmp_path / "out", target="y", quiet=True)
    assert np.std(result.score(points[300:])["prediction"] - 2 * points[300:, 0]) < 0.02


def test_categories_do_not_depend_on_who_saved_them(tmp_path):
    frame = pd.DataFrame({"a": blobs(300)[:, 0], "c": np.arange(300) % 3, "f": np.arange(300) % 2 == 0})
    old = cp.run(frame, tmp_path / "old::one", categorical="c,f", quiet=True)
    frame.assign(c=[7.0, *frame["c"][1:]]).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "job.toml").write_text(f'store = "{tmp_path / "old::one"}"')
    facts = summary("apply", "--config", tmp_path / "job.toml", tmp_path / "new.csv", "-o", tmp_path / "new")
    assert facts["unseen_categories"] == {"c": 1}
    np.testing.assert_allclose(stored(tmp_path / "new")[1:], old.christoffel[1:], rtol=1e-7)
