"""CSV files as people save them."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from christoffel.errors import InputError
from christoffel_pipeline.tables import Layout, limits
from table_reading import matrix_of, opened, whole_batch

CLEAN = "name,a,b\nu,1.5,10\nv,-2.25,2000\nw,3,30\n"
VALUES = [[1.5, 10], [-2.25, 2000], [3, 30]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def table_of(tmp_path, content, name="t.csv", text=()):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return opened(tmp_path / name, tmp_path, text)


SAVED = {
    "clean": CLEAN,
    "decimal commas": SEMICOLONS,
    "decimal commas and thousands": SEMICOLONS.replace("2000", "2.000"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "quoted thousands": CLEAN.replace("2000", '"2,000"'),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Prices, café\n\n" + CLEAN,
    "title with a year": "Prices, 2024\n\n" + CLEAN,
    "title with a year and no gap": "Prices, 2024\n" + CLEAN,
    "title as wide as the table": "Prices, net, 2024\n\n" + CLEAN,
    "padded title": "Prices,,\nRows,3,\n,,\n" + CLEAN,
    "title above semicolons": "Preise, 2024, netto\n" + SEMICOLONS,
    "comments": "# one\n# two\n# three\n# four\n# five\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("v,", "\n,,\n  \nv,") + ",,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "quoted newline": CLEAN.replace("v,", '"v\n1,2",'),
    "separator ends every line": CLEAN.replace("\n", ",\n"),
    "separator ends the rows": CLEAN.replace("0\n", "0,\n"),
    "separator ends the header": CLEAN.replace("b\n", "b,\n"),
    "pandas index": ",a,b\n0,1.5,10\n1,-2.25,2000\n2,3,30\n",
    "R row names": '"a","b"\n"1",1.5,10\n"2",-2.25,2000\n"3",3,30\n',
    "savetxt": "# a,b\n1.5e0,+10\n-2.25,2e3\n3.,30",
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_clean_result(tmp_path, form):
    table = table_of(tmp_path, SAVED[form])
    assert Layout.choose(table).used == ("a", "b")
    assert_array_equal(matrix_of(table), VALUES)


@pytest.mark.parametrize(
    ("content", "used"),
    [
        ("1.5,10\n-2.25,2000\n3,30\n", ("x0", "x1")),
        ("\ufeff1,5;10\n-2,25;2000\n3;30\n", ("x0", "x1")),
        ("Title\n\nu,1.5,10\nv,-2.25,2000\nw,3,30\n", ("x1", "x2")),
        ("0,1\n1.5,10\n-2.25,2000\n3,30\n", ("0", "1")),
        ("land,2015,2020\nu,1.5,10\nv,-2.25,2000\nw,3,30\n", ("2015", "2020")),
    ],
)
def test_a_first_line_of_numbers_is_data_unless_it_counts(tmp_path, content, used):
    table = table_of(tmp_path, content)
    assert Layout.choose(table).used == used
    assert_array_equal(matrix_of(table), VALUES)


@pytest.mark.parametrize(("suffix", "module"), [("CSV.GZ", gzip), ("csv.bz2", bz2), ("tsv.xz", lzma)])
def test_compressed_files_whole_and_truncated(tmp_path, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_array_equal(matrix_of(table_of(tmp_path, packed, f"t.{suffix}")), VALUES)
    with pytest.raises(InputError, match="cannot be read"):
        table_of(tmp_path, packed[:-12], f"cut.{suffix}")


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert_array_equal(matrix_of(opened(tmp_path / "t.csv.zip", tmp_path)), VALUES)


@pytest.mark.parametrize(("separator", "last"), [(",", "0.5"), (";", "0,5")])
def test_types_are_settled_over_all_blocks(tmp_path, monkeypatch, separator, last):
    monkeypatch.setattr(limits, "LINE_BYTES", 4096)
    table = table_of(tmp_path, ("a,late\n" + "1,\n" * 5000).replace(",", separator) + f"{last}{separator}7\n")
    assert_array_equal(matrix_of(table)[-2:], [[1, np.nan], [0.5, 7]])


def test_a_stray_word_is_named_and_can_be_excluded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 4096)
    table = table_of(tmp_path, "a;b\n" + "1,5;2\n" * 3000 + "oops;3\n")
    with pytest.raises(InputError, match=r"t\.csv, row 3000, column 'a': 'oops'"):
        matrix_of(table)
    assert matrix_of(table, exclude=["a"]).shape == (3001, 1)
    assert table.take(np.array([0, 3000]), ["a"])["a"].to_pylist() == ["1.5", "oops"]


def test_a_last_row_may_be_called_total(tmp_path):
    assert_array_equal(matrix_of(table_of(tmp_path, CLEAN + "Total,4,50\n")), [*VALUES, [4, 50]])


def test_missing_values_and_booleans(tmp_path):
    table = table_of(tmp_path, "a,b,c\n1,True,\nNA,false,\n inf,n/a,\n")
    assert Layout.choose(table).left_out == (("c", "no values"),)
    assert_array_equal(matrix_of(table), [[1, 1], [np.nan, 0], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["007", "8", "NA"], ["007", "8", "NA"]), (["9007199254740993", "-1", "0"], [2**53 + 1, -1, 0])],
)
def test_ids_are_kept_intact(tmp_path, cells, expected):
    table = table_of(tmp_path, "id,a\n" + "".join(f"{cell},1.5\n" for cell in cells), text=["id"])
    layout = Layout.choose(table, id="id")
    assert layout.ids(whole_batch(table, layout)[0]).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\nu,v\n", "No column can be used.*--categorical"),
        ("a,a\n1,2\n", "two columns called 'a'"),
        ("a,b\n1,2\n3\n4,5\n", "row 1 should have 2 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "should have 4 fields"),
        ("1\n3,4,5\n6,7,8\n", "row 0 should have 3 fields"),
        ('a,b\n1,u\n2,"v\n3,w\n4,x\n', "never closed"),
        ("a;b\n1,234;1\n2,345;2\n", "decimals or thousands"),
        ("a;b\n1.234;1\n987;2\n", "'1.234' may mark decimals or thousands"),
        ("a\n1,5\n2,5\n", "one number or two"),
        (CLEAN + "Total,2.25,2040\n", "row 3 is labelled 'Total' and holds the sum of column 'a'"),
        (SEMICOLONS + "Grand total:;;2040\n", "holds the sum of column 'b'"),
        ("0,1\n5,7\n3,4\n", "names or data"),
        ("a,b\n1,$5\n2,$6\n", r"'\$5' is not a plain number"),
        ("a,b\nkg,m\n1,2\n3,4\n", "row 0, column 'a': 'kg'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        pytest.param("a,b\n1," + "x" * (limits.LINE_BYTES + 1), "longer than the limit", id="long line"),
        pytest.param("1," * limits.COLUMNS + "1\n", "the limit is 32,768", id="wide"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        matrix_of(table_of(tmp_path, content))


def test_reading_imports_nothing_heavy(tmp_path, pytestconfig):
    (tmp_path / "t.csv").write_text(SEMICOLONS)
    script = f"""
import pathlib, sys
import pyarrow.parquet
from table_reading import matrix_of, opened
folder = pathlib.Path({str(tmp_path)!r})
table = opened(folder / "t.csv", folder, ["name"])
matrix_of(table, categorical=["name"])
pyarrow.parquet.write_table(table.take([0, 2], ["a"]), folder / "t.parquet")
matrix_of(opened(folder / "t.parquet", folder))
assert not {{"pandas", "dask", "zarr", "pyarrow.dataset"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=pytestconfig.rootpath / "tests")
