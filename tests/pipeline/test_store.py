"""The store's guarantees: one plan a path, nothing foreign removed, and damage found."""

import json
import os
import shutil

import numpy as np
import pytest

import christoffel as cf
import christoffel_pipeline as cp
from christoffel_pipeline.store.packing import DamageError, pack, sealed, unpack
from christoffel_pipeline.store.plan import FORMAT
from running import ROOT, blobs, command, contents, refusal, stored, summary, table_of, write


@pytest.fixture
def job(tmp_path):
    run = ["run", write(tmp_path / "table.parquet", blobs(300)), "-o", tmp_path / "out", "--chunk-rows", 100]
    summary(*run)
    return run


def test_a_finished_store_never_changes(tmp_path, job):
    before = contents(tmp_path / "out")
    again = summary(*job, "--tolerance", "0.05", "--workers", 2)
    assert (again["chunks_computed"], again["chunks_reused"]) == (0, 6)
    assert "--ridge was 0.001, now 0.1" in refusal(*job, "--ridge", 0.1)
    write(tmp_path / "table.parquet", blobs(301))
    assert "table.parquet has changed" in refusal(*job)
    assert contents(tmp_path / "out") == before
    assert not (tmp_path / "out/state/work").exists()


def test_overwrite_validates_first(tmp_path, job):
    before = contents(tmp_path / "out")
    (tmp_path / "bad.csv").write_text("a\n" + "1\n" * 5000 + "oops\n")
    assert "oops" in refusal("run", tmp_path / "bad.csv", "-o", tmp_path / "out", "--overwrite")
    assert "--effective" not in refusal(*job, "--overwrite", "--columns", "nothing")
    assert contents(tmp_path / "out") == before
    (tmp_path / "out/notes.txt").write_text("mine")
    assert summary(*job, "--overwrite", "--ridge", 0.1, "--chunk-rows", 300)["chunks_reused"] == 0
    assert os.listdir(tmp_path / "out/leverage/c") == ["0"]
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    assert summary("info", tmp_path / "out", "--verify")["settings"]["ridge"] == 0.1


def test_what_is_not_ours_is_never_replaced(tmp_path):
    table = write(tmp_path / "data/table.parquet", blobs(10))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    before = contents(tmp_path)
    for output in ("other", "file"):
        assert "not a Christoffel store" in refusal("run", table, "-o", tmp_path / output, "--overwrite")
    for output in (table, table.parent, tmp_path, tmp_path / "link"):
        assert "input" in refusal("run", table, "-o", output, "--overwrite")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("path", ["p_value/c/1", "state/model/c/0", "state/digest/c/0", "leverage/zarr.json"])
@pytest.mark.parametrize("harm", ["missing", "truncated", "flipped"])
def test_verify_finds_damage(tmp_path, job, path, harm):
    file = tmp_path / "out" / path
    data = bytearray(file.read_bytes())
    file.unlink()
    data[data.find(b"300") if path.endswith("json") else len(data) // 2] ^= 1
    if harm != "missing":
        file.write_bytes(data[:-9] if harm == "truncated" else data)
    done = command("info", tmp_path / "out", "--verify", "--json")
    assert (done.status, json.loads(done.out)["damaged"]) == (1, [path])


def test_swapped_chunks_are_never_exported(tmp_path, job):
    shutil.copy(tmp_path / "out/leverage/c/0", tmp_path / "out/leverage/c/1")
    assert "damaged at leverage/c/1" in refusal("export", tmp_path / "out", "-o", tmp_path / "scores.csv")
    assert not list(tmp_path.glob("scores.csv*"))


def test_newer_and_unfinished_stores_are_refused(tmp_path, job):
    (tmp_path / "out/zarr.json").rename(tmp_path / "root.json")
    assert "unfinished" in refusal("top", tmp_path / "out")
    plan = tmp_path / "out/state/zarr.json"
    plan.write_text(plan.read_text().replace(f'"format": {FORMAT}', '"format": 99'))
    for arguments in (["info", tmp_path / "out"], job, [*job, "--overwrite"]):
        assert "format 99" in refusal(*arguments)


@pytest.mark.parametrize("finished", [True, False])
def test_the_same_command_takes_up_a_store_of_an_older_format(tmp_path, job, finished):
    values, plan = stored(tmp_path / "out"), tmp_path / "out/state/zarr.json"
    plan.write_text(plan.read_text().replace(f'"format": {FORMAT}', '"format": 1'))
    if not finished:
        old = tmp_path / f"out/state/work/{cp.open(tmp_path / 'out').plan.fingerprint}-0.1.0"
        old.mkdir(parents=True)
        (old / "model").write_bytes(b"of another release")
        (tmp_path / "out/zarr.json").unlink()
        (tmp_path / "out/leverage/c/1").write_bytes(b"of another release")
    assert summary(*job)["chunks_computed"] == (0 if finished else 6)
    np.testing.assert_array_equal(stored(tmp_path / "out"), values)
    assert cp.open(tmp_path / "out").verify() == []
    assert not (tmp_path / "out/state/work").exists()


def test_packing_rebuilds_only_known_types():
    value = (
        cf.Laplace(2.0),
        None,
        "é\n",
        np.inf,
        np.arange(6, dtype=np.uint16).reshape(2, 3).T,
        np.empty((0, 4)),
    )
    again = unpack(pack(value))
    assert again[:4] == value[:4]
    np.testing.assert_array_equal(again[4], value[4], strict=True)
    assert again[5].shape == (0, 4)
    for head in (
        {"type": "subprocess.Popen", "fields": {"args": "true"}},
        {"array": "|O", "shape": [1], "offset": 0},
    ):
        with pytest.raises(DamageError):
            unpack(sealed(json.dumps(head).encode() + b"\n" + bytes(8)))


@pytest.mark.parametrize("name", sorted(os.listdir(ROOT / "tests/data/stores")))
def test_stores_of_every_format_still_work(tmp_path, name):
    store = ROOT / "tests/data/stores" / name
    result = cp.open(store)
    assert result.verify() == []
    rows = cp.top(result, 200).sort_values("row")
    applied = cp.apply(result, rows[["a", "b"]], tmp_path / "applied", quiet=True)
    for array in set(result.arrays) - {"id", "leverage", "p_value"}:
        np.testing.assert_allclose(applied[array][:], stored(store, array)[rows["row"]], rtol=1e-3)
    sample = result.model.sample
    again = result.model.christoffel(sample.points) / stored(store)[sample.positions]
    assert np.quantile(np.abs(again - 1), 0.99) < 1e-3
    fresh = (
        sample.points[:: len(sample) // 50][:50] * result.reading.scaling.scale
        + result.reading.scaling.centre
    )
    updated = cp.update(result, table_of(fresh, y=fresh[:, 0]), tmp_path / "updated", quiet=True)
    assert updated.rows_fitted == result.rows_fitted + 50
    assert cp.compare(result, updated).outside == 0
    assert cp.report(result, tmp_path / "report.html")["bytes"]
