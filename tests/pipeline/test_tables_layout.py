"""Choosing columns, and turning them into a matrix."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from christoffel.errors import InputError
from christoffel_pipeline.tables import Layout, limits
from table_reading import matrix_of, opened, whole_batch

NAN = np.nan


@pytest.fixture
def parquet(tmp_path):
    def table(*files, text=()):
        paths = [tmp_path / f"{len(list(tmp_path.iterdir()))}-{i}.parquet" for i in range(len(files))]
        for path, columns in zip(paths, files, strict=True):
            pq.write_table(pa.table(columns), path)
        return opened(paths, tmp_path, text)

    return table


def test_every_kind_of_number(parquet):
    columns = {
        "count": [1, None, 3],
        "price": [Decimal("1.25"), Decimal("2.50"), None],
        "flag": [True, False, None],
        "half": np.array([0.5, np.inf, -np.inf], np.float16),
        "coded": pa.array([7, 7, 8]).dictionary_encode(),
        "vector": [[1.0, 2.0], None, [None, 4.0]],
    }
    expected = [[1, 1.25, 1, 0.5, 7, 1, 2], [NAN, 2.5, 0, NAN, 7, NAN, NAN], [3, NAN, NAN, NAN, 8, NAN, 4]]
    table = parquet(columns)
    assert_array_equal(matrix_of(table), expected)
    layout, span = Layout.choose(table), table.span(1, 3)
    assert_array_equal(layout.matrix(next(span.batches(layout.needs, 2)), 1, span), expected[1:])


@pytest.mark.parametrize("saved", [False, True])
def test_default_columns_and_reasons(tmp_path, saved):
    frame = pd.DataFrame({"key": [5, 6], "a": [0.5, 1], "w": [2, 0], "y": [1, None], "note": ["u", "v"]})
    frame = frame.assign(when=pd.Timestamp("2020-01-01")).set_index(pd.Index([9.0, 4.0], name="line"))
    frame.to_parquet(tmp_path / "t.parquet")
    table = opened(tmp_path / "t.parquet" if saved else frame, tmp_path)
    layout = Layout.choose(table, id="key", weight="w", targets=["y"])
    assert layout.used == ("a",)
    assert dict(layout.left_out) == {
        "key": "the id",
        "w": "the weight",
        "y": "the target",
        "note": "text",
        "when": "dates or times",
        "line": "a saved pandas index",
    }
    assert_array_equal(layout.weights(*whole_batch(table, layout)), [2, 0])
    assert_array_equal(layout.target_values(*whole_batch(table, layout)), [[1], [NAN]])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([2**64 - 1, 0], pa.uint64()), [2**64 - 1, 0]),
        ([2**62 + 1, None], [str(2**62 + 1), ""]),
        (pa.array(["007", "8"]).dictionary_encode(), ["007", "8"]),
    ],
)
def test_ids_are_kept_intact(parquet, ids, expected):
    table = parquet({"id": ids, "a": [1, 2]}, text=["id"])
    layout = Layout.choose(table, id="id")
    assert layout.ids(whole_batch(table, layout)[0]).tolist() == expected


def test_another_table_is_matched_by_name(parquet):
    first = parquet({"a": [1], "c": ["v"], "w": [2], "y": [0]}, {"a": [2], "c": ["u"], "w": [2], "y": [0]})
    layout = Layout.choose(first, categorical=["c"], weight="w", targets=["y"])
    other = parquet({"extra": [0, 0, 0], "c": ["v", "new", None], "a": [4, 5, 6]})
    matched = layout.for_table(other)
    batch = whole_batch(other, matched)
    assert_array_equal(matched.matrix(*batch), [[4, 0, 1], [5, 0, 0], [6, NAN, NAN]])
    assert_array_equal(matched.weights(*batch), 1)
    assert_array_equal(matched.target_values(*batch), np.full((3, 1), NAN))
    with pytest.raises(InputError, match="lacks columns that the model uses: 'a'"):
        layout.for_table(parquet({"c": ["u"]}))


def test_arrays_must_have_the_same_width(tmp_path):
    layout = Layout.choose(opened(np.ones((2, 3)), tmp_path))
    assert layout.for_table(opened(np.ones((5, 3), np.float32), tmp_path)) == layout
    with pytest.raises(InputError, match="4 unnamed columns"):
        layout.for_table(opened(np.ones((5, 4)), tmp_path))


def test_masked_values_are_missing(tmp_path):
    assert_array_equal(matrix_of(opened(np.ma.masked_equal([1, -9, 3], -9), tmp_path)), [[1], [NAN], [3]])


def test_a_stray_word_in_a_frame(tmp_path):
    with pytest.raises(InputError, match="row 2, column 'a': 'oops'"):
        matrix_of(opened(pd.DataFrame({"a": [1, 2.5, "oops"], "b": 1}), tmp_path))


def test_numbers_saved_as_text_are_used_only_on_request(parquet):
    table = parquet({"a": [1, 2], "code": ["010", "2.5"]})
    assert "--columns" in dict(Layout.choose(table).left_out)["code"]
    assert_array_equal(matrix_of(table, columns=["code"]), [[10], [2.5]])


def test_files_that_disagree(parquet):
    with pytest.raises(InputError, match=r"-1\.parquet has no column 'b'"):
        matrix_of(parquet({"a": [1], "b": [1]}, {"a": [2]}))
    with pytest.raises(InputError, match=r"-1\.parquet, row 1, column 'a': 'oops'"):
        matrix_of(parquet({"a": [1]}, {"a": ["2", "oops"]}))
    fixed = pa.array([[1, 2]], pa.list_(pa.float32(), 2))
    assert_array_equal(matrix_of(parquet({"v": fixed}, {"v": [[3, 4]]})), [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["Hieght"]}, "Did you mean 'height'"),
        ({"exclude": ["zzz"]}, "for --exclude. The columns are height, "),
        ({"columns": ["note"]}, "row 0, column 'note': 'u' is not a number. Encode it with --categorical"),
        ({"targets": ["note"]}, "row 0, column 'note'.*--target"),
        ({"columns": ["height"], "weight": "w"}, "row 1, column 'w': the weight -2 is negative"),
        ({"columns": ["v"]}, "row 0, column 'v' has 1 values, not 2"),
        ({"categorical": ["v"]}, "not labels"),
        ({"categorical": ["note"]}, "limit of 2 categories"),
        ({"categorical": ["note"], "id": "note"}, "both --id and --categorical"),
        ({"exclude": ["height", "w", "v"]}, "No column can be used"),
    ],
)
def test_refusals_name_the_cause(parquet, monkeypatch, options, message):
    monkeypatch.setattr(limits, "CATEGORIES", 2)
    table = parquet({"height": [1, 2, 3], "note": list("uvw"), "w": [1, -2, 1], "v": [[1], [1, 2], [3, 4]]})

    def read():
        layout = Layout.choose(table, **options)
        layout.matrix(*whole_batch(table, layout))
        layout.weights(*whole_batch(table, layout))

    with pytest.raises(InputError, match=message):
        read()
