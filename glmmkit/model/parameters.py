"""The names of a model's parameters, in the order of its table."""

from functools import lru_cache

from glmmkit.model.design import Parameter
from glmmkit.model.groups import lower_triangle

# A grouping's name, the names of its effects, and the sizes of its blocks.
GroupNames = tuple[str, tuple[str, ...], tuple[int, ...]]


@lru_cache(maxsize=256)
def name_parameters(
    fixed: tuple[str, ...],
    zi: tuple[str, ...],
    groupings: tuple[GroupNames, ...],
    dispersion: str | tuple[Parameter, ...],
) -> tuple[Parameter, ...]:
    parameters = [Parameter(term, "fixed", term) for term in fixed]
    parameters += [Parameter(f"zi~{term}", "zi", term) for term in zi]
    for group, effects, blocks in groupings:
        parameters += [Parameter(f"sd({term}|{group})", "sd", term, group) for term in effects]
        pairs = [f"{effects[j]},{effects[i]}" for i, j in lower_triangle(blocks) if j < i]
        parameters += [Parameter(f"cor({pair}|{group})", "cor", pair, group) for pair in pairs]
    parameters += [Parameter(dispersion, dispersion)] if isinstance(dispersion, str) else dispersion
    # A column called sigma keeps its name, and the residual's becomes (sigma).
    taken: set[str] = set()
    for position, parameter in enumerate(parameters):
        name = parameter.name
        while name in taken:
            name = f"({name})"
        taken.add(name)
        parameters[position] = parameter._replace(name=name)
    return tuple(parameters)
