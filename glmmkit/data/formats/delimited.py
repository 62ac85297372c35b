"""Delimited and space-aligned text.

Records are split in Python, which sees every irregularity. A long file goes to pandas' C parser
first, and its result stands if the file proves regular.
"""

import io
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmmkit.data import numerals
from glmmkit.data.columns import Cells, proven_marks
from glmmkit.data.formats.records import SPACES, Records, find_delimiter, split_records
from glmmkit.data.layout import SAMPLE_ROWS, assemble, body_below, find_header, is_note
from glmmkit.data.source import Source
from glmmkit.data.text import decode, unix_lines
from glmmkit.errors import InputError

LONG_FILE = 1000  # lines; this many are also the sample from which a long file's types are guessed
# From 3.1 on, pandas rounds correctly unasked.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
CORRECT_ROUNDING: dict[str, Any] = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}


def read(source: Source) -> pd.DataFrame:
    text = unix_lines(decode(source.raw, source.name, source.encoding))
    lines = _first_lines(text, LONG_FILE)
    start = "\n".join(lines)[:2000].lstrip()
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", start)) > 2:
        raise source.error("this is neither text nor a format that glmmkit reads")
    if re.match(r'<[?!a-zA-Z][^<>]*>\s*<|%PDF|\{\\rtf|\[?\s*\{\s*"', start):
        raise source.error("this is a page or document, not a table; save it as CSV or xlsx")
    delimiter = find_delimiter(lines[:SAMPLE_ROWS], source)
    if (
        len(lines) == LONG_FILE
        and (frame := _read_long(text, lines, delimiter, source)) is not None
    ):
        return frame
    lines = text.replace("\0", "").rstrip("\n\x1a").split("\n")  # DOS ends a file with Ctrl-Z
    records = split_records(lines, delimiter, source)
    header, names = _header(records, delimiter, source)
    _check_widths(records, header, names, delimiter, source)
    return assemble(names, body_below(records, header, source), source, delimiter=delimiter)


def _first_lines(text: str, count: int) -> list[str]:
    lines = re.finditer(r"^.*$", text, re.M)
    return [line[0] for _, line in zip(range(count), lines, strict=False)]


def _header(records: Records, delimiter: str, source: Source) -> tuple[int, list[str]]:
    """The header's position and cells. R writes no cell above its row names: add one."""
    filled = [row for row, record in enumerate(records[:SAMPLE_ROWS]) if record]
    if len(filled) > 1 and delimiter != "," and source.header_row in (None, filled[0] + 1):
        names, *rows = (records[row] for row in filled)
        longer = all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
        if longer and len(names) > 1 and len({row[0] for row in rows}) == len(rows):
            following = rows[0][1:]
            if any(map(numerals.is_number, following)) or len(set(following)) < len(following):
                return filled[0], ["", *names]
    header = find_header(records, source)
    return header, records[header]


def _check_widths(
    records: Records, header: int, names: list[str], delimiter: str, source: Source
) -> None:
    """Refuse a row with too many or too few cells, whose values may be in the wrong columns."""
    first, last = source.row_range
    start = max(header + 1, (first or 1) - 1)
    rows = records[start:last]
    while rows and (is_note(rows[-1]) or not "".join(rows[-1]).strip()):
        rows.pop()
    needed = max((column for column, name in enumerate(names, 1) if name.strip()), default=0)
    for number, record in enumerate(rows, start + 1):
        if len(record) == len(names) or not "".join(record).strip():
            continue
        if "".join(record[len(names) :]).strip():
            advice = f"quote any cell that holds {delimiter!r}, or check --delimiter"
        elif len(record) >= needed:
            continue
        elif delimiter == SPACES:
            advice = "write NA for a missing value"
        elif source.short_rows:
            continue
        else:
            advice = "if the row only omits empty cells at its end, give --short-rows"
            if number == start + len(rows):
                advice = f"the file may be truncated; {advice}"
        cause = f"{len(record)} cells, but the header in row {header + 1} has {len(names)}"
        raise source.error(f"{cause}; {advice}", number)


