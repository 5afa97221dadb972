"""Links, and what a formula stands for in each family."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from quincunx import distributions as families
from quincunx.distributions.parameters import Parameter
from quincunx.expressions import operations as op

LinkName = Literal["identity", "log", "logit", "probit", "cloglog"]


class Link(NamedTuple):
    """``link(value)`` is the linear predictor. Its inverse takes numbers or symbols.

    Attributes
    ----------
    low, high : the ends of the inverse's range.
    rarer : for a probability p, ``rarer(eta, is_high)`` gives 1 - p where ``is_high`` and otherwise
        p, with all its digits.
    """

    name: str
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    low: float = -np.inf
    high: float = np.inf
    rarer: Callable[[Any, Any], Any] | None = None

    def __call__(self, value: Any) -> Any:
        return self.function(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)


def _probit(p: Any) -> Any:
    from scipy.special import ndtri

    return ndtri(p)


def _symmetric(name: str, function: Callable[[Any], Any], inverse: Callable[[Any], Any]) -> Link:
    return Link(name, function, inverse, 0, 1, lambda eta, high: inverse(op.WHERE(high, -eta, eta)))


def _cloglog_inverse(eta: Any) -> Any:
    return -op.EXPM1(-op.EXP(eta))


_LINKS = (
    Link("identity", lambda value: value, lambda eta: eta),
    Link("log", np.log, op.EXP, 0),
    _symmetric("logit", lambda p: np.log(p / (1 - p)), op.EXPIT),
    _symmetric("probit", _probit, op.RULES["ndtr"]),
    Link(
        "cloglog",
        lambda p: np.log(-np.log1p(-p)),
        _cloglog_inverse,
        0,
        1,
        lambda eta, high: op.WHERE(high, op.EXP(-op.EXP(eta)), _cloglog_inverse(eta)),
    ),
)
LINKS = {link.name: link for link in _LINKS}


def link_named(name: str) -> Link:
    return LINKS[name]


def default_link(domain: Parameter) -> Link:
    return LINKS["identity" if domain.low < 0 else "logit" if domain.high == 1 else "log"]


# The parameter that a formula sets. A gamma's and an exponential's is set from the mean.
_QUANTITIES: dict[type, str] = {
    families.Normal: "mu",
    families.StudentT: "mu",
    families.ContaminatedNormal: "mu",
    families.TruncatedNormal: "mu",
    families.LogNormal: "mu",
    families.GeneralizedExtremeValue: "mu",
    families.Poisson: "rate",
    families.NegativeBinomial: "mu",
    families.ZeroInflatedPoisson: "rate",
    families.ZeroInflatedNegativeBinomial: "mu",
    families.Gamma: "scale",
    families.Exponential: "rate",
    families.Weibull: "scale",
    families.Binomial: "p",
    families.Geometric: "p",
    families.BetaBinomial: "mu",
    families.BetaProportion: "mu",
}
_IN_PLACE_OF: dict[type, str] = {
    families.Beta: "qx.BetaProportion, which is the same family in terms of its mean",
    families.Hypergeometric: "qx.Binomial",
    families.DiscreteUniform: "qx.Binomial or qx.Poisson",
    families.Uniform: "qx.Normal, or qx.BetaProportion for values between 0 and 1",
}


def quantity_of(family: type) -> str:
    """Of a family, or of its censored version."""
    return next(filter(None, map(_QUANTITIES.get, family.__mro__)), "") or _refuse(family)


def _refuse(family: type) -> NoReturn:
    instead = _IN_PLACE_OF.get(family, "a family such as qx.Normal, qx.Poisson or qx.Binomial")
    raise TypeError(
        f"{family.__name__} takes no formula, since none of its parameters is a mean; use "
        f"{instead}, or give a parameter as a function"
    )


def models_the_mean(family: type) -> bool:
    """Whether a formula gives the mean, in a family that has no such parameter."""
    return issubclass(family, families.Gamma | families.Exponential)


def from_mean(family: type, mean: Any, others: Any) -> Any:
    """The parameter of such a family, from its mean and its other parameters."""
    return mean / others["shape"] if issubclass(family, families.Gamma) else 1 / mean
