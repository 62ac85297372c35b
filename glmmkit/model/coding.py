"""From a predictor's terms to the columns of a matrix, with R's treatment contrasts."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.model.factors import Factor
from glmmkit.model.formula.terms import Predictor
from glmmkit.model.formula.values import Column
from glmmkit.model.limits import MAX_COLUMNS, check_size

INTERCEPT = "(Intercept)"

# What coding needs to know of a variable: a factor's labels, or a numeric one's count of columns.
Shape = tuple[str, ...] | int


class CodedTerm(NamedTuple):
    name: str
    # For each variable: its position, its number of columns, and the levels that it skips (0 or 1).
    parts: tuple[tuple[int, int, int], ...]
    start: int
    stop: int


class Coding(NamedTuple):
    """A predictor with the shapes of its variables: all that fixes its columns."""

    predictor: Predictor
    shapes: tuple[Shape, ...]
    terms: tuple[CodedTerm, ...]
    names: tuple[str, ...]


def _skipped_levels(predictor: Predictor, shapes: tuple[Shape, ...]) -> list[list[int]]:
    """R's marginality rule. A factor skips its reference level if the rest of its term lies within
    an earlier term. With no intercept, the first factor of all keeps every level."""
    holders: list[set[int]] = [set() for _ in shapes]  # the earlier terms that hold each variable
    skipped = []
    replaces_intercept = not predictor.intercept
    for number, term in enumerate(predictor.terms):
        skips = []
        for position in term:
            skip = isinstance(shapes[position], tuple)
            if skip and replaces_intercept:
                skip = replaces_intercept = False
            elif skip and len(term) > 1:
                skip = bool(set.intersection(*(holders[p] for p in term if p != position)))
            skips.append(int(skip))
        skipped.append(skips)
        for position in term:
            holders[position].add(number)
    return skipped


def _column_labels(label: str, shape: Shape, skip: int) -> list[str]:
    if isinstance(shape, tuple):
        return [f"{label}[{level}]" for level in shape[skip:]]
    return [label] if shape == 1 else [f"{label}[{k + 1}]" for k in range(shape)]


@lru_cache(maxsize=256)
def code(predictor: Predictor, shapes: tuple[Shape, ...]) -> Coding:
    names = [INTERCEPT] if predictor.intercept else []
    counts = [len(shape) if isinstance(shape, tuple) else shape for shape in shapes]
    terms = []
    for term, skips in zip(predictor.terms, _skipped_levels(predictor, shapes), strict=True):
        name = ":".join(predictor.variables[position].label for position in term)
        parts = tuple((p, counts[p] - skip, skip) for p, skip in zip(term, skips, strict=True))
        start, stop = len(names), len(names) + prod(width for _, width, _ in parts)
        if stop > MAX_COLUMNS:
            raise InputError(
                f"the term {name} takes the design past {MAX_COLUMNS:,} columns; "
                "a factor with so many levels belongs in a random term, as in (1 | group)"
            )
        labels = [_column_labels(predictor.variables[p].label, shapes[p], s) for p, _, s in parts]
        # The first variable of an interaction varies fastest.
        names += [":".join(reversed(cell)) for cell in product(*reversed(labels))]
        terms.append(CodedTerm(name, parts, start, stop))
    return Coding(predictor, shapes, tuple(terms), tuple(names))


def _write_term(term: CodedTerm, values: Sequence[Column], out: Floats) -> None:
    """Write a term's columns, a product at a time: each variable multiplies those so far."""
    filled = 0
    for position, width, skip in term.parts:
        value = values[position]
        for k in reversed(range(width)):  # the columns so far are overwritten last
            if isinstance(value, Factor):
                column = value.codes == k + skip
            else:
                column = value if value.ndim == 1 else value[k]
            if filled:
                with np.errstate(over="ignore", invalid="ignore"):
                    np.multiply(out[:filled], column, out=out[k * filled : (k + 1) * filled])
            else:
                out[k] = column
        filled = max(filled, 1) * width


def build_matrix(coding: Coding, values: Sequence[Column], n: int) -> Floats:
    """The columns, given the value of each variable. Factors have the levels of the coding."""
    check_size(len(coding.names), n)
    matrix = np.empty((len(coding.names), n))
    if coding.predictor.intercept:
        matrix[0] = 1.0
    for term in coding.terms:
        _write_term(term, values, matrix[term.start : term.stop])
    return matrix
