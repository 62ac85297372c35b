"""A user's own distribution, from its log-density alone."""

import inspect
import math
from collections.abc import Callable, Mapping

import numba
from numba.core.errors import NumbaError

from glmmkit.bayes.distributions.distribution import VALUE, Distribution, Term
from glmmkit.bayes.operations import Form
from glmmkit.errors import InputError, suggestion


def user_distribution(
    log_density: Callable[..., float],
    *,
    name: str | None = None,
    ranks: Mapping[str, int] | None = None,
    lower: float | str = -math.inf,
    upper: float | str = math.inf,
    discrete: bool = False,
    log_concave: tuple[str, ...] = (),
) -> Distribution:
    """The distribution of `log_density(value, *parameters)`, in the Python that numba compiles.

    Arguments are scalars unless `ranks` makes them vectors (1) or matrices (2). The limits of the
    support are numbers or names of parameters. ARS may be used through the arguments named in
    `log_concave`, on the user's word.
    """
    log_density = getattr(log_density, "py_func", log_density)
    name = name or log_density.__name__
    names, ranks = list(inspect.signature(log_density).parameters), ranks or {}
    limits = [limit for limit in (lower, upper) if isinstance(limit, str)]
    for wanted in (*ranks, *log_concave, *limits):
        if wanted not in names:
            raise InputError(f"{name} has no argument {wanted!r}; {suggestion(wanted, names)}")
    if not names or not set(ranks.values()) <= {0, 1, 2}:
        raise InputError(f"{name} must take the value first, and only scalars, vectors or matrices")
    if any(ranks.get(limit) or limit == names[0] for limit in limits):
        raise InputError(f"a limit of the support of {name} must be a number or a scalar parameter")
    compiled = numba.njit(log_density, error_model="numpy", boundscheck=True, _nrt=True)
    kinds = [numba.float64, numba.float64[::1], numba.float64[:, ::1]]
    try:
        compiled.compile(numba.float64(*(kinds[ranks.get(argument, 0)] for argument in names)))
    except NumbaError as error:
        reason = " ".join(str(error).strip().splitlines()[1:2] or [str(error)])
        raise InputError(f"numba cannot compile the log-density of {name}: {reason}") from error
    # The engine keeps a few names for itself, so the user's are set apart from them.
    own = {argument: f"{argument}_" for argument in names} | {names[0]: VALUE}
    term = Term(compiled)
    term.names = tuple(own.values())
    term.forms = {own[one]: Form.CONCAVE if one in log_concave else Form(0) for one in names}
    return Distribution(
        name,
        " ".join(own[one] + ("", "[]", "[,]")[ranks.get(one, 0)] for one in names[1:]),
        (term,),
        lower=own[lower] if isinstance(lower, str) else float(lower),
        upper=own[upper] if isinstance(upper, str) else float(upper),
        unguarded=(lower, upper) != (-math.inf, math.inf),
        discrete=discrete,
        rank=ranks.get(names[0], 0),
    )
