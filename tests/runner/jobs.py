"""One job for each way of computing, as functions of the keywords that must not change it."""

import numba
import numpy as np

import quincunx as qx

X = np.random.default_rng(0).gamma(2, size=400)
Y = np.random.default_rng(1).gamma(2, size=400).round(1)


@numba.njit
def gap(x, y):
    return x.max() - y[0]


def bootstrap(data, statistic, **fixed):
    return lambda n, **how: (
        qx.bootstrap(data, statistic, n_resamples=n, rng=1, **fixed, **how).bootstrap_distribution
    )


def permutation(data, statistic, **fixed):
    return lambda n, **how: (
        qx.permutation_test(data, statistic, n_resamples=n, rng=1, **fixed, **how).null_distribution
    )


def simulation(*arguments, **fixed):
    return lambda n, **how: qx.simulate(*arguments, n_resamples=n, rng=1, **fixed, **how).values


JOBS = {
    "bootstrap of sums": bootstrap((X, Y), "pearson"),
    "bootstrap of many rows": bootstrap(np.arange(20_000.0), "mean"),
    "bootstrap of ties": bootstrap(np.arange(20_000) % 3, "std"),
    "bootstrap of a quantile": bootstrap(X, "median"),
    "bootstrap of blocks": bootstrap(X, "mean", scheme=qx.Stationary(5)),
    "bootstrap of weights": bootstrap(X, qx.trimmed_mean(0.1), scheme=qx.Bayesian()),
    "bootstrap of compiled": bootstrap((X, Y), gap),
    "bootstrap of plain": bootstrap(X, lambda x: x[1:].std(), cluster=np.arange(400) % 37),
    "bootstrap of traced": bootstrap(X, lambda x: np.log(x.std()) / np.median(x)),
    "permutation of traced": permutation((X, Y), lambda x, y: x.var() / y.var()),
    "bootstrap of vectorized": bootstrap(X, lambda x, axis: x @ Y, method="basic"),
    "permutation of a sum": permutation((X, Y), "t"),
    "permutation of sums": permutation((Y[:100], Y[100:]), "t"),
    "permutation of ranks": permutation((X, Y), "median"),
    "permutation of signs": permutation((X, Y), "mean", paired=True),
    "permutation of pairings": permutation((X, Y), "pearson"),
    "simulation": simulation((qx.Gamma(2, scale=1), qx.Poisson(3)), "t", size=(13, 50)),
    "experiment": simulation(lambda rng: rng.normal()),
    "compiled experiment": simulation(numba.njit(lambda rng: rng.random())),
    "grid": lambda n, **how: (
        qx.Likelihood(qx.StudentT, X, df=4, mu=lambda a: 2 * a)
        .grid(a=np.arange(n) / 999, sigma=[1, 2], **how)
        .loglik
    ),
    "refits": lambda n, **how: (
        qx.fit(qx.Gamma, X).bootstrap(n, rng=1, **how).bootstrap_distribution.T
    ),
    "regression": lambda n, **how: (
        qx.linear_model(Y, X).bootstrap(n_resamples=n, rng=1, **how).bootstrap_distribution.T
    ),
    "genes": lambda n, **how: qx.gene_flips(X / X.max(), n, effects=Y, rng=1, **how).totals,
}
