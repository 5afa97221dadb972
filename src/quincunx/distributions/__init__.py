"""Families of distributions, one to a file. `definition.Definition` says what each defines."""

from quincunx.distributions.base import Distribution
from quincunx.distributions.families.beta import Beta, BetaProportion
from quincunx.distributions.families.beta_binomial import BetaBinomial
from quincunx.distributions.families.binomial import Binomial
from quincunx.distributions.families.contaminated_normal import ContaminatedNormal
from quincunx.distributions.families.exponential import Exponential
from quincunx.distributions.families.extreme_value import GeneralizedExtremeValue
from quincunx.distributions.families.gamma import Gamma
from quincunx.distributions.families.geometric import Geometric
from quincunx.distributions.families.hypergeometric import Hypergeometric
from quincunx.distributions.families.log_normal import LogNormal
from quincunx.distributions.families.negative_binomial import NegativeBinomial
from quincunx.distributions.families.normal import Normal
from quincunx.distributions.families.poisson import Poisson
from quincunx.distributions.families.poisson_binomial import PoissonBinomial
from quincunx.distributions.families.student_t import StudentT
from quincunx.distributions.families.truncated_normal import TruncatedNormal
from quincunx.distributions.families.uniform import DiscreteUniform, Uniform
from quincunx.distributions.families.weibull import Weibull
from quincunx.distributions.families.zero_inflated import (
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from quincunx.distributions.parameters import Parameter

__all__ = [
    "Beta",
    "BetaBinomial",
    "BetaProportion",
    "Binomial",
    "ContaminatedNormal",
    "DiscreteUniform",
    "Distribution",
    "Exponential",
    "Gamma",
    "GeneralizedExtremeValue",
    "Geometric",
    "Hypergeometric",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Parameter",
    "Poisson",
    "PoissonBinomial",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]
