"""Where the table lies in a grid of cells, for delimited text and spreadsheets alike."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from glmmkit.data.columns import as_text, tidy_columns
from glmmkit.data.numerals import is_number
from glmmkit.data.source import Source
from glmmkit.errors import suggestion

Grid = Sequence[Sequence[Any]]

SAMPLE_ROWS = 100
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|%|-|°[CF]|[kmµμunp]?(g|l|m|mol|s)|cm|dl|mmhg|bpm|min|h|hours|days|weeks|months"
    r"|years|yrs|units?|(10\^?\d+|[a-zµμ]{1,5})/[a-zµμ]{1,3}[23²³]?",
    re.I,
)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|median|sd|summe|gesamt|mittelwert|moyenne|totale"
    r"|итого|всего|合计|总计|平均值?)\W*",
    re.I,
)


def find_header(grid: Grid, source: Source) -> int:
    """The position of the row that names the columns, below any titles and notes.

    It is the first row that best covers the table's columns, with words above the numeric ones.
    """
    if source.header_row is not None:
        if not 1 <= source.header_row <= len(grid):
            raise source.error(f"--header-row {source.header_row} is outside the file")
        return source.header_row - 1
    rows = sample_rows(grid, source)
    if not rows:
        raise source.error("there are no data")
    body = list(rows.values())[len(rows) // 2 :]
    columns, numeric = table_columns(body)

    def words(row: dict[int, str]) -> int:
        return sum(column in row and not is_number(row[column]) for column in numeric)

    def score(row: dict[int, str]) -> int:
        unnamed = columns.difference(row)
        if len(columns) > 2 and unnamed == {min(columns)}:  # row names have no heading
            unnamed = set()
        return words(row) - len(unnamed)

    scores: dict[int, int] = {}
    complete = 0
    for position, row in rows.items():
        scores[position] = score(row)
        complete = complete + 1 if numeric and columns <= set(row) and not words(row) else 0
        if complete == 2:  # the data have begun
            break
    top = max(scores.values())
    best, *rivals = (position for position, value in scores.items() if value == top)
    for rival in rivals:
        cells = list(rows[best].values())
        is_note = cells[0].endswith(":") or cells[0].startswith("#")
        stands_apart = rival - 1 not in rows or len(set(cells)) < len(cells)
        if (is_note or stands_apart) and numeric and words(rows[rival]) == len(numeric):
            names = list(rows[rival].values())
            if len(set(names)) == len(names) and not _are_units(names):
                best = rival
    if all(map(is_number, rows[best].values())):
        cause = "these are numbers, not column names; add a header, or name it with --header-row"
        raise source.error(cause, best + 1)
    return best


def sample_rows(grid: Grid, source: Source) -> dict[int, dict[int, str]]:
    """The first rows that hold anything, as {row: {column: text}}, with missing codes as 0."""
    rows = {}
    for position, row in enumerate(grid):
        texts = ((column, as_text(cell)) for column, cell in enumerate(row) if cell != "")
        filled = {j: "0" if text in source.missing_codes else text for j, text in texts if text}
        if filled:
            rows[position] = filled
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def table_columns(rows: list[dict[int, str]]) -> tuple[set[int], set[int]]:
    """The columns that most rows fill, and those of them that are mostly numbers."""
    cells: dict[int, list[str]] = {}
    for row in rows[:20]:
        for column, text in row.items():
            cells.setdefault(column, []).append(text)
    columns = {j for j, texts in cells.items() if 2 * len(texts) >= len(rows[:20])}
    return columns, {j for j in columns if 2 * sum(map(is_number, cells[j])) > len(cells[j])}


def body_below(grid: Grid, header: int, source: Source) -> pd.DataFrame:
    """The cells below the header, indexed by the row numbers of the file."""
    rows = grid[header + 1 :]
    source.check_size(len(rows), max(map(len, rows), default=0))
    columns = zip_longest(*rows, fillvalue="")
    index = pd.RangeIndex(header + 2, len(grid) + 1)
    return pd.DataFrame(dict(enumerate(columns)), index=index, dtype=object)


def assemble(
    header: Sequence[Any],
    body: pd.DataFrame,
    source: Source,
    *,
    delimiter: str = "",
    proven: Iterable[str] = (),
) -> pd.DataFrame:
    """The table, from its header and the cells below it, less whatever is not data."""
    first, last = source.row_range
    body = body.loc[first:last]
    names = [as_text(cell) for cell in header[: body.shape[1]]]
    names += [""] * (body.shape[1] - len(names))
    if len(body) and first is None and _are_units([as_text(cell) for cell in body.iloc[0]]):
        below = {as_text(cell) for cell in body.iloc[1:SAMPLE_ROWS].to_numpy().ravel()}
        if not below.intersection(map(as_text, body.iloc[0])) - {""}:  # not a column of units
            body = body.iloc[1:]
    if last is None:
        body = _without_footer(body, source)
    body = _without_repeated_header(body, header)
    named = body.set_axis(column_names(names, source), axis=1)
    frame = tidy_columns(named, source, typed=False, delimiter=delimiter, proven=proven)
    blank = frame.isna().to_numpy(bool)
    unused = blank.all(axis=0) & np.array([not name for name in names], bool)
    if unused.any():
        frame = frame.iloc[:, np.flatnonzero(~unused)]
    rows = np.flatnonzero(blank.all(axis=1))  # of these, a row of NA is an observation
    cells = body.iloc[rows].to_numpy(object)
    empty = [row for row, texts in zip(rows, cells, strict=True) if not any(map(as_text, texts))]
    if empty:  # integers and truth values may now be whole again
        frame = tidy_columns(frame.drop(frame.index.take(empty)), source, typed=True)
    return frame


def column_names(names: Sequence[str], source: Source) -> list[str]:
    """`names` with the blanks filled in, if they are distinct and include those in the options."""
    filled = [name or f"column{position}" for position, name in enumerate(names, 1)]
    seen: dict[str, int] = {}
    for position, name in enumerate(filled, 1):
        if seen.setdefault(name, position) != position:
            raise source.error(
                f"columns {seen[name]} and {position} have the duplicate name {name!r}; "
                "rename one, or name another header with --header-row"
            )
    for name in (*source.labels, *source.numbers):
        if filled and name not in seen:
            raise source.error(f"there is no column {name!r}; {suggestion(name, filled)}")
    return filled


def is_note(cells: Sequence[Any]) -> bool:
    """Whether a row is a remark: one cell of prose or of punctuation, and nothing else."""
    filled = [text for text in map(as_text, cells) if text]
    if len(filled) != 1 or is_number(filled[0]):
        return False
    return bool(re.search(r"^[*#(†]|[:：]| .* |^[-=]{3}", filled[0]))


def _are_units(cells: list[str]) -> bool:
    filled = [text for text in cells if text]
    return bool(filled) and all(map(_UNIT.fullmatch, filled))


def _without_footer(body: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Drop the notes below the table, and refuse a row of totals, which would pass for data."""
    rows = body.iloc[-SAMPLE_ROWS:].to_numpy(object).tolist()
    end = len(body)
    while rows and body.shape[1] > 1 and (is_note(rows[-1]) or not any(map(as_text, rows[-1]))):
        rows.pop()
        end -= 1
    recent = rows[-6:]
    for number, row in zip(body.index[end - len(recent) : end], recent, strict=True):
        for column, text in enumerate(map(as_text, row)):
            if _SUMMARY.fullmatch(text) and (body.iloc[:, column] == row[column]).sum() == 1:
                raise source.error(
                    f"{text!r} looks like a summary of the rows above; give --rows "
                    f"{body.index[0]}-{number - 1} to leave it out, or "
                    f"{body.index[0]}-{body.index[end - 1]} to keep it",
                    number,
                )
    return body.iloc[:end]


def _without_repeated_header(body: pd.DataFrame, header: Sequence[Any]) -> pd.DataFrame:
    """Drop the copies of the header that joining files leaves."""
    if body.shape[1] < 2 or any(dtype.kind != "O" for dtype in body.dtypes):
        return body
    copies = body
    for column, name in zip(body, header, strict=False):
        copies = copies[copies[column] == name]
    return body.drop(copies.index) if len(copies) else body
