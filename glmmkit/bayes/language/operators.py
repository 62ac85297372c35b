"""How tightly each operator binds, which is where the two dialects' grammars differ."""

from collections.abc import Sequence
from typing import Literal

from glmmkit.model.expression import Call, Constant, Expression

Dialect = Literal["winbugs", "jags"]

# Prefix operators are marked by a trailing "u". R, and so JAGS, puts ":" above "*".
_WINBUGS = {
    ":": 0,
    "||": 1,
    "&&": 2,
    "!u": 3,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    **dict.fromkeys(["%*%", "%%", "%/%"], 7),
    **dict.fromkeys(["-u", "+u"], 9),
    "^": 10,
}
BINDING: dict[Dialect, dict[str, int]] = {"winbugs": _WINBUGS, "jags": {**_WINBUGS, ":": 8}}
_LONG_SUM = 16


def resolve(chain: Sequence[str | Expression], dialect: Dialect) -> Expression:
    """The tree of a run of operands and operators, by Dijkstra's shunting yard."""
    binding = BINDING[dialect]
    operands: list[Expression] = []
    pending: list[str] = []

    def reduce_above(level: int) -> None:
        while pending and binding[pending[-1]] > level:
            if pending[-1] in ("+", "-"):
                signs = []
                while pending and pending[-1] in ("+", "-"):
                    signs.append(pending.pop())
                terms = operands[-len(signs) - 1 :]
                operands[-len(terms) :] = [_sum(terms, signs[::-1])]
            elif (operator := pending.pop()).endswith("u"):
                operands.append(_prefixed(operator[0], operands.pop()))
            else:
                operands[-2:] = [Call(operator, tuple(operands[-2:]))]

    for item in chain:
        if not isinstance(item, str):
            operands.append(item)
            continue
        if not item.endswith("u"):
            # Powers group from the right, and the terms of a sum are gathered before adding.
            reduce_above(binding[item] - (item not in ("^", "+", "-")))
        pending.append(item)
    reduce_above(-1)
    return operands[0]


def _prefixed(operator: str, operand: Expression) -> Expression:
    if operator == "-" and isinstance(operand, Constant):
        return Constant(-float(operand.value))
    return operand if operator == "+" else Call(operator, (operand,))


def _sum(terms: list[Expression], signs: list[str]) -> Expression:
    """A long sum is added in halves, so that a predictor of a thousand terms is not as deep."""
    if len(terms) > _LONG_SUM:
        half = len(terms) // 2
        later = ["+" if sign == signs[half - 1] else "-" for sign in signs[half:]]
        halves = _sum(terms[:half], signs[: half - 1]), _sum(terms[half:], later)
        return Call(signs[half - 1], halves)
    total = terms[0]
    for sign, term in zip(signs, terms[1:], strict=True):
        total = _added(total, sign, term)
    return total


def _added(left: Expression, sign: str, right: Expression) -> Expression:
    """A range plus a number is a range: (1:n) - 1 is 0:(n - 1)."""
    match left, right:
        case Call(":"), Call(":"):
            pass
        case Call(":", ends), _:
            return Call(":", tuple(Call(sign, (end, right)) for end in ends))
        case _, Call(":", ends) if sign == "+":
            return Call(":", tuple(Call(sign, (left, end)) for end in ends))
    return Call(sign, (left, right))
