"""One entry for each family, which every test of the shared battery runs over."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from tests.laws import assert_counts_fit, assert_integers_fit

INF = np.inf


class Contaminated(stats.rv_continuous):
    def _argcheck(self, fraction, inflation):
        return inflation >= 1

    def _pdf(self, x, fraction, inflation):
        return (1 - fraction) * stats.norm.pdf(x) + fraction * stats.norm.pdf(x, 0, inflation)

    def _cdf(self, x, fraction, inflation):
        return (1 - fraction) * stats.norm.cdf(x) + fraction * stats.norm.cdf(x, 0, inflation)

    def _munp(self, order, fraction, inflation):
        return stats.norm.moment(order) * (1 - fraction + fraction * inflation**order)


class ZeroInflated(stats.rv_discrete):
    """Of a negative binomial with mean mu and size r, or of a Poisson."""

    def _argcheck(self, mu, r, zero):
        return (mu >= 0) & (r > 0) & (zero >= 0)

    def _plain(self, mu, r):
        return stats.poisson(mu) if np.isinf(r).all() else stats.nbinom(r, r / (r + mu))

    def _logpmf(self, x, mu, r, zero):
        plain = self._plain(mu, r).logpmf(x) + np.log1p(-zero)
        return np.where(x == 0, np.log(zero + np.exp(plain * (x == 0))), plain)

    def _pmf(self, *arguments):
        return np.exp(self._logpmf(*arguments))

    def _cdf(self, x, mu, r, zero):
        return zero + (1 - zero) * self._plain(mu, r).cdf(x)

    def _sf(self, x, mu, r, zero):
        return (1 - zero) * self._plain(mu, r).sf(x)

    def _ppf(self, q, mu, r, zero):
        return self._plain(mu, r).ppf(np.maximum((q - zero) / (1 - zero), 1e-300)) * (q > zero)

    def _munp(self, order, mu, r, zero):
        return (1 - zero) * self._plain(mu, r).moment(order)


_contaminated, _zero_inflated = Contaminated(), ZeroInflated()


@dataclass
class Case:
    """``twin`` builds SciPy's version. ``usual`` and ``nearby`` both make usual data possible.

    ``others`` lie on both sides of each switch in the sampler.
    """

    family: type
    twin: object
    usual: tuple
    nearby: tuple
    others: tuple = ()

    def named(self, values):
        return {p.name: value for p, value in zip(self.family.parameters, values, strict=True)}

    def build(self, values):
        return self.family(**self.named(values))

    def split(self, values):
        """The parameters that must be given, and the rest."""
        free = self.named(values)
        return {p.name: free.pop(p.name) for p in self.family.parameters if p.given}, free

    def log_density(self, x, values):
        twin = self.twin(*values)
        return twin.logpmf(x) if self.family.discrete else twin.logpdf(x)


CASES = [
    Case(qx.Normal, stats.norm, (150, 10), (148, 12)),
    Case(qx.LogNormal, lambda m, s: stats.lognorm(s, scale=np.exp(m)), (1, 0.5), (0.8, 0.7)),
    Case(
        qx.TruncatedNormal,
        lambda m, s, low, high: stats.truncnorm((low - m) / s, (high - m) / s, m, s),
        (1, 2, 0, 6),
        (-1, 3, 0, 6),
        [
            (0, 1, *ends)
            for ends in [(-0.7, 0.7), (0, INF), (9, INF), (-41, -40), (3, 3.4), (3, 3.5)]
        ],
    ),
    Case(qx.StudentT, stats.t, (9, 1, 2), (3, 0, 1.5), [(0.5, 0, 1), (2, 0, 1), (INF, 0, 1)]),
    Case(
        qx.ContaminatedNormal,
        lambda mu, sigma, *mixing: _contaminated(*mixing, mu, sigma),
        (1, 2, 0.2, 3),
        (0, 1.5, 0.1, 5),
        [(0, 1, 0, 3), (0, 1, 1, 3)],
    ),
    Case(qx.Uniform, lambda low, high: stats.uniform(low, high - low), (18, 35), (17, 40)),
    Case(qx.Exponential, lambda rate: stats.expon(scale=1 / rate), (0.5,), (2,)),
    Case(
        qx.Gamma,
        lambda shape, scale: stats.gamma(shape, scale=scale),
        (2.5, 3),
        (0.7, 9),
        [(0.05, 1), (0.999, 1), (1, 1), (1e5, 1)],
    ),
    Case(
        qx.Weibull,
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
        (1.7, 9),
        (0.8, 5),
        [(0.1, 1), (1, 1), (300, 2)],
    ),
    Case(
        qx.GeneralizedExtremeValue,
        lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
        (10, 3, 0.12),
        (9, 4, 0.05),
        [(0, 1, xi) for xi in (0, 1e-9, -0.3, -0.7, 2)],
    ),
    Case(qx.Beta, stats.beta, (6, 4), (0.8, 12), [(0.5, 0.5), (1, 1), (0.05, 5), (1e5, 2e5)]),
    Case(qx.BetaProportion, lambda m, phi: stats.beta(m * phi, phi - m * phi), (0.6, 10), (0.4, 2)),
    Case(
        qx.BetaBinomial,
        lambda n, mu, phi: stats.betabinom(n, mu * phi, phi - mu * phi),
        (30, 0.3, 8),
        (30, 0.5, 1),
        [(900, 0.4, 0.3), (9000, 0.01, 300)],
    ),
    Case(
        qx.Binomial,
        stats.binom,
        (30, 0.3),
        (30, 0.8),
        [(1, 0.2), (10**9, 0.3), (10**6, 1e-6), (59, 0.5), (60, 0.5), (301, 0.9)],
    ),
    Case(qx.Poisson, stats.poisson, (7,), (12,), [(0.01,), (29.9,), (30,), (1e5,), (2e5,)]),
    Case(qx.Geometric, stats.geom, (0.2,), (0.5,), [(1e-4,), (0.999,)]),
    Case(
        qx.NegativeBinomial,
        lambda mu, size: stats.nbinom(size, size / (size + mu)),
        (6, 2),
        (2, 0.8),
        [(100, 0.05), (5, 1e6), (3000, 10)],
    ),
    Case(
        qx.ZeroInflatedPoisson,
        lambda rate, zero: _zero_inflated(rate, INF, zero),
        (4, 0.3),
        (7, 0.1),
        [(2, 0), (0.05, 0.5), (9000, 0.9)],
    ),
    Case(
        qx.ZeroInflatedNegativeBinomial,
        _zero_inflated,
        (6, 3, 0.3),
        (3, 0.8, 0.1),
        [(2, 1, 0), (3000, 10, 0.5)],
    ),
    Case(
        qx.Hypergeometric,
        stats.hypergeom,
        (200, 80, 30),
        (260, 70, 30),
        [(17, 10, 12), (120, 60, 59), (120, 60, 60), (900, 700, 600), (10_000, 5000, 2000)],
    ),
    Case(qx.DiscreteUniform, lambda low, high: stats.randint(low, high + 1), (-2, 6), (-3, 9)),
]

every_family = pytest.mark.parametrize("case", CASES, ids=lambda case: case.family.__name__)


def assert_follows(draws, law):
    """Chi-square against a frozen SciPy distribution, with cells that reach into the tails."""
    if hasattr(law.dist, "pmf"):
        return assert_integers_fit(draws, law)
    tail = np.geomspace(1e-5, 5e-3, 8)
    edges = law.ppf(np.concatenate([tail, np.linspace(0.02, 0.98, 33), 1 - tail[::-1]]))
    counts = np.bincount(np.searchsorted(edges, draws), minlength=edges.size + 1)
    return assert_counts_fit(counts, np.diff([0, *law.cdf(edges), 1]))
