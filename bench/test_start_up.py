"""The first call in a new process: with an empty cache, and then with a full one."""

import os
import subprocess
import sys
import time

import pytest


def seconds_to_run(program, **variables):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | variables)
    return time.perf_counter() - began


def test_start_up(timed, figures, tmp_path):
    data = "import numpy as np; x = np.random.default_rng(0).normal(size=1000); "
    check = ".standard_error < 0.04"
    ours = data + "import quincunx as qx; assert qx.bootstrap(x, 'mean')" + check
    theirs = data + "from scipy import stats; assert stats.bootstrap((x,), np.mean)" + check
    scipy = min(seconds_to_run(theirs) for _ in range(4))
    cold = seconds_to_run(ours, NUMBA_CACHE_DIR=str(tmp_path))
    timed.pedantic(lambda: seconds_to_run(ours, NUMBA_CACHE_DIR=str(tmp_path)), rounds=4)
    for name, seconds, most in (
        ("first time ever", cold, 4),
        ("warm cache", timed.stats.stats.min, 1),
    ):
        figures[f"start-up, {name}"] = (
            f"{seconds:.2f} s, {seconds / scipy:.2f} of SciPy's (at most {most})"
        )


DATA = """
import numpy as np, quincunx as qx
x, z = np.random.default_rng(0).gamma(2, size=(2, 1000))
d = {"x": x, "y": x + z, "k": z // 1, "g": np.arange(1000) % 20}
"""
FIRST_CALLS = {
    "bootstrap of a mean": "qx.bootstrap(x, 'mean')",
    "bootstrap of a median": "qx.bootstrap(x, 'median')",
    "bootstrap of a traced statistic": "qx.bootstrap(x, lambda v: v.std() / np.log(v).mean())",
    "bootstrap of an AUC": "qx.bootstrap((z > 2, x + z), 'auc')",
    "bootstrap by groups": "qx.bootstrap(d, 'mean', columns='x', by='g').summary()",
    "permutation test": "qx.permutation_test((x, z), 't')",
    "permutation test with stop_after": "qx.permutation_test((x, z), 't', stop_after=50)",
    "power": "qx.power((qx.Normal(1, 2), qx.Normal(0, 2)), 't', size=40)",
    "PERMANOVA": "qx.permanova(abs(x[:100, None] - x[:100]), d['g'][:100])",
    "gene flips": "qx.gene_flips(x / 99)",
    "simulation": "qx.simulate(qx.Normal(0, 1), 'mean', size=100)",
    "Monte Carlo test": "qx.monte_carlo_test(x, qx.Gamma(2, scale=1), 'var')",
    "random draws": "qx.Gamma(2, scale=1).rvs(100)",
    "grid": "qx.Likelihood(qx.StudentT, x, df=4).grid(mu=x[:50], sigma=x[:50])",
    "fit of a family": "qx.fit(qx.Gamma, x).interval()",
    "refits": "qx.fit(qx.StudentT, x).bootstrap(n_resamples=99)",
    "curve fit": "qx.fit(qx.Normal, 'y', d, mu=lambda x, a, b: a + x**b, start=dict(a=1, b=2))",
    "regression": "qx.fit(qx.Poisson, 'k ~ y', d).interval()",
    "censored fit": "qx.fit(qx.Weibull, 'y ~ x', d, right_censored=z > 4)",
    "t test": "qx.t_test(x, z)",
    "linear model's bootstrap": "qx.linear_model('y ~ x', data=d).bootstrap()",
    "many responses": "qx.linear_model(z.reshape(50, 20), x[:50]).permutation_test('x')",
}


@pytest.mark.parametrize("name", FIRST_CALLS)
def test_first_call(timed, figures, tmp_path, name):
    def run():
        return seconds_to_run(DATA + FIRST_CALLS[name], NUMBA_CACHE_DIR=str(tmp_path))

    cold, warm = run(), timed.pedantic(run)
    figures[f"a new process and {name}"] = f"{cold:.1f} s the first time ever, then {warm:.1f} s"
