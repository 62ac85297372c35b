import numpy as np
import pytest

from glmmkit.errors import InputError
from glmmkit.numerics import cholesky


def random_matrix(rng, size, pairs):
    rows, columns = rng.integers(size, size=(2, pairs))
    matrix = np.zeros((size, size))
    matrix[rows, columns] = rng.normal(size=pairs)
    matrix += matrix.T
    matrix[np.diag_indices(size)] = np.abs(matrix).sum(axis=1) + 1
    return matrix, cholesky.analyse(size, rows, columns)


def stored(pattern, matrix):
    rows, columns = np.nonzero(matrix)
    slots = cholesky.locate(pattern, rows, columns)
    values = np.zeros(pattern.entries)
    values[slots] = matrix[rows, columns]
    return values, slots


@pytest.mark.parametrize(
    ("size", "pairs", "has_tail"),
    [(1, 0, False), (40, 15, False), (300, 700, True), (60, 3000, True)],
)
def test_agrees_with_dense_algebra(size, pairs, has_tail):
    rng = np.random.default_rng(size)
    matrix, pattern = random_matrix(rng, size, pairs)
    assert (pattern.tail < size) == has_tail
    factor, slots = stored(pattern, matrix)
    assert cholesky.factorise(pattern, factor) == pytest.approx(np.linalg.slogdet(matrix)[1])

    right = rng.normal(size=size)
    x = right.copy()
    cholesky.solve_lower(pattern, factor, x)
    np.testing.assert_allclose(x, np.linalg.solve(np.linalg.cholesky(matrix), right), atol=1e-12)
    cholesky.solve_upper(pattern, factor, x)
    np.testing.assert_allclose(x, np.linalg.solve(matrix, right), atol=1e-12)

    inverse = np.full(pattern.entries, np.nan)
    cholesky.invert_selected(pattern, factor, inverse)
    np.testing.assert_allclose(inverse[slots], np.linalg.inv(matrix)[matrix != 0], atol=1e-12)


@pytest.mark.parametrize("column", [0, 299])
def test_an_indefinite_matrix_gives_nan(column):
    matrix, pattern = random_matrix(np.random.default_rng(1), 300, 700)
    matrix[column, column] = -1
    assert np.isnan(cholesky.factorise(pattern, stored(pattern, matrix)[0]))


def test_refuses_a_factor_past_the_limit():
    others = np.arange(1, 30_000)
    with pytest.raises(InputError, match="limit"):
        cholesky.analyse(30_000, others, np.zeros_like(others))
