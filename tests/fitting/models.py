"""One table, and a fit to it of each kind that can be stated."""

import functools

import numpy as np
import pandas as pd
from scipy import special

import quincunx as qx


def _table(size=60):
    rng = np.random.default_rng(3)
    x, is_b = rng.uniform(0.5, 5, size), np.arange(size) % 3 == 1
    trials, exposure = rng.integers(3, 40, size), rng.uniform(0.5, 4, size)
    return pd.DataFrame(
        {
            "x": x,
            "group": ["a", "b", "c"] * (size // 3),
            "site": np.arange(size) // 5,
            "copies": rng.integers(1, 4, size),
            "trials": trials,
            "exposure": exposure,
            "y": rng.normal(1 + 2 * x + 3 * is_b, 1),
            "events": rng.poisson(exposure * np.exp(0.3 * x + is_b)),
            "count": rng.poisson(np.exp(0.3 * x + is_b)),
            "dead": rng.binomial(trials, special.expit(x - 2 - is_b)),
            "died": (rng.random(size) < special.expit(x - 2.5)).astype(int),
            "time": rng.weibull(2, size) * np.exp(0.2 * x),
            "alive": rng.random(size) < 0.3,
        }
    )


TABLE = _table()
AB = {"a": 1, "b": 1}


def power(x, a, b):
    return a * x**b


def branching_power(x, a, b):
    return a * x**b if a > 0 else 0 * x


def own_normal(y, m, s):
    return -np.log(s) - 0.5 * ((y - m) / s) ** 2


KINDS = {
    "family": lambda data: qx.fit(qx.Gamma, "time", data),
    "curve": lambda data: qx.fit(qx.Normal, "y", data, mu=power, start=AB),
    "untraced": lambda data: qx.fit(qx.Normal, "y", data, mu=branching_power, start=AB),
    "formula": lambda data: qx.fit(qx.Poisson, "count ~ x + group", data),
    "offset": lambda data: qx.fit(
        qx.Poisson, "events ~ x + group", data, offset="np.log(exposure)"
    ),
    "binomial": lambda data: qx.fit(qx.Binomial, "dead ~ x + group", data, n="trials"),
    "binary": lambda data: qx.fit(qx.Binomial, "died ~ x", data),
    "counts": lambda data: qx.fit(qx.Gamma, "time ~ x", data, counts="copies"),
    "censored": lambda data: qx.fit(qx.Weibull, "time ~ x", data, right_censored="alive"),
    "own": lambda data: qx.Likelihood.from_function(own_normal, data).fit({"m": 1, "s": 1}),
    "joint": lambda data: qx.joint(
        qx.Likelihood(qx.Normal, "y", data), qx.Likelihood(qx.Gamma, "time", data)
    ).fit(),
    "group": lambda data: qx.fit(qx.Gamma, "time ~ x", data, by="group")["b"],
}


@functools.cache
def fitted(kind):
    return KINDS[kind](TABLE)


def repeated(data=TABLE):
    return data.loc[data.index.repeat(data["copies"])].reset_index(drop=True)
