"""p-values, top, sample, compare, export and report."""

import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import christoffel_pipeline as cp
from running import blobs, command, refusal, summary, table_of, write

HOSTILE = '=1+1<img src="//x"><script>document.title="ran"</script>\x1b[2J'


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder, points = tmp_path_factory.mktemp("results"), blobs(30_000, width=3)
    points[[10, 20, 30], [0, 1, 2]] = 1e3, 1e6, -1e9
    points[40, 0] = np.nan
    ids, weights = np.arange(30_000) + 2**60, 1.0 + np.arange(30_000) % 3
    table = write(folder / "table.parquet", points, key=ids, weight=weights, row=np.arange(30_000))
    return (
        cp.run(table, folder / "out", id="key", weight="weight", exclude="row", chunk_rows=7000, quiet=True),
        points,
        weights,
    )


def test_p_values_are_calibrated(tmp_path, scored):
    fresh = cp.apply(scored[0], table_of(blobs(60_000, seed=5, width=3)), tmp_path / "new", quiet=True)
    assert 0.007 <= np.mean(fresh.p_value[:] <= 0.01) <= 0.013
    assert 0.007 <= np.mean(scored[0].p_value[:] <= 0.01) <= 0.013


def test_top_orders_far_rows_and_shows_their_own_values(scored):
    result, points, _ = scored
    top = cp.top(result, 300)
    assert list(top["row"][:3]) == [30, 20, 10]
    assert list(top["reasons"][:3]) == ["c", "b", "a"]
    np.testing.assert_array_equal(top["p_value"], np.sort(result.p_value[:])[:300])
    np.testing.assert_array_equal(top[["a", "b", "c"]], points[top["row"]])
    np.testing.assert_array_equal(top["id"], top["row"] + 2**60)
    pd.testing.assert_frame_equal(cp.top(result, 5), top[:5])
    assert str(2**60 + 30) in command("top", result.store.name).out


