"""Results are written whole, and labels stay text."""

import zipfile

import pandas as pd
import pytest

from glmmkit.data.output import prepare_folder, write_table, write_text
from glmmkit.data.table import read_table
from glmmkit.errors import InputError

TABLE = pd.DataFrame({"@y": [-1.5, None]}, index=pd.Index(["=1+1", "-drug"], name="name"))


def test_labels_stay_text_in_csv(tmp_path):
    lines = write_table(TABLE, tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["name,'@y", "'=1+1,-1.5", "'-drug,"]


def test_labels_stay_text_in_xlsx(tmp_path):
    path = write_table(TABLE, tmp_path / "t.xlsx")
    with zipfile.ZipFile(path) as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
    pd.testing.assert_frame_equal(read_table(path).set_index("name"), TABLE)


def test_a_result_is_replaced_only_on_request(tmp_path):
    path = write_text("old", prepare_folder(tmp_path / "out") / "fit.txt")
    with pytest.raises(InputError, match="already holds"):
        prepare_folder(path.parent)
    with pytest.raises(InputError, match="already exists"):
        write_text("new", path)
    with pytest.raises(InputError, match="cannot be written"):
        prepare_folder(path / "below")
    assert write_text("new", path, overwrite=True).read_text() == "new"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = write_text("old", tmp_path / "fit.txt")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space"):
        write_text("new", path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
