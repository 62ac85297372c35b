"""Doubts about a column of text, raised only when a formula uses it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from glmmkit.errors import InputError

Role = Literal["response", "predictor", "factor", "group"]

# Up to this many distinct numbers may be the codes of a category, such as stages 1, 2, 3a, 3b.
FEW_CODES = 10
_NUMBER = re.compile(r"\s*[-+−]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?\s*")
_STARTS_LIKE_NUMBER = re.compile(r"\0\s*[-+−.,]?\d")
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

    def cell(level: int) -> str:
        first = int(np.argmax(codes == level))
        return f"{labels[level]!r} (row {first + 1 if rows is None else rows[first]})"

    def counts() -> NDArray[np.intp]:
        return np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(labels))

    if role in ("response", "predictor") and _STARTS_LIKE_NUMBER.search("\0" + joined):
        for level in _strays(labels, counts(), role):
            yield (
                f"column {name!r} holds numbers, but {cell(level)} is not one; correct it, "
                f"name it with --missing, or write factor({name}) if these are labels"
            )
    folded = "".join(joined.casefold().split()).split("\0")
    if len(set(folded)) < len(labels):
        seen: dict[str, int] = {}
        for level in np.flatnonzero(counts()).tolist():
            twin = seen.setdefault(folded[level], level)
            if twin != level and not _GENOTYPE.fullmatch(folded[level]):
                yield (
                    f"column {name!r}: {cell(twin)} and {cell(level)} differ only in case or "
                    "spacing; spell them alike, or rename one if they are different"
                )


def _strays(labels: list[str], counts: NDArray[np.intp], role: str) -> list[int]:
    """The levels that are not numbers, if the column is otherwise numeric."""
    used = counts > 0
    numeric = np.array([_NUMBER.fullmatch(label) is not None for label in labels]) & used
    odd = used & ~numeric
    if not odd.any() or not numeric.any():
        return []
    if numeric.sum() <= FEW_CODES:
        if counts[numeric].sum() <= counts[odd].sum():
            return []
        if role == "predictor":  # a label as common as the codes is one more category
            odd &= counts < max(3, counts[numeric].min() / 2)
    elif numeric.sum() < odd.sum():
        return []
    return np.flatnonzero(odd).tolist()
