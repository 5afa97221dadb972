"""Likelihoods that have one peak, and so need one start: generalised linear models."""

import functools

import numpy as np

from quincunx import distributions as families
from quincunx.distributions.parameters import domains_of
from quincunx.expressions import operations as op
from quincunx.expressions.derivatives import Derivatives
from quincunx.expressions.graph import Formula, Graph
from quincunx.expressions.tracing import Trace
from quincunx.models.regression.links import LINKS, Link, default_link, quantity_of

# Under their usual links these likelihoods are concave in the coefficients, or in a transform of
# them and the other parameter. A count's dispersion has one peak unless rows are very few.
_ONE_PEAK = (
    *(families.Normal, families.LogNormal, families.Gamma, families.Exponential, families.Weibull),
    *(families.Poisson, families.Binomial, families.Geometric, families.NegativeBinomial),
    *(families.BetaBinomial, families.BetaProportion, families.TruncatedNormal),
)
_PROBES = np.array([-9, -2.7, -0.6, 0, 0.3, 1.1, 3.2])  # values of a linear predictor


def has_one_peak(family: type, name: str, link: Link) -> bool:
    """If the only parameter that varies by row is this one, as the inverse link of a linear sum."""
    if not issubclass(family, _ONE_PEAK) or name != quantity_of(family):
        return False
    domain = domains_of(family)[name]
    return link.rarer is not None if domain.high == 1 else link is default_link(domain)


@functools.lru_cache(maxsize=128)
def curve_has_one_peak(family: type, name: str, formula: Formula, size: int) -> bool:
    """The same for a traced curve, such as ``1 / (1 + exp(-a - b * x))``."""
    link = link_of(formula, size)
    return link is not None and has_one_peak(family, name, link)


@np.errstate(all="ignore")
def link_of(formula: Formula, size: int) -> Link | None:
    """The link whose inverse a formula is, of something linear in all of its parameters."""
    graph = Graph()
    result, derivative = graph.include(formula, range(size), 0, 0), Derivatives(graph)
    nodes = list(graph.nodes)
    for node in reversed(graph.ancestors([result])):
        if graph.depends[node] != (1 << size) - 1:
            continue
        if len(derivative.linear_parameters(node, range(size))) == size:
            break
    else:
        return None
    nodes[node], graph = (op.PARAMETER, size), Graph()
    outer = graph.formula(graph.include(Formula(tuple(nodes), result), range(size + 1), 0, 0))
    if any(
        not n[0].smooth or (n[0].is_leaf and n[0] is not op.NUMBER and n != nodes[node])
        for n in outer.nodes
    ):
        return None
    for sign in (1, -1):
        values = Trace(outer, (), False, 1)({size: sign * _PROBES})
        for link in LINKS.values():
            if np.allclose(values, link.inverse(_PROBES), 1e-9, 1e-15):
                return link
    return None
