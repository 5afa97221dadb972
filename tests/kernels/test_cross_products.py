"""The kernels of regressions, against NumPy and against the programs that they stand for."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import quincunx as qx
from quincunx.data.formulas.rank import inverse_root, products_of
from quincunx.kernels.expressions.interpreter import DERIVATIVES, tabulate
from quincunx.models.model import Resamples

RNG = np.random.default_rng()


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (3, 257), (7, 5000), (40, 300)], ids=str)
def test_products_and_their_inverse_root(shape):
    columns = RNG.normal(size=shape)
    products = products_of(columns)
    assert_allclose(products, columns @ columns.T, 1e-12, 1e-11)
    assert_allclose(inverse_root(products), np.linalg.inv(np.linalg.cholesky(products)), atol=1e-12)


@pytest.mark.parametrize("spread", [0.1, 3, 100])
@pytest.mark.parametrize(("rows", "width"), [(2, 1), (33, 2), (1100, 4), (700, 120)])
@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson], ids=lambda family: family.__name__)
def test_value_score_and_information_of_counted_rows(family, rows, width, spread):
    X, counts = RNG.normal(size=(width, rows)), RNG.poisson(1, (1, rows)) + np.eye(1, rows)
    y = RNG.integers(0, 2 if family is qx.Binomial else 30, rows)
    data = {f"x{j}": column for j, column in enumerate(X)} | {"y": y}
    objective = qx.Likelihood(family, "y ~ 0 + .", data)._model.objective_on(
        Resamples(None, counts)
    )
    point, out = RNG.normal(0, spread / width**0.5, width), np.empty((1, 1 + width + width**2))
    tabulate(0, 1, *objective.arguments(True), DERIVATIVES, point[None], out)

    eta = point @ X
    if family is qx.Binomial:
        sign = 2 * y - 1
        terms, residuals = special.log_expit(sign * eta), sign * special.expit(-sign * eta)
        variances = special.expit(eta) * special.expit(-eta)
    else:
        terms, variances = stats.poisson.logpmf(y, np.exp(eta)), np.exp(eta)
        residuals = y - variances
    information = np.tril(X * counts * variances @ X.T)
    assert_allclose(out[0, 0], counts[0] @ terms, 1e-12)
    assert_allclose(out[0, 1 : 1 + width], X @ (counts[0] * residuals), 1e-9)
    assert_allclose(np.tril(out[0, 1 + width :].reshape(width, width)), information, 1e-8)


@pytest.mark.parametrize("shape", [0.05, 1.0, 7.0])
@pytest.mark.parametrize("share_censored", [0, 0.4])
@pytest.mark.parametrize("is_counted", [False, True])
def test_the_loop_of_a_weibull_equals_its_program(is_counted, share_censored, shape):
    rng, found = np.random.default_rng(1), []
    data = {"x": rng.normal(size=700), "t": rng.weibull(2, 700)}
    data["alive"] = rng.random(700) < share_censored
    resamples = Resamples(None, rng.poisson(1.0, (1, 700))) if is_counted else None
    for has_loop in True, False:
        model = qx.Likelihood(qx.Weibull, "t ~ x", data, right_censored="alive", offset=0.1)._model
        assert model._loop is not None
        model._loop = model._loop if has_loop else None
        point, out = np.where(model.positive, shape, 0.3)[None], np.empty((1, 13))
        tabulate(0, 1, *model.objective_on(resamples).arguments(True), DERIVATIVES, point, out)
        found.append([*out[0, :4], *out[0, 4:].reshape(3, 3)[np.tril_indices(3)]])
    assert_allclose(*found, 1e-11)


def test_threads_change_no_digit():
    data = {f"x{j}": RNG.normal(size=60_000) for j in range(20)} | {"y": RNG.poisson(2, 60_000)}
    threads, fits = numba.get_num_threads(), []
    for count in 1, threads:
        numba.set_num_threads(count)
        fits.append(qx.fit(qx.Poisson, "y ~ .", data))
    assert fits[0]._setup.model.objective.calls_python  # its rows are shared among threads
    assert_array_equal(*(fit.covariance for fit in fits))
    assert_array_equal(*(fit.params for fit in fits))
