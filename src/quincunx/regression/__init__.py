"""Linear models with resampling inference, and the t test."""

from quincunx.regression.api import linear_model
from quincunx.regression.student import t_test

__all__ = ["linear_model", "t_test"]
