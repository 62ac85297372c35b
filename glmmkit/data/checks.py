"""Doubts about a column of text, raised only when a formula uses it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmkit.data import numerals
from glmmkit.errors import InputError

# Up to this many distinct numbers may be the codes of a category, such as stages 1, 2, 3a, 3b.
FEW_CODES = 10
# Up to this many labels may start with a number, as age bands and doses with their units do.
FEW_BANDS = 24
_STARTS_WITH_NUMBER = re.compile(r"\0[^\w\0]{0,4}\d")
_GENOTYPE = re.compile(r"([a-z])[/|]?\1")


def check_labels(
    name: str,
    levels: Sequence[Any] | NDArray[Any],
    codes: NDArray[np.integer],
    role: str,
    *,
    rows: Any = None,
) -> None:
    """Refuse a column of labels that is really spoilt numbers, or that spells a label two ways.

    `codes` holds each row's position in `levels` (negative if missing) and `rows` the rows' labels.
    `role` is "response", "predictor", "group", or "factor" for a column declared categorical.
    """
    for doubt in doubts(name, levels, codes, role, rows):
        raise InputError(doubt)


def doubts(
    name: str,
    levels: Sequence[Any] | NDArray[Any],
    codes: NDArray[np.integer],
    role: str,
    rows: Any = None,
) -> Iterator[str]:
    """A one-line message for each thing that is suspicious in a column of labels."""
    labels = levels.tolist() if hasattr(levels, "tolist") else list(levels)
    try:
        joined = "\0".join(labels)  # whole-string operations keep 50,000 ids cheap
    except TypeError:
        labels = [str(label) for label in labels]
        joined = "\0".join(labels)

    column = _Column(name, labels, codes, rows)
    if role in ("response", "predictor") and _STARTS_WITH_NUMBER.search("\0" + joined):
        yield from _spoilt_numbers(column, role)
    plain = joined if joined.isascii() else unicodedata.normalize("NFKC", joined)
    folded = "".join(plain.casefold().split()) + "\0"
    keys = folded.replace(".\0", "\0").split("\0")[:-1]
    if len(set(keys)) < len(keys) == len(labels):
        seen: dict[str, int] = {}
        for level in np.flatnonzero(column.counts()).tolist():
            twin = seen.setdefault(keys[level], level)
            if twin != level and not _are_genotypes(labels[twin], labels[level]):
                yield (
                    f"column {name!r}: {column.cell(twin)} and {column.cell(level)} differ only in "
                    "case, spacing or a full stop; spell them alike, or rename one if they differ"
                )


def _are_genotypes(one: str, other: str) -> bool:
    """AA, Aa and aa are different things."""
    return bool(_GENOTYPE.fullmatch(one.lower())) and one.lower() == other.lower()


class _Column(NamedTuple):
    name: str
    labels: list[str]
    codes: NDArray[np.integer]
    rows: Any

    def counts(self) -> NDArray[np.intp]:
        present = self.codes[self.codes >= 0].astype(np.intp)
        return np.bincount(present, minlength=len(self.labels))

    def cell(self, level: int) -> str:
        first = int(np.argmax(self.codes == level))
        row = first + 1 if self.rows is None else self.rows[first]
        return f"{self.labels[level][:60]!r} (row {row})"


def _spoilt_numbers(column: _Column, role: str) -> Iterator[str]:
    """Messages for a column of text that was meant to hold numbers."""
    counts = column.counts()
    levels = np.flatnonzero(counts)
    counts, texts = counts[levels], [column.labels[level].strip() for level in levels]
    readings = (np.array([numerals.is_number(text, mark) for text in texts], bool) for mark in ".,")
    numeric = max(readings, key=lambda readable: counts[readable].sum())
    odd, n_numbers = ~numeric, int(numeric.sum())
    name = column.name
    as_labels = f"write factor({name if name.replace('.', '_').isidentifier() else f'`{name}`'})"
    if not odd.any():
        marked = [j for j, text in enumerate(texts) if numerals.marks_written([text])]
        if marked and len(numerals.possible_marks(texts)) == 2:
            yield (
                f"column {name!r}: the mark in {column.cell(levels[marked[0]])} could set off "
                "decimals or thousands; say which is the decimal mark with --decimal"
            )
        elif n_numbers > (FEW_CODES if role == "predictor" else 2):
            padded = next((j for j, text in enumerate(texts) if re.match(r"0\d", text)), 0)
            yield (
                f"column {name!r} holds numbers as text, such as {column.cell(levels[padded])}; "
                f"convert it (--numbers {name}), or {as_labels} if these are labels"
            )
        return
    if n_numbers > FEW_CODES:
        spoilt = n_numbers >= odd.sum()
    else:
        spoilt = counts[numeric].sum() > counts[odd].sum()
        if spoilt and role == "predictor":  # a label as common as the codes is one more category
            odd &= counts < max(3, counts[numeric].min() / 2)
    if spoilt:
        for level in levels[odd]:
            yield (
                f"column {name!r} holds numbers, but {column.cell(level)} is not one; correct it, "
                f"name it with --missing, or {as_labels} if these are labels"
            )
        return
    adorned = np.array([bool(_STARTS_WITH_NUMBER.match("\0" + text)) for text in texts])
    if adorned.sum() > max(FEW_BANDS, len(texts) / 2):
        yield (
            f"column {name!r} holds {len(texts)} different dates or numbers with units or signs, "
            f"such as {column.cell(levels[np.argmax(adorned & odd)])}; make them plain numbers, "
            f"or {as_labels} if these are labels"
        )
