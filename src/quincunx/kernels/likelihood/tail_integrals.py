"""Tails that have no closed form, with their derivatives in the shape, by quadrature.

On a suitable scale (log, logit or asinh) the gamma, beta and t densities are log-concave. The
smaller tail is then the density at its start times the integral of exp(g(r)) over r > 0, where
g(0) = 0 and g is concave. Differentiating under the integral makes the derivatives of its log the
means and covariances of scores, which the same nodes give. Unlike a series or a continued fraction
this takes the same few steps however large the shape is, and nothing underflows.
"""

import math
from typing import Any

import numpy as np

from quincunx.jit.compile import Compiled, inline
from quincunx.jit.simd import lane_of, load, splat, total
from quincunx.jit.vector_math import exp
from quincunx.kernels.buffers import WIDTH

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(WIDTH)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
# What the rule can take in one panel and still be right to about 1e-14:
_FIRST_FALL, _MORE_FALL = 12.0, 1.5  # a fall in g, and more for each unit that it has fallen
_NEAR_BEND = 1.8  # a width where g has singularities pi / 2 off the line
_TOWARDS, _AWAY = 0.6, 2.0  # and elsewhere, as a multiple of the distance to them
_STRAIGHT = 100.0  # a distance past them from which g is a line, to rounding
_ENDLESS = 1e305  # a panel this wide is the last: the shape is as good as 0
_NEGLIGIBLE = 1e-17
_MOST_PANELS = 100


def tail_integral(integrand: Compiled) -> Compiled:
    """``integrate(arguments, slope, curvature, first, last)``, by Gauss-Legendre panels.

    ``integrand(r, *arguments)`` gives vectors of g, two scores p and q, and -g' and -g''. The last
    two are also given at 0. Outside ``first < r < last``, g is close to a line. The result is the
    integral, the means of p and q, and then their covariances pp, pq and qq.
    """

    @inline
    def integrate(
        arguments: Any, slope: float, curvature: float, first: float, last: float
    ) -> tuple[float, ...]:
        mass = by_p = by_q = by_pp = by_pq = by_qq = splat(0.0, WIDTH)
        start, fall = 0.0, 0.0
        for _ in range(_MOST_PANELS):
            allowed = _FIRST_FALL + _MORE_FALL * max(fall, 0.0)
            root = math.sqrt(min(slope * slope, 1e300) + 2 * allowed * curvature)  # hypot is slow
            width = 2.0 * allowed / (slope + max(root, slope))  # over which a parabola falls so far
            clear = max(_TOWARDS * (first - start), _AWAY * (start - last), _NEAR_BEND)
            clear = _ENDLESS if start > last + _STRAIGHT else clear
            width = width if 0.0 < width < clear else clear
            g, p, q, slopes, curvatures = integrand(
                start + width * load(_NODES, 0, WIDTH), *arguments
            )
            heights = exp(g)
            weight = width * load(_WEIGHTS, 0, WIDTH) * heights
            mass, by_p, by_q = mass + weight, by_p + weight * p, by_q + weight * q
            by_pp, by_pq = by_pp + weight * p * p, by_pq + weight * p * q
            by_qq = by_qq + weight * q * q
            start, fall = start + width, -lane_of(g, WIDTH - 1)
            slope, curvature = lane_of(slopes, WIDTH - 1), lane_of(curvatures, WIDTH - 1)
            # By concavity, what is left is at most the height over the slope.
            is_left = lane_of(heights, WIDTH - 1) > _NEGLIGIBLE * slope * total(mass)
            if width == _ENDLESS or not is_left:
                break
        scale = 1.0 / total(mass)
        mean_p, mean_q = scale * total(by_p), scale * total(by_q)
        return (
            total(mass),
            mean_p,
            mean_q,
            scale * total(by_pp) - mean_p * mean_p,
            scale * total(by_pq) - mean_p * mean_q,
            scale * total(by_qq) - mean_q * mean_q,
        )

    return integrate
