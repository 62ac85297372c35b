"""Writing results: whole or not at all, and never over another result unasked."""

import csv
import io
import math
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glmmkit.data.numerals import is_number
from glmmkit.data.text import FilePath
from glmmkit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def prepare_folder(path: FilePath, overwrite: bool = False) -> Path:
    """Make the folder for a result, or fail now rather than after a long run."""
    folder = Path(os.path.expanduser(path))
    try:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        held = sorted(item.name for item in folder.iterdir() if not item.name.startswith("."))
        if held and not overwrite:
            raise InputError(
                f"{folder} already holds {held[0]}; choose another folder, or give --overwrite"
            )
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}") from None
    return folder


def write_bytes(content: bytes, path: FilePath, overwrite: bool = False) -> Path:
    """Write a file under a passing name, then rename it, so that no reader sees a part."""
    target = Path(os.path.expanduser(path))
    if target.exists() and not overwrite:
        raise InputError(f"{target} already exists; choose another name, or give --overwrite")
    passing = target.parent / f".{os.urandom(8).hex()}.part"
    try:
        file = passing.open("xb")
        try:
            with file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            passing.replace(target)
        finally:
            passing.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}") from None
    return target


def write_text(text: str, path: FilePath, overwrite: bool = False) -> Path:
    """As `write_bytes`, in UTF-8."""
    return write_bytes(text.encode(), path, overwrite)


def write_table(frame: "pd.DataFrame", path: FilePath, overwrite: bool = False) -> Path:
    """Write CSV or xlsx, by the suffix. A named index becomes the first column."""
    encode = {".csv": _csv, ".xlsx": _xlsx}.get(Path(path).suffix.lower())
    if encode is None:
        raise InputError(f"{os.fspath(path)}: a table is written as .csv or .xlsx")
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return write_bytes(encode([[str(name) for name in frame.columns], *cells]), path, overwrite)


def _csv(rows: list[list[Any]]) -> bytes:
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def _inert(text: str) -> str:
    """CSV has no types, so text that a spreadsheet would run gets a leading apostrophe."""
    runs = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text, ".")
    return "'" + text if runs else text


def _xlsx(rows: list[list[Any]]) -> bytes:
    from xlsxwriter import Workbook

    if len(rows) > _SHEET_ROWS or len(rows[0]) > _SHEET_COLUMNS:
        raise InputError("the table is too large for a sheet; write it as .csv")
    stream = io.BytesIO()
    with Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if isinstance(cell, bool):
                    sheet.write_boolean(i, j, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(i, j, cell)
                elif len(str(cell)) > _CELL_LENGTH:
                    raise InputError("a cell is too long for a sheet; write the table as .csv")
                elif cell is not None:
                    sheet.write_string(i, j, str(cell))
    return stream.getvalue()
