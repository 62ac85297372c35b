"""Excel and OpenDocument workbooks."""

import io
import zipfile
from typing import Any

import pandas as pd
import python_calamine as calamine

from glmmkit.data.columns import as_text
from glmmkit.data.layout import assemble, body_below, find_header, sample_rows, table_columns
from glmmkit.data.source import Source
from glmmkit.data.text import check_file_size


def read(source: Source) -> pd.DataFrame:
    if source.raw.startswith(b"PK"):
        parts = zipfile.ZipFile(io.BytesIO(source.raw)).infolist()
        check_file_size(sum(part.file_size for part in parts), source.name)
        if not any(part.filename.startswith(("xl/", "content.xml")) for part in parts):
            raise source.error("this is a zip archive, not a workbook; unpack it first")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.raw))
    except calamine.PasswordError:
        raise source.error("the workbook has a password; save a copy without it") from None
    with book:
        name = _sheet_name(book, source)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:  # OpenDocument
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    grid = _grid(sheet, source)
    for (top, left), (bottom, _) in merged:  # a merged cell belongs to each row that it spans
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = grid[top][left]
    header = find_header(grid, source)
    return assemble(grid[header], body_below(grid, header, source), source)


def _sheet_name(book: calamine.CalamineWorkbook, source: Source) -> str:
    """The sheet that the user named or numbered, else the only one with a table of numbers."""
    names = book.sheet_names
    if source.sheet is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        wanted = str(source.sheet)
        return source.choose(
            "sheet", wanted if wanted in names else by_number.get(wanted, wanted), names
        )
    if len(names) == 1:
        return names[0]
    filled, tables = [], []
    for sheet in book.sheets_metadata:
        visible = sheet.visible == calamine.SheetVisibleEnum.Visible
        if not visible or sheet.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        rows = list(sample_rows(_grid(cells, source, 200), source).values())
        if rows:
            filled.append(sheet.name)
        if len(rows) > 2 and table_columns(rows[len(rows) // 2 :])[1]:
            tables.append(sheet.name)
    return source.choose("sheet", None, tables or filled)


def _grid(
    sheet: calamine.CalamineSheet, source: Source, rows: int | None = None
) -> list[list[Any]]:
    """The cells from A1 on, as text or numbers."""
    last_row, last_column = sheet.end or (0, 0)
    source.check_size(last_row + 1, last_column + 1)
    return [
        [cell if type(cell) in (str, float, int) else _text(cell) for cell in row]
        for row in sheet.to_python(skip_empty_area=False, nrows=rows, preserve_errors=True)
    ]


def _text(cell: Any) -> str:
    return cell.value if isinstance(cell, calamine.CellError) else as_text(cell)
