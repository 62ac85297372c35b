"""Splitting text into records: by a delimiter, by white space, or by alignment."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from glmmkit.data.numerals import is_number
from glmmkit.data.source import Source
from glmmkit.errors import InputError

Records = list[list[str]]

SPACES = " "
DELIMITERS = "\t;|,"  # the comma last, since it also occurs within numbers and names
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_RULE = re.compile(r"[-=_+|: ]*(?:---|===)[-=_+|: ]*|```\w*")


def find_delimiter(lines: list[str], source: Source) -> str:
    """The delimiter that splits the most lines alike, with names in the first of them."""
    if source.delimiter is not None:
        delimiter = _NAMED.get(source.delimiter.lower(), source.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f"--delimiter takes one character, tab or space, not {delimiter!r}")
        return delimiter
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0].strip(" "), re.I):  # Excel's hint
        return declared[1]
    merits = {}
    for delimiter in DELIMITERS + SPACES:
        if not any(delimiter in line for line in lines):
            continue
        try:
            records = [record for record in _reader(lines, delimiter) if record]
        except csv.Error:
            continue
        widths = Counter(len(record) for record in records if len(record) > 1)
        if 2 * widths.total() >= len(records) > 0 or (widths and delimiter != SPACES):
            width, agreeing = widths.most_common(1)[0]
            first = next(record for record in records if len(record) == width)
            named = 2 * sum(cell[:1].isdigit() for cell in first) < width
            usual = 2 * widths.total() >= len(records)
            within_cells = delimiter == SPACES and any(c in "".join(first) for c in DELIMITERS)
            merits[delimiter] = usual, named and not within_cells, delimiter != SPACES, agreeing
    return max(merits, key=merits.__getitem__, default=",")


def _reader(lines: Iterable[str], delimiter: str) -> Iterable[list[str]]:
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    ended = ("" if line[:1] in "-=_+|`" and _RULE.fullmatch(line) else line for line in lines)
    return csv.reader((line + "\n" for line in ended), delimiter=delimiter, skipinitialspace=True)


def split_records(lines: list[str], delimiter: str, source: Source) -> Records:
    """The cells of each record. A quoted cell may hold delimiters and line breaks."""
    records: Records = []
    try:
        records.extend(_reader([*lines, ""], delimiter))
    except csv.Error:
        raise source.error("a quote is never closed, or a cell is huge", len(records) + 1) from None
    if records.pop():  # an open quote swallowed the empty line added above
        raise source.error("a quote is never closed; is the file truncated?", len(records) + 1)
    if len(records) < len(lines):
        for row, record in enumerate(records, 1):
            for cell in record:  # two stray quotes in one column make one cell of whole rows
                if "\n" in cell and cell.count(delimiter) == cell.count("\n") * (len(record) - 1):
                    raise source.error("a stray quote joins this row to the next; remove it", row)
    if delimiter == SPACES and len({len(record) for record in records if record}) > 1:
        return _aligned(lines, source.header_row) or records
    return records


def _aligned(lines: list[str], header_row: int | None) -> Records | None:
    """The records of a table laid out in fixed columns, whose cells may be blank or hold spaces."""
    lines = ["" if _RULE.fullmatch(line) else line.expandtabs().rstrip() for line in lines]
    gaps_above = (row + 1 for row, line in enumerate(lines[: min(10, len(lines) // 2)]) if not line)
    start = max(gaps_above, default=0)
    if start > 1 and _RULE.sub("", lines[start - 2]) and lines[start - 2].count("  ") > 1:
        start -= 2  # that was a line under the header, not a gap under a title
    start = max(header_row - 1, 0) if header_row else start
    width = max(map(len, lines[start:]), default=0)
    if not 0 < width * len(lines) < 10**8 or any('"' in line for line in lines[start:]):
        return None
    characters = np.array(lines[start:], f"U{width}").view(np.uint32).reshape(-1, width)
    inked = characters.max(axis=0) > ord(" ")
    edges = [*np.flatnonzero(inked & ~np.r_[False, inked[:-1]]).tolist(), width]
    # A stretch with no heading is the second word of the column to its left.
    edges = [0, *(a for a, b in pairwise(edges[1:]) if lines[start][a:b].strip()), width]
    records = [[line[a:b].strip() for a, b in pairwise(edges)] for line in lines[start:]]
    for cell in {cell for record in records for cell in record if " " in cell}:
        if "  " in cell or (is_number(cell.split()[0]) and is_number(cell.split()[-1])):
            return None
    return [[] for _ in range(start)] + records if len(edges) > 2 else None
