"""Finding inputs, and reading any range of rows from each kind."""

import os

import dask.array
import dask.dataframe
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_array_equal

from christoffel.errors import InputError
from christoffel_pipeline.tables import Layout, files, locate, pieces, redact, reopen, staging
from table_reading import InProcess, matrix_of, opened, scratch_in

POINTS = np.random.default_rng(0).normal(size=(3000, 3))
FRAME = pd.DataFrame(POINTS, columns=["x0", "x1", "x2"])
ARROW = pa.Table.from_pandas(FRAME)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def saved(kind, folder):
    path = folder / f"t.{kind}"
    if kind == "parquet":
        pq.write_table(ARROW, path, row_group_size=700)
    elif kind == "csv":
        FRAME.to_csv(path)
    elif kind in ("arrow", "arrows"):
        with (pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream)(str(path), ARROW.schema) as writer:
            writer.write_table(ARROW, 700)
    elif kind.endswith("npy"):
        np.save(path, np.asfortranarray(POINTS.astype(">f8")) if kind == "f.npy" else POINTS)
    else:
        options = {"zarr_format": 2} if kind == "2.zarr" else {"shards": (400, 2)}
        zarr.create_array(path, data=POINTS, chunks=(200, 2), **options)
    return path


def check_ranges(table):
    layout = Layout.choose(table)
    span = table.span(650, 2101)
    batches = list(span.batches(layout.needs, 500))
    assert [len(batch) for batch in batches] == [500, 500, 451]
    assert_array_equal(np.vstack([layout.matrix(batch, 0, span) for batch in batches]), POINTS[650:2101])
    rows = np.array([0, 1, 699, 700, 1500, 2999])
    assert table.take(rows, ["x2", "x0"]).equals(ARROW.select(["x2", "x0"]).take(rows))
    assert table.take(rows[:0], ["x0"]).num_rows == 0


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (pieces, staging):
        monkeypatch.setattr(module, "BLOCK_BYTES", 10_000)


@pytest.mark.parametrize("kind", ["parquet", "csv", "arrow", "arrows", "npy", "f.npy", "zarr", "2.zarr"])
def test_files_by_range(tmp_path, kind):
    source = locate(saved(kind, tmp_path))
    check_ranges(reopen(source.entries).open(scratch_in(tmp_path), InProcess()))


@pytest.mark.parametrize("kind", ["parquet", "csv", "npy", "zarr"])
def test_urls_by_range(tmp_path, kind):
    url = f"memory://{tmp_path.name}/t.{kind}"
    fsspec.filesystem("memory").put(str(saved(kind, tmp_path)), url, recursive=True)
    check_ranges(reopen(locate(url).entries).open(scratch_in(tmp_path), InProcess()))


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    "data",
    [POINTS, FRAME, ARROW, dask.array.from_array(POINTS, (1100, 2)), dask.dataframe.from_pandas(FRAME, 3)],
    ids=["numpy", "pandas", "arrow", "dask array", "dask frame"],
)
def test_objects_by_range(tmp_path, data, remote):
    assert not locate(data).paths_known
    for _ in range(2):  # The second time finds what was staged.
        check_ranges(opened(data, tmp_path, remote=remote))


@pytest.mark.parametrize("data", [POINTS, FRAME])
def test_objects_are_known_by_content(data):
    assert locate(data).entries == locate(data.copy()).entries != locate(data + 1).entries
    with pytest.raises(InputError, match="cannot be read again"):
        reopen(locate(data).entries)


def test_huge_row_groups_are_staged(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "GROUP_ROWS", 500)
    check_ranges(opened(saved("parquet", tmp_path), tmp_path))
    assert len(list(tmp_path.glob(".scratch/*/*-*"))) > 3


def test_only_a_damaged_copy_is_redone(tmp_path):
    path = saved("csv", tmp_path)
    table = opened(path, tmp_path)
    first, second, *_ = sorted(tmp_path.glob(".scratch/*/*-*"))
    written = second.stat().st_mtime_ns
    content = bytearray(first.read_bytes())
    content[-100] ^= 1
    first.write_bytes(content)
    with pytest.raises(OSError, match="damaged"):
        matrix_of(table)
    assert_array_equal(matrix_of(opened(path, tmp_path)), POINTS)
    assert second.stat().st_mtime_ns == written


