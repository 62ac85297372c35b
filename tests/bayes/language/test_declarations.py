import numpy as np
import pytest

from glmmkit.bayes.language.declarations import Declarations
from glmmkit.errors import InputError


def test_declarations_give_the_statements_of_bugs_text():
    m = Declarations()
    m["tau.y"] = m.dt(0, 1, 3).truncated(0)
    with m.plate("i", m.N - 1, first=2) as i:
        m.mu[i] = m.exp(np.float64(2) * m.x[i - 1]) - (1 - m.inprod(m.X[i, :], m.b[1 : m.K]))
        with m.plate("j", m.n[i]) as j:
            m.y[i, j] = m.dnorm(-m.mu[i], m["tau.y"] ** -2).censored(upper=m.limit)
    m.big = m.mu[2] > 0
    assert str(m).splitlines() == [
        "model {",
        "  tau.y ~ dt(0, 1, 3) T(0, )",
        "  for (i in 2:(N - 1)) {",
        "    mu[i] <- exp(2 * x[i - 1]) - (1 - inprod(X[i, ], b[1:K]))",
        "    for (j in 1:n[i]) {",
        "      y[i, j] ~ dnorm(-mu[i], pow(tau.y, -2)) I(, limit)",
        "    }",
        "  }",
        "  big <- mu[2] > 0",
        "}",
    ]
    assert next(iter(m)).place == "test_declarations.py, line 10"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.x * np.ones(3), "pass it by name, as data"),
        (lambda m: 1 if m.x > 0 else 2, "ifelse"),
        (lambda m: m.x[2:], "first:last"),
        (lambda m: m.x[1][2], "plain name"),
        (lambda m: setattr(m, "y", m.exp(1).truncated(0)), "only a distribution"),
        (lambda m: m["a b"], "cannot name a node"),
    ],
)
def test_mistakes_name_the_users_line(mistake, message):
    with pytest.raises(InputError, match=f"test_declarations.py, line .*{message}"):
        mistake(Declarations())
