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
from glmmkit.model.design import Design, RiskSets
from glmmkit.model.expression import Constant, Expression, Name
from glmmkit.numerics.jit import inline

# What a step of the sweep does. A positive number is that many tied events, which have just joined.
_JOIN, _DIE, _LEAVE, _RESTART = 0.0, -1.0, -2.0, -3.0


@inline
def _log_partial(eta: Floats, row: Floats, step: Floats, efron: float) -> float:
    """One sweep from the last event time to the first. Risks are in units of exp(`unit`)."""
    value, total, dead, product, unit = 0.0, 0.0, 0.0, 1.0, 0.0
    for s in range(len(step)):
        own = eta[int(row[s])]
        if step[s] == _RESTART:
            total, unit = 0.0, own
        elif step[s] == _LEAVE:
            total -= math.exp(own - unit)
        elif step[s] > 0.0:
            for j in range(int(step[s])):
                product *= max(total - efron * dead * j / step[s], 0.0)
                if not 1e-200 < product < 1e200:
                    value, product = value - math.log(product), 1.0
            value, dead = value - step[s] * unit, 0.0
        else:
            if own > unit + 20.0:
                decay = math.exp(unit - own)
                total, dead, unit = total * decay, dead * decay, own
            risk = math.exp(own - unit)
            total += risk
            if step[s] == _DIE:
                value, dead = value + own, dead + risk
    return value - math.log(product) if value < math.inf else -math.inf


PARTIAL_LIKELIHOOD = Distribution(
    "Cox's partial likelihood", "eta[] row[] step[] efron", (Term(_log_partial, eta=Form.CONCAVE),)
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

    def _response(self, eta: Expression, zero: Expression) -> None:
        sets, name = self.design.survival, "log relative hazard"
        assert sets
        self.statements.append(Logical(_at(name, _ROW), eta, _over(_ROW, len(self.design.y))))
        row, step = (self._given(values) for values in sweep_of(sets))
        arguments = Name(name), row, step, Constant(float(sets.efron))
        self.statements.append(Stochastic(self._given(0.0), "partial", arguments))
