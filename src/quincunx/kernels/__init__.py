"""Random streams, samplers and log densities for your own ``@numba.njit`` loops.

Make a ``key(seed)`` in Python, and take ``stream(key, i)`` for iteration i of the compiled loop, so
that the draws are the same at any thread count. Pass that stream to the samplers here, or call
NumPy's Generator methods on it. ``log_density(family)`` compiles any family's log density.

The modules of this package are private: arrays and scalars in, no pandas, no messages.
"""

import lazy_loader

_PUBLIC = [
    "key",
    "stream",
    "log_density",
    "uniform",
    "normal",
    "student_t",
    "exponential",
    "gamma",
    "beta",
    "binomial",
    "poisson",
    "negative_binomial",
    "hypergeometric",
]

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"public": _PUBLIC})
