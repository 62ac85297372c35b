"""The tree of an expression in R's syntax, which formulas and BUGS models share.

It is data only: each language looks up the functions that it allows in a table of its own.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Constant:
    value: float | str | bool


@dataclass(frozen=True, slots=True)
class Name:
    """A variable: `x`, or with indices `x[i, ]`, where None is an empty slot."""

    name: str
    indices: tuple[Expression | None, ...] = ()


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator: `a + b` is Call("+", (a, b)), and `-a` is Call("-", (a,))."""

    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()


Expression = Constant | Name | Call
