from fractions import Fraction

import numpy as np
import pytest

from glmmkit.numerics.orthogonal import orthogonalise


def with_intercept(*columns):
    return np.array([np.ones(len(columns[0])), *columns])


def assert_factors(matrix, found):
    kept = np.delete(matrix, found.aliased, axis=0)
    n = matrix.shape[1]
    assert found.basis.flags.carray and found.triangle.flags.carray
    np.testing.assert_allclose(found.basis @ found.basis.T / n, np.eye(len(kept)), atol=1e-11)
    assert np.all(found.triangle.diagonal() > 0) and not np.tril(found.triangle, -1).any()
    error = np.abs(found.triangle.T @ found.basis - kept).max(axis=1)
    assert np.all(error <= 1e-12 * np.abs(kept).max(axis=1))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("width", "n"), [(2, 2), (3, 256), (5, 257), (20, 1000), (60, 2500)])
def test_the_triangle_is_that_of_lapack_in_any_units(width, n, intercept):
    rng = np.random.default_rng(width)
    units = 10.0 ** rng.uniform(-6, 9, width)
    matrix = rng.normal(1, 1, (width, n)) * units[:, None]
    if intercept:
        matrix[0] = units[0] = 1.0
    found = orthogonalise(matrix, intercept)
    assert found.aliased == ()
    assert_factors(matrix, found)
    theirs = np.linalg.qr(matrix.T, mode="r") / np.sqrt(n)
    theirs *= np.sign(theirs.diagonal())[:, None]
    np.testing.assert_allclose(found.triangle / units, theirs / units, atol=1e-12)


def test_a_covariate_far_from_zero_keeps_every_digit_of_its_spread():
    x = 1e9 + np.random.default_rng(0).normal(size=500)
    exact = [Fraction(value) for value in x]
    mean = sum(exact) / len(x)
    deviations = np.array([float(value - mean) for value in exact])
    found = orthogonalise(with_intercept(x), intercept=True)
    np.testing.assert_allclose(found.basis[1] * found.triangle[1, 1], deviations, atol=1e-14)


@pytest.mark.parametrize("intercept", [True, False])
def test_interactions_with_a_covariate_far_from_zero_are_kept_and_orthogonal(intercept):
    rng = np.random.default_rng(1)
    x, z, arm = 1e9 + rng.normal(size=5000), rng.normal(size=5000), rng.integers(2, size=5000)
    matrix = np.array([np.ones(5000) if intercept else 1 - arm, arm, x, z, arm * x, z * x])
    found = orthogonalise(matrix, intercept)
    assert found.aliased == ()
    assert_factors(matrix, found)


def test_a_copy_is_aliased_though_a_large_origin_rounded_it():
    z = np.random.default_rng(2).normal(size=300)
    assert orthogonalise(with_intercept(1e9 + z, z), intercept=True).aliased == (2,)


@pytest.mark.parametrize("seed", range(40))
def test_planted_combinations_are_found_and_no_others(seed):
    rng = np.random.default_rng(seed)
    width, intercept = rng.choice([4, 12, 70]), bool(seed % 2)
    matrix = rng.normal(size=(width, rng.integers(100, 3000)))
    matrix[0] = 1.0
    planted = tuple(np.flatnonzero(rng.random(width - 1) < 0.3) + 1)
    for j in planted:
        matrix[j] = (rng.normal(size=j) * (rng.random(j) < 0.4)) @ matrix[:j]
    matrix[1:] *= 10.0 ** rng.uniform(-6, 9, (width - 1, 1))
    found = orthogonalise(matrix, intercept)
    assert found.aliased == planted
    assert_factors(matrix, found)
    if planted:
        dropped = matrix[list(planted)]
        error = found.combinations @ np.delete(matrix, planted, axis=0) - dropped
        assert np.all(np.abs(error).max(axis=1) <= 1e-11 * np.abs(dropped).max(axis=1))


def test_a_full_set_of_dummies_is_aliased_on_a_million_rows():
    level = np.random.default_rng(3).integers(3, size=1_000_000)
    assert orthogonalise(with_intercept(*(level == k for k in range(3))), True).aliased == (3,)


def test_there_are_never_more_columns_than_rows():
    found = orthogonalise(np.random.default_rng(4).normal(size=(7, 4)), intercept=False)
    assert found.aliased == (4, 5, 6)


def test_columns_of_zeros_leave_an_empty_basis():
    found = orthogonalise(np.zeros((2, 5)), intercept=False)
    assert (found.aliased, found.basis.shape, found.triangle.shape) == ((0, 1), (0, 5), (0, 0))
