"""Delimited text as people save it gives the clean table, or a message."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from glmmkit.data.formats import delimited
from glmmkit.data.table import read_table
from glmmkit.errors import InputError

CLEAN = "id,arm,y\n01,None,1234.5\n1,drug,\n001,None,-2.25\n2,drug,7\n"
EXPECTED = pd.DataFrame(
    {"id": ["01", "1", "001", "2"], "arm": ["None", "drug"] * 2, "y": [1234.5, np.nan, -2.25, 7]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "padded": CLEAN.replace(",", " , "),
    "title": "Trial 7, final\nExported:,today\n\n" + CLEAN + "\nSource: the clinic\n",
    "at B3": ",,,\n,,,\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "empty rows": CLEAN.replace("\n2,", "\n\n,,\n2,"),
    "units": CLEAN.replace("y\n", "y\n,,mg/dl\n"),
    "repeated header": CLEAN.replace("\n2,", "\nid,arm,y\n2,"),
    "missing code": CLEAN.replace("drug,\n", "drug,#N/A\n"),
    "spaces": CLEAN.replace("drug,\n", "drug,.\n").replace(",", "  "),
    "aligned": "id   arm        y\n01   None  1234.5\n1    drug\n"
    "001  None   -2.25\n2    drug       7\n",
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, **options):
        path = tmp_path / "trial.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return save_and_read


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(read, way):
    pd.testing.assert_frame_equal(read(SAVED[way]).reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize(("label", "encoding"), [("Zürich", "cp1252"), ("安慰剂组", "gbk")])
def test_legacy_encodings(read, label, encoding):
    assert read(CLEAN.replace("drug", label).encode(encoding))["arm"].iloc[1] == label


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "columns 1 and 2 have the duplicate name"),
        ("1,2\n3,4\n5,6\n", "row 1: these are numbers"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: 3 cells"),
        ("a,b,c\n1,2,3\n4,5", "row 3: .*truncated"),
        ('a,b\n1,"x\n2,y\n', "row 2: a quote is never closed"),
        ('a,b\n1,"\n2,"\n3,z\n', "row 2: a stray quote"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "row 4: .*--rows 2-3"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (b"PK\x03\x04junk", "seems to be a spreadsheet"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_rows_are_numbered_as_in_the_file(read):
    assert read("Title\n\na,b\n1,2\n\n3,4\n").index.tolist() == [4, 6]


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1,234;1\n850;2\n")["a"].tolist() == ["1,234", "850"]
    assert read("a;b\n1,234;1\n850;2\n", decimal=".")["a"].tolist() == [1234, 850]
    assert read("a;b\n1,234;1\n850;2\n", decimal=",")["a"].tolist() == [1.234, 850]
    assert read("a,b\n1,-99.0\n2,3\n", missing=[-99])["b"].isna().tolist() == [True, False]
    assert read("a,b\n1,NA\n2,EU\n", not_missing="NA")["b"].tolist() == ["NA", "EU"]
    assert read(CLEAN, numbers="id")["id"].tolist() == [1, 1, 1, 2]
    assert read("a,b\n1.50,1\n1.5,2\n", labels="a")["a"].tolist() == ["1.50", "1.5"]
    assert read("a,b\nx,1\ny,2\nTotal,3\n", rows="2-3")["b"].tolist() == [1, 2]
    assert read("a,b,c\n1,2,3\n4,5", short_rows=True)["c"].isna().sum() == 1


@pytest.mark.parametrize("n", [3, 1500])
def test_a_row_of_na_is_kept_and_an_empty_row_is_not(read, n):
    frame = read("a,b\n" + "1,2\n" * n + ",\nNA,NA\n")
    assert frame.index[-2:].tolist() == [n + 1, n + 3]


def test_row_names_from_r(read):
    frame = read('"y" "g"\n"1" 2.5 "a b"\n"2" 3.5 "c"\n')
    assert frame[["y", "g"]].to_dict("list") == {"y": [2.5, 3.5], "g": ["a b", "c"]}


def test_standard_input_and_no_urls(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read_table("-").shape == (4, 3)
    with pytest.raises(InputError, match="only local files"):
        read_table("scheme://trial.csv")


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize(
    "late_row",
    ["7|2.5|a", "007|2.5|a", "7|<5|a", "7| NA | a ", "7|2.5", "7|2.5|a|b", '7|2.5|"a|b"', "||", ""],
)
def test_the_c_parser_agrees_with_the_careful_one(read, monkeypatch, delimiter, late_row):
    values = np.random.default_rng(0).normal(size=1100).tolist()
    lines = ["id|y|g", *(f"{i}|{y!r}|b" for i, y in enumerate(values)), late_row, "8|1.5|c"]
    text = "\n".join(lines).replace("|", delimiter).replace(".", "." if delimiter == "," else ",")
    if late_row in ("7|2.5", "7|2.5|a|b"):
        with pytest.raises(InputError, match="row 1102"):
            read(text)
        return
    quick = read(text)
    monkeypatch.setattr(delimited, "LONG_FILE", 10**6)
    pd.testing.assert_frame_equal(quick, read(text))
    assert "<5" in late_row or quick["y"].tolist()[:1100] == values


def test_ids_survive_a_chunk_that_holds_only_digits(read):
    ids = ["p1"] * 1000 + ["007"] * 600_000
    assert read("id,y\n" + ",1\n".join(ids) + ",1\n")["id"].tolist() == ids


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("−2 to 0", "utf-8"), ("≥5 ±3 µg", "utf-8"), ("5 µg", "cp1252"), ("对照", "gbk")],
)
def test_a_few_symbols_are_not_taken_for_another_encoding(tmp_path, label, encoding):
    path = tmp_path / "table.csv"
    path.write_text(f"band,y\n{label},1\nother,2\n", encoding=encoding)
    assert read_table(path).band.iloc[0] == label
