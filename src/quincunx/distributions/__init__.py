"""Families of distributions, one to a file. `family.Family` says what each defines."""

from quincunx.distributions.base import Distribution
from quincunx.distributions.beta import Beta, BetaProportion
from quincunx.distributions.beta_binomial import BetaBinomial
from quincunx.distributions.binomial import Binomial
from quincunx.distributions.contaminated_normal import ContaminatedNormal
from quincunx.distributions.exponential import Exponential
from quincunx.distributions.gamma import Gamma
from quincunx.distributions.geometric import Geometric
from quincunx.distributions.hypergeometric import Hypergeometric
from quincunx.distributions.log_normal import LogNormal
from quincunx.distributions.negative_binomial import NegativeBinomial
from quincunx.distributions.normal import Normal
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.poisson import Poisson
from quincunx.distributions.poisson_binomial import PoissonBinomial
from quincunx.distributions.student_t import StudentT
from quincunx.distributions.truncated_normal import TruncatedNormal
from quincunx.distributions.uniform import DiscreteUniform, Uniform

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
]
