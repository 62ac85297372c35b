"""Statements and values, written as files that WinBUGS, OpenBUGS and JAGS read."""

import math
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.bayes.language.model import INVERSE_LINKS
from glmmkit.bayes.language.operators import BINDING, Dialect
from glmmkit.bayes.statements import Logical, Loop, Statement
from glmmkit.model.expression import Call, Constant, Expression, Name

_LINKS = {inverse: link for link, inverse in INVERSE_LINKS.items()}
_BINDING = BINDING["winbugs"]
_TIGHTEST = max(_BINDING.values()) + 1


def expression_text(expression: Expression | None, within: int = 0) -> str:
    """Text that means the same in both dialects, in brackets if it binds less than `within`."""
    binding = _TIGHTEST
    match expression:
        case None:
            text = ""
        case Constant(value):
            text = _number(float(value))
            binding = _BINDING["-u"] if text.startswith("-") else binding
        case Name(name, ()):
            text = name
        case Name(name, indices):
            text = f"{name}[{', '.join(map(expression_text, indices))}]"
        case Call(":", ends):
            text, binding = ":".join(expression_text(end, _TIGHTEST) for end in ends), 0
        case Call("^", arguments):  # WinBUGS has no operator for it
            text = expression_text(Call("pow", arguments))
        case Call(operator, (operand,)) if operator + "u" in _BINDING:
            binding = _BINDING[operator + "u"]
            text = operator + expression_text(operand, _TIGHTEST)
        case Call(operator, (left, right)) if operator in _BINDING:
            binding = _BINDING[operator]
            text = (
                f"{expression_text(left, binding)} {operator} {expression_text(right, binding + 1)}"
            )
        case Call(function, arguments):
            text = f"{function}({', '.join(map(expression_text, arguments))})"
    return f"({text})" if binding < within else text


def statement_text(statement: Statement) -> str:
    """One relation, without its loops."""
    target = expression_text(statement.target)
    if isinstance(statement, Logical):
        match statement.value:
            case Call(inverse, (predictor,)) if inverse in _LINKS:
                return f"{_LINKS[inverse]}({target}) <- {expression_text(predictor)}"
        return f"{target} <- {expression_text(statement.value)}"
    text = f"{target} ~ {expression_text(Call(statement.distribution, statement.arguments))}"
    if bounds := statement.bounds:
        letter = "T" if bounds.kind == "truncated" else "I"
        text += f" {letter}({expression_text(bounds.lower)}, {expression_text(bounds.upper)})"
    return text


def loop_text(loop: Loop) -> str:
    return f"{loop.counter} in {expression_text(Call(':', (loop.first, loop.last)))}"


def model_text(statements: Iterable[Statement]) -> str:
    """A `model` block, in which neighbouring statements share their loops."""
    lines = ["model {"]
    opened: tuple[Loop, ...] = ()

    def move_to(loops: tuple[Loop, ...]) -> None:
        nonlocal opened
        while opened != loops[: len(opened)]:
            lines.append("  " * len(opened) + "}")
            opened = opened[:-1]
        for depth in range(len(opened), len(loops)):
            lines.append("  " * (depth + 1) + f"for ({loop_text(loops[depth])}) {{")
        opened = loops

    for statement in statements:
        move_to(statement.loops)
        lines.append("  " * (len(opened) + 1) + statement_text(statement))
    move_to(())
    return "\n".join([*lines, "}\n"])


def values_text(values: Mapping[str, Floats], dialect: Dialect = "winbugs") -> str:
    """WinBUGS' `list(...)`, filled by rows, or the R dump that JAGS reads, filled by columns."""
    entries = []
    for name, given in values.items():
        cells = np.asarray(given, dtype=np.float64)
        text = ", ".join(map(_number, cells.ravel("F" if dialect == "jags" else "C").tolist()))
        if cells.ndim > 0:
            text = f"c({text})"
        if cells.ndim > 1:
            key = "" if dialect == "jags" else ".Data = "
            text = f"structure({key}{text}, .Dim = c({', '.join(map(str, cells.shape))}))"
        entry = f'"{name}" <- {text}' if dialect == "jags" else f"{name} = {text}"
        entries.append(textwrap.fill(entry, 100, subsequent_indent="  ", break_on_hyphens=False))
    return (
        "\n".join(entries) + "\n" if dialect == "jags" else "list(\n" + ",\n".join(entries) + ")\n"
    )


def _number(value: float) -> str:
    """Every digit that is needed. WinBUGS wants a point before an exponent, and a capital E."""
    if not math.isfinite(value):
        return {"nan": "NA", "inf": "Inf", "-inf": "-Inf"}[repr(value)]
    mantissa, _, exponent = repr(value).partition("e")
    if exponent:
        return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{exponent}"
    return mantissa.removesuffix(".0")