def _read_long(text: str, lines: list[str], delimiter: str, source: Source) -> pd.DataFrame | None:
    """The table as the C parser reads it, or None unless every line is one complete record."""
    if not delimiter.isascii() or "\0" in text:
        return None
    try:
        sample = split_records(lines, delimiter, source)
        header, names = _header(sample, delimiter, source)
    except InputError:
        return None
    if len(sample) < len(lines) or {len(row) for row in sample[header + 1 :]} != {len(names)}:
        return None
    columns = [Cells(column, source) for _, column in body_below(sample, header, source).items()]
    proven = proven_marks(columns)
    mark = source.decimal or ("," if proven == {","} and delimiter != "," else ".")
    settled = bool(source.decimal) or proven == {mark} or not (proven or delimiter == ";")
    if mark == delimiter:
        return None
    as_text = [  # only what might pass for numbers: pandas is quicker at finding text itself
        column
        for column, cells in enumerate(columns)
        if (cells.marks and mark not in cells.marks)
        or names[column].strip() in source.labels
        or numerals.are_identifiers(cells.texts)
    ]
    begin = len("\n".join(lines[: header + 1]).encode()) + 1
    plan = _Plan(begin, len(names), delimiter, mark, settled, as_text)
    body = _parse_regular(text.encode(), plan, source)
    if body is None or body.isna().all(axis=1).any():  # empty, or NA throughout? The text tells.
        return None
    body.index = pd.RangeIndex(header + 2, header + 2 + len(body))
    return assemble(names, body, source, delimiter=delimiter, proven=proven)


class _Plan(NamedTuple):
    """What the sample says about the rest of the file."""

    begin: int  # the first byte below the header
    width: int
    delimiter: str
    mark: str
    settled: bool  # whether the decimal mark is beyond doubt
    as_text: list[int]


def _parse_regular(raw: bytes, plan: _Plan, source: Source) -> pd.DataFrame | None:
    begin, width, delimiter, mark, settled, as_text = plan
    end = len(raw) - 1000 + len(raw[-1000:].rstrip(b"\n"))
    n_lines, n_delimiters, zero_padded = _scan(memoryview(raw)[begin - 1 : end], delimiter)
    source.check_size(n_lines, width)

    def parse(text_columns: list[int], **options: Any) -> pd.DataFrame:
        stream = io.BytesIO(raw)
        stream.seek(begin)
        return pd.read_csv(
            stream,
            sep=delimiter,
            header=None,
            names=range(width),
            nrows=n_lines,
            dtype=dict.fromkeys(text_columns, str),
            decimal=mark,
            keep_default_na=False,
            na_values=list(source.missing_codes.difference(source.missing)),
            skipinitialspace=True,
            skip_blank_lines=False,
            **CORRECT_ROUNDING,
            **options,
        )

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            body = parse(as_text)  # a column of mixed types is read again below
    except ValueError:  # a row that is too long, or an open quote
        return None
    doubtful = [
        column
        for column in range(width)
        if column not in as_text and _needs_its_text(body[column], zero_padded, settled)
    ]
    if doubtful:
        body[doubtful] = parse(doubtful, usecols=doubtful)
    # No row is too long, so none is too short if the delimiters add up.
    spare = n_delimiters - n_lines * (width - 1)
    if b'"' in raw:
        for column in body.select_dtypes(exclude="number"):
            if "".join(body[column].dropna().unique().tolist()).count(delimiter):
                spare -= int(body[column].str.count(re.escape(delimiter)).sum())
    return None if spare or len(body) != n_lines else body


def _scan(raw: memoryview, delimiter: str) -> tuple[int, int, bool]:
    """The numbers of line feeds and delimiters, and whether any cell may start like 007."""
    characters = np.frombuffer(raw, np.uint8)
    lines = delimiters = 0
    padded = False
    step = 2**17  # small enough to stay in the processor's cache
    for start in range(0, len(characters), step):
        part = characters[start : start + step + 2]
        between = part == ord(delimiter)
        lines += int(np.count_nonzero(part[:step] == ord("\n")))
        delimiters += int(np.count_nonzero(between[:step]))
        if not padded:
            opens = between[:-2] | (part[:-2] <= ord('"'))
            padded = bool((opens & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)).any())
    return lines, delimiters, padded


def _needs_its_text(column: pd.Series, zero_padded: bool, mark_is_settled: bool) -> bool:
    """Whether parsing the column as numbers failed, or may have lost something."""
    if column.dtype.kind not in "if":
        return not pd.api.types.is_string_dtype(column)
    values = column.to_numpy()
    if column.dtype.kind == "f" and (values > np.floor(values)).any():
        return not mark_is_settled
    unsettled = column.dtype.kind == "f" and not mark_is_settled  # 1.000 may be a thousand
    return zero_padded or unsettled or bool((values >= 1e15).any())
