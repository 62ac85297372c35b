"""The priors that a user may name, and which of them each parameter gets."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glmmkit.bayes.statements import Bounds, Logical, Statement, Stochastic
from glmmkit.errors import InputError, suggestion
from glmmkit.model.design import Design, Parameter
from glmmkit.model.expression import Call, Constant, Name

PriorChoices = Mapping[str, str] | Sequence[str] | str | None

_CALL = re.compile(r"\s*([\w-]+)\s*(?:\((.*)\))?\s*")
_COEFFICIENTS = ("fixed", "zi")


class _Law(NamedTuple):
    """`in_bugs` gives the arguments of `distribution`. Those named in `_SIGNED` may be negative."""

    arguments: str
    distribution: str
    in_bugs: Callable[..., tuple[float, ...]] = lambda *numbers: numbers
    positive: bool = False


_SIGNED = ("mean", "lower", "upper", "meanlog")
_LAWS = {
    "flat": _Law("", "dflat"),
    "normal": _Law("mean sd", "dnorm", lambda mean, sd: (mean, sd**-2)),
    "t": _Law("df mean scale", "dt", lambda df, mean, scale: (mean, scale**-2, df)),
    "cauchy": _Law("mean scale", "dt", lambda mean, scale: (mean, scale**-2, 1.0)),
    "laplace": _Law("mean scale", "ddexp", lambda mean, scale: (mean, 1 / scale)),
    "logistic": _Law("mean scale", "dlogis", lambda mean, scale: (mean, 1 / scale)),
    "uniform": _Law("lower upper", "dunif"),
    "half_normal": _Law("sd", "dnorm", lambda sd: (0.0, sd**-2), True),
    "half_t": _Law("df scale", "dt", lambda df, scale: (0.0, scale**-2, df), True),
    "half_cauchy": _Law("scale", "dt", lambda scale: (0.0, scale**-2, 1.0), True),
    "exponential": _Law("rate", "dexp", positive=True),
    "gamma": _Law("shape rate", "dgamma", positive=True),
    "lognormal": _Law("meanlog sdlog", "dlnorm", lambda mean, sd: (mean, sd**-2), True),
    "precision_gamma": _Law("shape rate", "dgamma", positive=True),  # on 1 / sd²
    "lkj": _Law("eta", ""),
}


class Prior(NamedTuple):
    law: str
    numbers: tuple[float, ...] = ()

    def __str__(self) -> str:
        listed = ", ".join(f"{number:.4g}" for number in self.numbers)
        return f"{self.law}({listed})" if listed else self.law

    def statements(self, node: Name, positive: bool = False) -> list[Statement]:
        law = _LAWS[self.law]
        arguments = tuple(map(Constant, law.in_bugs(*self.numbers)))
        if self.law == "precision_gamma":
            precision = Name(f"precision of {node.name}", node.indices)
            root = Call("/", (Constant(1.0), Call("sqrt", (precision,))))
            return [Stochastic(precision, law.distribution, arguments), Logical(node, root)]
        halved = (positive or law.positive) and law.distribution in (
            "dnorm",
            "dt",
            "ddexp",
            "dlogis",
        )
        bounds = Bounds("truncated", Constant(0.0), None) if halved else None
        return [Stochastic(node, law.distribution, arguments, bounds=bounds)]


def read_prior(text: str) -> Prior:
    match = _CALL.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise InputError(f"the prior {text!r} is not of the form normal(0, 10)")
    name = match[1].lower().replace("-", "_").replace("student_t", "t")
    if name not in _LAWS:
        raise InputError(f"unknown prior {match[1]!r}; {suggestion(name, _LAWS)}")
    wanted = _LAWS[name].arguments.split()
    try:
        numbers = tuple(float(part) for part in match[2].split(",")) if match[2] else ()
    except ValueError:
        numbers = (math.nan,)
    if len(numbers) != len(wanted) or not all(abs(number) < 1e150 for number in numbers):
        raise InputError(f"the prior {text!r} needs numbers, as in {name}({', '.join(wanted)})")
    for argument, number in zip(wanted, numbers, strict=True):
        if argument not in _SIGNED and number < 1e-150:
            raise InputError(f"in the prior {text!r}, {argument} must be positive")
    if name == "uniform" and numbers[0] >= numbers[1]:
        raise InputError(f"in the prior {text!r}, lower must be below upper")
    return Prior(name, numbers)


def chosen_priors(design: Design, choices: PriorChoices) -> list[Prior | None]:
    """For each parameter the user's prior, by its name or else by its kind."""
    if isinstance(choices, Mapping):
        pairs = list(choices.items())
    else:
        listed = [choices] if isinstance(choices, str) else choices or []
        pairs = [
            (str(one).rpartition("=")[0].strip(), str(one).rpartition("=")[2]) for one in listed
        ]
    known = dict.fromkeys([p.kind for p in design.parameters] + [p.name for p in design.parameters])
    given: dict[str, Prior] = {}
    for key, text in pairs:
        if not key:
            raise InputError(f"say what the prior {text!r} is for, as in fixed=normal(0, 10)")
        if key not in known:
            raise InputError(f"the model has no {key!r} to take a prior; {suggestion(key, known)}")
        if key in given:
            raise InputError(f"{key} is given two priors")
        given[key] = read_prior(text)
    kinds = {parameter.kind for parameter in design.parameters}
    found = [
        given.get(p.kind) if p.name in kinds else given.get(p.name, given.get(p.kind))
        for p in design.parameters
    ]
    for parameter, prior in zip(design.parameters, found, strict=True):
        if prior:
            _check_suits(parameter, prior)
    _check_proper(design, [bool(prior and prior.law == "flat") for prior in found])
    return found


