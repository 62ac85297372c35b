"""A Cox model as statements: its partial likelihood is the density of the vector of events."""

import math

import numpy as np

from glmmkit.arrays import Bools, Floats
from glmmkit.bayes.distributions.distribution import Distribution, Term
from glmmkit.bayes.formula.covariance import COVARIANCE
from glmmkit.bayes.formula.priors import PriorChoices, chosen_priors
from glmmkit.bayes.formula.translate import _ROW, Translation, _at, _over
from glmmkit.bayes.graph import Graph, build_graph
from glmmkit.bayes.operations import Form
from glmmkit.bayes.statements import Logical, Stochastic
from glmmkit.errors import InputError
from glmmkit.model.design import Columns, Design, RiskSets
from glmmkit.model.expression import Call, Constant, Expression, Name
from glmmkit.numerics.jit import inline

# What a step of the sweep does. A positive number is that many tied events, which have just joined.
_JOIN, _DIE, _LEAVE, _RESTART = 0.0, -1.0, -2.0, -3.0


@inline
def _log_partial(
    beta: Floats, columns: Floats, rest: Floats, row: Floats, step: Floats, efron: float
) -> float:
    """One sweep from the last event time to the first. Risks are in units of exp(`unit`).

    η is columns · beta + rest. Taking beta itself lets the engine prove each conditional concave.
    """
    value, total, dead, gone, product, unit = 0.0, 0.0, 0.0, 0.0, 1.0, 0.0
    for s in range(len(step)):
        i = int(row[s])
        own = rest[i]
        for k in range(len(beta) if step[s] <= 0.0 else 0):
            own += columns[i, k] * beta[k]
        if step[s] == _RESTART:
            total, gone, unit = 0.0, 0.0, own
        elif step[s] == _LEAVE:
            risk = math.exp(own - unit)
            total, gone = total - risk, max(gone, risk)
        elif step[s] > 0.0:
            if total < 1e-14 * gone:  # only rounding is left
                return -math.inf
            for j in range(int(step[s])):
                product *= max(total - efron * dead * j / step[s], 0.0)
                if not 1e-200 < product < 1e200:
                    value, product = value - math.log(product), 1.0
            value, dead = value - step[s] * unit, 0.0
        else:
            if own > unit + 20.0:
                decay = math.exp(unit - own)
                total, dead, gone, unit = total * decay, dead * decay, gone * decay, own
            risk = math.exp(own - unit)
            total += risk
            if step[s] == _DIE:
                value, dead = value + own, dead + risk
    return value - math.log(product) if value < math.inf else -math.inf


PARTIAL_LIKELIHOOD = Distribution(
    "Cox's partial likelihood",
    "beta[] columns[,] rest[] row[] step[] efron",
    (Term(_log_partial, beta=Form.CONCAVE, rest=Form.CONCAVE),),
)


def sweep_of(sets: RiskSets) -> tuple[Floats, Floats]:
    """The row and the step of each move in `_log_partial`."""
    times = np.arange(len(sets.deaths))
    last, fresh = np.repeat(times, np.diff(sets.bounds)), times[~sets.carried]
    dies = np.arange(len(last)) < (sets.bounds[:-1] + sets.deaths)[last]
    first_rows = sets.rows[sets.bounds[:-1]]
    moves = [  # within a time, in this order
        np.broadcast_arrays(fresh, first_rows[fresh], _RESTART),
        np.broadcast_arrays(last, sets.rows, np.where(dies, _DIE, _JOIN)),
        np.broadcast_arrays(times, first_rows, sets.deaths),
        np.broadcast_arrays(
            np.repeat(times, np.diff(sets.late_bounds)), sets.rows[sets.late], _LEAVE
        ),
    ]
    time, row, step = np.hstack([np.array(move, dtype=float) for move in moves])
    order = np.argsort(-time, kind="stable")
    return row[order], step[order]


def check_proper(design: Design, prior: PriorChoices, unbounded: Bools | None) -> None:
    """Refuse a flat prior on a coefficient in which the likelihood rises for ever."""
    chosen = chosen_priors(design, prior)
    positions = [] if unbounded is None else np.flatnonzero(unbounded).tolist()
    if names := [design.fixed.names[j] for j in positions if str(chosen[j]) == "flat"]:
        raise InputError(
            f"under a flat prior the posterior of {', '.join(names)} is improper, because the "
            "likelihood is monotone (separated); leave the default prior, or give a normal one"
        )


class CoxTranslation(Translation):
    def graph(self) -> Graph:
        laws, functions = {"partial": PARTIAL_LIKELIHOOD}, {"covariance": COVARIANCE}
        return build_graph(self.statements, self.data, distributions=laws, functions=functions)

    def _coefficients(
        self, kind: str, columns: Columns, first: int, centre: float, scale: float
    ) -> list[Expression]:
        """Keep the two sides of the product for the likelihood, and out of the rows' sums."""
        match super()._coefficients(kind, columns, first, centre, scale):
            case [Call(arguments=(Name(name=matrix), beta))]:
                self._fixed = beta, Name(matrix)
            case _:
                self._fixed = (
                    self._given(np.zeros(1)),
                    self._given(np.zeros((len(self.design.y), 1))),
                )
        return []

    def _response(self, eta: Expression, zero: Expression) -> None:
        sets, name = self.design.survival, "offset and frailty"
        assert sets
        self.statements.append(Logical(_at(name, _ROW), eta, _over(_ROW, len(self.design.y))))
        row, step = (self._given(values) for values in sweep_of(sets))
        arguments = *self._fixed, Name(name), row, step, Constant(float(sets.efron))
        self.statements.append(Stochastic(self._given(0.0), "partial", arguments))