def test_natural_order_without_hidden_or_repeated_files(tmp_path):
    folder = tmp_path / "in [1]"
    for number in (10, 2, 1):
        write(folder / f"part-{number}.parquet", a=[number])
    write(folder / "_temporary" / "part-3.parquet", a=[3])
    for name in ("_SUCCESS", ".part-1.parquet", "README.md"):
        (folder / name).touch()
    os.symlink(folder / "part-1.parquet", tmp_path / "link.parquet")
    for source in (folder, tmp_path / "in*" / "*.parquet", [folder, tmp_path / "link.parquet"]):
        table = opened(source, tmp_path)
        assert matrix_of(table).ravel().tolist() == [1, 2, 10]
    assert table.span(1, 3).where(2) == f"{folder}/part-10.parquet, row 0"


def test_hive_columns_survive_dropping_files(tmp_path):
    write(tmp_path / "in/day=1/site=007/0.parquet", a=[1, 2], b=[0.5, 1.5])
    write(tmp_path / "in/day=2/site=x/0.parquet", b=[2.5], a=[3.5])
    source = locate(tmp_path / "in")
    table = source.open(scratch_in(tmp_path), InProcess(), ["site"])
    assert_array_equal(matrix_of(table), [[1, 0.5, 1], [2, 1.5, 1], [3.5, 2.5, 2]])
    assert table.take(np.array([0, 2]), ["site"])["site"].to_pylist() == ["007", "x"]
    rest = source.without(source.entries[:1]).open(scratch_in(tmp_path), InProcess())
    assert_array_equal(matrix_of(rest, columns=Layout.choose(table).used), [[3.5, 2.5, 2]])


@pytest.mark.parametrize("kind", ["parquet", "npy", "zarr"])
def test_a_changed_or_moved_input_is_named(tmp_path, kind):
    path = saved(kind, tmp_path)
    entries, table = locate(path).entries, opened(path, tmp_path)
    os.utime(path / "c/7/0" if kind == "zarr" else path, ns=(1, 1))
    for attempt in (lambda: matrix_of(table), lambda: reopen(entries)):
        with pytest.raises(InputError, match=rf"t\.{kind}.* has changed"):
            attempt()
    path.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="no longer there"):
        reopen(entries)


@pytest.mark.parametrize("kind", ["parquet", "arrow", "npy"])
@pytest.mark.parametrize("size", [0, 20, 5000])
def test_truncated_files(tmp_path, kind, size):
    path = saved(kind, tmp_path)
    os.truncate(path, size)
    with pytest.raises(InputError, match=rf"t\.{kind}"):
        matrix_of(opened(path, tmp_path))


def test_inputs_that_are_no_table(tmp_path):
    zarr.open_group(tmp_path / "g.zarr", mode="w").create_array("points", data=POINTS)
    write(tmp_path / "delta/_delta_log/0.parquet", a=[1])
    write(tmp_path / "mixed/a.parquet", a=[1])
    (tmp_path / "mixed/a.csv").write_text("a\n1\n")
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "nothing*.csv", "no file at"),
        (tmp_path / "empty", "holds no Parquet"),
        (tmp_path / "mixed", "CSV and Parquet"),
        (tmp_path / "delta", "deleted rows"),
        (tmp_path / "g.zarr", "group.*points"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((2, 2), complex), "not real numbers"),
        ({"a": [1]}, "type dict"),
        ([], "No input"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(source, tmp_path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3://key:se/cr+et@bucket/a.csv", "s3://bucket/a.csv"),
        ("Cannot read 'https://u:p@ss@host:80/a?sig=1' now", "Cannot read 'https://host:80/a' now"),
        ("s3://bucket/me@work/a.csv", "s3://bucket/me@work/a.csv"),
        ("/data/why?/a@b.csv", "/data/why?/a@b.csv"),
    ],
)
def test_redact(text, expected):
    assert redact(text) == expected