def _check_suits(parameter: Parameter, prior: Prior) -> None:
    name, kind, cause = parameter.name, parameter.kind, ""
    if (kind == "cor") != (prior.law == "lkj"):
        cause = "lkj is for correlations, and is the only prior that they take"
    elif prior.law == "flat" and kind != "fixed":
        cause = "the posterior would be improper, or might be; use a wide uniform or normal"
    elif prior.law == "precision_gamma" and kind not in ("sd", "sigma"):
        cause = "it is for standard deviations"
    elif prior.law == "uniform" and kind not in _COEFFICIENTS and prior.numbers[0] < 0:
        cause = "it cannot be negative"
    if cause:
        raise InputError(f"{name} cannot have the prior {prior}: {cause}")


def _check_proper(design: Design, flat: list[bool]) -> None:
    """Refuse flat priors along a direction in which no row's likelihood falls.

    A discrete response at an end of its support is ever likelier as η moves that way, and under
    zero inflation a zero never becomes impossible.
    """
    chosen = np.flatnonzero(flat[: len(design.fixed.names)])
    if not len(chosen) or not design.family.discrete:
        return
    from scipy.optimize import linprog

    rotation, triangle = np.linalg.qr(design.fixed.triangle[:, chosen])
    rows = design.fixed.basis.T @ rotation
    at_top = (design.y == design.size) & (design.family.size_means == "trials")
    side = at_top - (design.y == 0) * 1.0
    ends = (side[:, None] * rows)[at_top if design.zi else side != 0]
    pinned = np.linalg.qr(rows[side == 0], mode="r")
    _, sizes, axes = np.linalg.svd(np.vstack([pinned, np.linalg.qr(ends, mode="r")]))
    direction = axes[-1] if (sizes > 1e-8).sum() < len(chosen) else np.zeros(len(chosen))
    if not direction.any() and len(ends):
        zeros = np.zeros(len(ends)), np.zeros(len(pinned))
        best = linprog(-ends.sum(axis=0), -ends, zeros[0], pinned, zeros[1], bounds=(-1, 1))
        direction = best.x if best.success and (best.fun or 0.0) < -1e-6 else direction
    if direction.any():
        share = np.abs(np.linalg.solve(triangle, direction)) * np.linalg.norm(triangle, axis=0)
        names = [design.fixed.names[j] for j in chosen[share > 1e-6 * share.max()]]
        raise InputError(
            f"under a flat prior the posterior of {', '.join(names)} is improper, because the data "
            "are separated; leave the default prior, or give a normal one"
        )