def test_samples_have_the_size_asked_and_unbiased_sums(tmp_path, scored):
    result, points, weights = scored
    sums = []
    for seed in range(40):
        drawn = cp.sample(result, 500, seed=seed)
        assert drawn["row"].nunique() == 500
        sums.append(drawn["weight"] @ np.cos(drawn["a"]))
    assert abs(np.mean(sums) - np.nansum(weights * np.cos(points[:, 0]))) < 3.5 * np.std(sums) / 40**0.5
    leverage = result.leverage[:]
    assert drawn["leverage"].mean() == pytest.approx(np.nansum(leverage**2) / np.nansum(leverage), rel=0.25)
    np.testing.assert_array_equal(drawn["input_row"], drawn["row"])
    summary("sample", result.store.name, "--size", 500, "--seed", 39, "-o", tmp_path / "subset.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "subset.parquet"), drawn)
    assert "only 29,999" in refusal("sample", result.store.name, "--size", 30_000, "-o", tmp_path / "all.csv")


def test_landmarks_go_out_and_come_back(tmp_path, scored):
    result, points, _ = scored
    summary("sample", result.store.name, "--landmarks", "--size", 40, "-o", tmp_path / "landmarks.csv")
    given = pd.read_csv(tmp_path / "landmarks.csv").to_numpy()
    assert np.nanmin(np.abs(given[:, None] - points).max(axis=2), axis=1).max() < 1e-6
    again = cp.run(
        table_of(points[:5000]),
        tmp_path / "out",
        landmarks=tmp_path / "landmarks.csv",
        scale="none",
        quiet=True,
    )
    np.testing.assert_allclose(np.sort(again.model.landmarks[:40], axis=0), np.sort(given, axis=0))


@pytest.mark.parametrize("how", ["run", "apply", "update"])
def test_compare_is_quiet_until_a_cluster_appears(tmp_path, scored, how):
    old, points = scored[0].store.name, blobs(50_000, seed=3, width=3)
    for injected in (0, 50):
        points[:injected] = [0, 7, 0] + 0.05 * points[:injected]
        table = table_of(points, weight=np.ones(50_000)).select(["c", "weight", "a", "b"])
        new = tmp_path / str(injected)
        cp.run(table, new, weight="weight", quiet=True) if how == "run" else getattr(cp, how)(
            old, table, new, quiet=True
        )
        done = command("compare", old, new, "--fail-above", 0.0003, "--json")
        assert done.status == (3 if injected else 0)
    found = json.loads(done.out)
    assert 0.0007 < found["outside"] < 0.0014
    assert next(iter(found["columns"])) == "b"
    assert found["examples"][0]["values"]["b"] == pytest.approx(points[found["examples"][0]["row"], 1])
    assert "outside" in command("compare", old, new).out


def test_compare_names_the_columns_that_differ(tmp_path, scored):
    cp.run(table_of(blobs(20)), tmp_path / "narrow", quiet=True)
    assert "different columns: c." in refusal("compare", scored[0].store.name, tmp_path / "narrow")


def test_export_keeps_rows_together(tmp_path, scored):
    result, points, _ = scored
    for name, read in (("all.parquet", pd.read_parquet), ("all.csv.gz", pd.read_csv)):
        summary("export", result.store.name, "-o", tmp_path / name, "--with-input")
        frame = read(tmp_path / name)
        np.testing.assert_allclose(frame["leverage"], result.leverage[:], rtol=1e-9)
        np.testing.assert_allclose(frame[["a", "b", "c"]], points, rtol=1e-9)
        np.testing.assert_array_equal(frame["id"], frame["input_row"] + 2**60)
    assert "input" in refusal("export", result.store.name, "-o", result.plan.inputs[0][0])


@pytest.fixture
def hostile(tmp_path):
    points = blobs(400)
    frame = pd.DataFrame({HOSTILE: points[:, 0], "b": points[:, 1], "key": HOSTILE, "y": -points[:, 0]})
    frame.assign(note=["lots", *range(399)]).to_csv(tmp_path / "table.csv", index=False)
    return cp.run(tmp_path / "table.csv", tmp_path / "out", id="key", target="y", exclude="note", quiet=True)


def test_text_stays_text(tmp_path, hostile):
    cp.export(hostile, tmp_path / "all.csv", with_input=True)
    with open(tmp_path / "all.csv", newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["id"], first["note"]) == (f"'{HOSTILE}", "lots")
    assert float(first["y"]) == -float(first[f"'{HOSTILE}"])
    assert "\x1b" not in command("top", tmp_path / "out").out + repr(hostile)
    assert "<img" not in hostile._repr_html_()


def test_changed_input_is_never_shown_beside_a_score(tmp_path, hostile):
    store, table = tmp_path / "out", tmp_path / "table.csv"
    before = cp.top(hostile)
    table.write_text(table.read_text().replace("1", "2"))
    assert "has changed" in refusal("export", store, "-o", tmp_path / "all.csv", "--with-input")
    table.unlink()
    assert "no longer there" in refusal("sample", store, "--size", 5, "-o", tmp_path / "some.csv")
    pd.testing.assert_frame_equal(cp.top(store), before)


def test_a_python_source_is_given_again(tmp_path):
    points = blobs(100)
    result = cp.run(points, tmp_path / "out", quiet=True)
    drawn = cp.sample(result, 10, source=points)
    np.testing.assert_array_equal(drawn[["x0", "x1"]], points[drawn["row"]])
    with pytest.raises(ValueError, match="not the input"):
        cp.sample(result, 10, source=points[::-1])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_the_report_in_a_browser(tmp_path, hostile):
    summary("report", tmp_path / "out", "-o", tmp_path / "report.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom --enable-logging=stderr"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    browser = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*browser, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    assert "<title>out · Christoffel</title>" in shown.stdout
    assert "CONSOLE" not in shown.stderr
    assert not re.search(r"<(script|img|iframe)|nan|url\(", shown.stdout)
    headings = ["Map", "Distribution of scores", "Rarest rows", "Effective dimension against ridge"]
    assert re.findall("<h2>(.*?)</h2>", shown.stdout) == [
        *headings,
        "Learning curve: y",
        "Stage times",
        "Summary",
    ]
    assert shown.stdout.count("<circle") > 400
