"""Families of distributions, one to a file. `family.Family` says what each defines."""

from quincunx.distributions.base import Distribution
from quincunx.distributions.binomial import Binomial
from quincunx.distributions.gamma import Gamma
from quincunx.distributions.normal import Normal
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.poisson import Poisson
from quincunx.distributions.student_t import StudentT

__all__ = ["Binomial", "Distribution", "Gamma", "Normal", "Parameter", "Poisson", "StudentT"]
