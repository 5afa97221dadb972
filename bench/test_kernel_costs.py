"""What each of the four kernels costs for one row and replicate, on one core.

Each is the time that further replicates add to a public call, so fixed costs are left out.
"""

import numba
import numpy as np
import pytest

import quincunx as qx
from bench.timing import best_time

N = 10_000
X, P = np.random.default_rng(0).standard_t(4, N), np.random.default_rng(1).random(N)
LIKELIHOOD = qx.Likelihood(qx.StudentT, X, df=4)
CALLS = {
    "bootstrap counts": lambda b: qx.bootstrap(X, "mean", n_resamples=b, rng=1),
    "permutation masks": lambda b: qx.permutation_test(
        (X[:4300], X[4300:]), "mean", n_resamples=b, rng=1
    ),
    "Student t grid": lambda b: LIKELIHOOD.grid(mu=np.linspace(-1, 1, b), sigma=1),
    "gene flips": lambda b: qx.gene_flips(P, b, effects=X, rng=1),
}


@numba.njit
def multiply_in_turn(word, count):
    for _ in range(count):
        word *= word
    return word


def cycles_per_second():
    """A 64-bit multiplication takes three cycles on Intel's and AMD's processors."""
    return 3e6 / best_time(lambda: multiply_in_turn(3, 10**6))


@pytest.fixture
def one_thread():
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    yield
    numba.set_num_threads(threads)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("name", CALLS)
def test_cost_of_a_row_and_replicate(benchmark, figures, name):
    call, few, more = CALLS[name], 640, 6400
    benchmark.pedantic(call, (few,), warmup_rounds=1)
    if not benchmark.disabled:
        seconds = (best_time(lambda: call(few + more)) - best_time(lambda: call(few))) / (more * N)
        figures[name] = f"{1e9 * seconds:.3f} ns, {seconds * cycles_per_second():.2f} cycles"
