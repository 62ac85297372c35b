"""All that a model says before it meets the data, worked out once for each wording."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from glmmkit.errors import InputError
from glmmkit.model.expression import Call, Constant, Expression, Name
from glmmkit.model.formula.grammar import column_names, parse
from glmmkit.model.formula.terms import (
    Formula,
    Predictor,
    RandomFactor,
    Variable,
    is_call,
    read_formula,
    variable,
)
from glmmkit.model.residual import Wording, read_residual
from glmmkit.model.survival import Surv, read_surv

_LABELLING = ("factor", "as.factor", "as.character", "as.numeric", "relevel")


@dataclass(frozen=True, eq=False)
class Specification:
    response: Variable
    fixed: Predictor
    random: tuple[RandomFactor, ...]
    zi: Predictor | None
    weights: Variable | None
    frequencies: Variable | None
    offsets: tuple[Variable, ...]  # the formula's, then the option's
    roles: dict[str, str]  # each column that is read, and as what: see `check_labels`
    removed: tuple[str, ...]  # columns that are named only to be left out
    idle_powers: tuple[str, ...]
    known_variance: Variable | None
    residual: Wording | None
    surv: Surv | None
    strata: tuple[Variable, ...]


def _takes_labels(call: Call) -> bool:
    """Whether a call shows that its column is meant as labels, however like numbers they look."""
    if call.function not in ("==", "!=", "%in%"):
        return call.function in _LABELLING
    last = call.arguments[-1]
    compared = last.arguments if is_call(last, "c") else call.arguments
    return any(isinstance(item, Constant) and isinstance(item.value, str) for item in compared)


def _roles(tree: Expression, role: str) -> Iterable[tuple[str, str]]:
    if isinstance(tree, Name):
        yield tree.name, role
    elif isinstance(tree, Call):
        inner = "factor" if _takes_labels(tree) and role != "group" else role
        for child in [*tree.arguments, *(value for _, value in tree.keywords)]:
            yield from _roles(child, inner)


def column_roles(
    predictors: Iterable[Variable], random: tuple[RandomFactor, ...]
) -> dict[str, str]:
    """The columns that these read. One that is used in two ways takes the stricter role."""
    groups = [(part, "group") for factor in random for part in factor.parts]
    effects = [v for factor in random for term in factor.terms for v in term.effects.variables]
    roles: dict[str, str] = {}
    for used, role in [(v, "predictor") for v in (*predictors, *effects)] + groups:
        for name, found in _roles(used.tree, role):
            if name not in roles or found == "predictor":
                roles[name] = found
    return roles


def _zero_inflation(text: str, columns: tuple[str, ...], response: Variable) -> Predictor:
    taken = column_names(response.tree)
    try:
        formula: Formula = read_formula(text, tuple(name for name in columns if name not in taken))
    except InputError as error:
        raise InputError(f"in zi: {error}") from None
    if formula.response:
        raise InputError(f"zi has the response {formula.response.label}; write it as '~ terms'")
    if formula.strata:
        raise InputError("zi takes fixed effects and offsets only; remove strata() from it")
    if formula.random:
        text = formula.random[0].terms[0].text
        raise InputError(f"zi takes fixed effects and offsets only; remove {text} from it")
    if not formula.fixed.intercept and not formula.fixed.terms and not formula.fixed.offsets:
        raise InputError("zi has no terms; write '1' for one probability, or leave zi out")
    return formula.fixed


@lru_cache(maxsize=256)
def specify(
    text: str,
    zi_text: str | None,
    columns: tuple[str, ...],
    options: tuple[Name | str | None, ...],
    residual_text: str | None,
) -> Specification:
    """`options` are the weights, frequencies, offset and known variance, each a column or an
    expression. `columns` are the table's, and are needed only if a formula has a '.'."""
    weights, frequencies, offset, known_variance = given = [
        None if option is None else variable(parse(option) if isinstance(option, str) else option)
        for option in options
    ]
    extras = [option for option in given if option]
    taken = {name for option in extras for name in column_names(option.tree)}
    columns = tuple(name for name in columns if name not in taken)
    formula = read_formula(text, columns)
    response, fixed = formula.response, formula.fixed
    if response is None:
        raise InputError("the formula has no response; write it as response ~ terms")
    surv = read_surv(response.tree) if is_call(response.tree, "Surv", "survival::Surv") else None
    if surv:  # the baseline hazard is the intercept, whatever the formula says
        fixed = replace(fixed, intercept=True)
    elif formula.strata:
        raise InputError("strata() is for a Cox model, whose response is Surv(time, status)")
    residual = None if residual_text is None else read_residual(residual_text)
    zi = None if zi_text is None else _zero_inflation(zi_text, columns, response)
    parts = [fixed, zi] if zi else [fixed]
    used = [v for part in parts for v in (*part.variables, *part.offsets)]
    roles = dict(_roles(response.tree, "response"))
    for name, role in column_roles(used + extras, formula.random).items():
        roles.setdefault(name, role)
    for grouping in (*formula.strata, *(residual.variables if residual else ())):
        roles = dict(_roles(grouping.tree, "group")) | roles
    parts += [term.effects for factor in formula.random for term in factor.terms]
    removed = tuple(name for part in parts for v in part.removed for name in column_names(v.tree))
    idle = tuple(dict.fromkeys(power for part in parts for power in part.idle_powers))
    offsets = (*fixed.offsets, offset) if offset else fixed.offsets
    return Specification(
        *(response, fixed, formula.random, zi, weights, frequencies, offsets, roles, removed, idle),
        *(known_variance, residual, surv, formula.strata),
    )
