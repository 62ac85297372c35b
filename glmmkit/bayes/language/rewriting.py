"""Looking through the expressions of statements, and replacing parts of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from glmmkit.bayes.statements import Bounds, Logical, Loop, Statement
from glmmkit.errors import InputError
from glmmkit.model.expression import Call, Expression, Name

MAX_DEPTH = 120


def parts(statement: Statement) -> Iterator[tuple[Expression, int]]:
    """Every expression in a statement, with the depth at which it lies."""
    roots: list[Expression | None] = [statement.target]
    roots += [limit for loop in statement.loops for limit in (loop.first, loop.last)]
    if isinstance(statement, Logical):
        roots.append(statement.value)
    else:
        roots += statement.arguments
        if statement.bounds:
            roots += [statement.bounds.lower, statement.bounds.upper]
    return walk(roots)


def walk(roots: Iterable[Expression | None]) -> Iterator[tuple[Expression, int]]:
    """These expressions and all that lie within them, each with its depth."""
    waiting = [(root, 1) for root in roots]
    while waiting:
        part, depth = waiting.pop()
        if part is not None:
            yield part, depth
        if isinstance(part, Name | Call):
            inner = part.indices if isinstance(part, Name) else part.arguments
            waiting += [(child, depth + 1) for child in inner]


def check_depth(statement: Statement) -> None:
    """Refuse what would exhaust the stack of the functions that walk expressions."""
    if any(depth > MAX_DEPTH for _, depth in parts(statement)):
        raise InputError(
            f"{statement.place}: the expression is more than {MAX_DEPTH} operations deep; "
            "give a part of it a node of its own"
        )


def with_variables(statement: Statement, change: Callable[[Name], Expression]) -> Statement:
    """The statement with `change` applied to each of its variables."""
    return rewritten(statement, lambda part: change(part) if isinstance(part, Name) else part)


def rewritten(statement: Statement, change: Callable[[Expression], Expression]) -> Statement:
    """The statement with `change` applied to each of its expressions, the innermost first."""

    def rebuilt(part: Expression) -> Expression:
        if isinstance(part, Name):
            part = Name(part.name, tuple(index and rebuilt(index) for index in part.indices))
        elif isinstance(part, Call):
            part = Call(part.function, tuple(map(rebuilt, part.arguments)))
        return change(part)

    target = rebuilt(statement.target)
    if not isinstance(target, Name):
        raise InputError(
            f"{statement.place}: the counter {statement.target.name} cannot be defined"
        )
    loops = tuple(Loop(at.counter, rebuilt(at.first), rebuilt(at.last)) for at in statement.loops)
    if isinstance(statement, Logical):
        return Logical(target, rebuilt(statement.value), loops, statement.place)
    if bounds := statement.bounds:
        lower, upper = (limit and rebuilt(limit) for limit in (bounds.lower, bounds.upper))
        bounds = Bounds(bounds.kind, lower, upper)
    arguments = tuple(map(rebuilt, statement.arguments))
    return replace(statement, target=target, arguments=arguments, loops=loops, bounds=bounds)
