"""Gene flips and sampling distributions beside their rivals."""

import random

import numba
import numpy as np
import pytest

import quincunx as qx
from bench.agreement import same_law
from bench.timing import shortened

RNG = np.random.default_rng(0)


@numba.njit(parallel=True)
def numba_totals(p, effects, people):
    totals = np.zeros(people)
    for person in numba.prange(people):
        total = 0.0
        for gene in range(p.size):
            total += effects[gene] * (np.random.random() < p[gene])  # noqa: NPY002
        totals[person] = total
    return totals


def test_gene_flips(race):
    p, effects = RNG.random(1000), RNG.normal(size=1000)
    genes = list(zip(p.tolist(), effects.tolist()))

    def python_loop(people):
        return [sum(e for chance, e in genes if random.random() < chance) for _ in range(people)]

    rivals = {
        "Numba loop": lambda: numba_totals(p, effects, 10_000),
        "NumPy": lambda: np.concatenate(
            [(RNG.random((100, 1000)) < p) @ effects for _ in range(100)]
        ),
        "Python loop": shortened(python_loop, 10_000, 5e-5),
    }
    race(lambda: qx.gene_flips(p, 10_000, effects=effects, rng=1), rivals, agree=same_law, floor=15)


@pytest.mark.parametrize("statistic", ["mean", "std"])
@pytest.mark.parametrize(
    ("model", "draw", "floor"),
    [
        pytest.param(qx.Normal(150, 10), lambda size: RNG.normal(150, 10, size), 8, id="normal"),
        pytest.param(qx.Gamma(2.5, scale=3), lambda size: RNG.gamma(2.5, 3, size), 4, id="gamma"),
    ],
)
def test_simulate(race, model, draw, floor, statistic):
    def numpy():
        samples = draw((10_000, 100))
        return samples.mean(1) if statistic == "mean" else samples.std(1, ddof=1)

    def ours():
        return qx.simulate(model, statistic, size=100, n_resamples=10_000, rng=1)

    race(ours, {"NumPy": numpy}, agree=same_law, floor=floor)
