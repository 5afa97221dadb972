"""An exact sampler of sixteen counts at a time, each lane with parameters of its own."""

from quincunx.jit import simd
from quincunx.jit.compile import Compiled, inline
from quincunx.jit.vector_math import any_lane, exp, log_of_ordinary
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.variates import hat_width
from quincunx.kernels.random.vector_variates import units

INVERT_BELOW = 30.0  # the mean under which counting up from zero beats rejection


def count_sampler(log_mass: Compiled, next_ratio: Compiled) -> Compiled:
    """A sampler for the Poisson, binomial or hypergeometric law, when a count of 0 is possible.

    ``log_mass(k, *parameters)`` is NaN for impossible counts, and ``next_ratio(k, *parameters)`` is
    the mass of k + 1 over that of k. Small means use inversion, and others the ratio of uniforms of
    Stadlober (1990), whose bounds are proved for those three laws.
    """

    @inline
    def counts(
        stream: Stream, mean: Vector, variance: Vector, mode: Vector, parameters: tuple[Vector, ...]
    ) -> Vector:
        small = mean < INVERT_BELOW
        reference = log_mass(simd.select(small, 0.0, mode), *parameters)

        count, waiting = mean, small
        while any_lane(waiting):  # again only if rounding leaves the masses short of the uniform
            u, mass, k = units(stream), exp(reference), simd.splat(0.0, 16)
            climbing = waiting
            while any_lane(climbing):
                found = climbing & (u < mass)
                count, waiting = simd.select(found, k, count), waiting & ~found
                climbing = climbing & waiting & (mass > 0.0)
                u, mass, k = u - mass, mass * next_ratio(k, *parameters), k + 1.0

        # Beyond 1e32 the standard deviation is less than the spacing of floats.
        waiting = ~small & (mean < 1e32)
        width = hat_width(variance)
        while any_lane(waiting):
            u = units(stream)
            k = simd.floor(mean + 0.5 + width * (units(stream) - 0.5) / u)
            k = simd.select(waiting, k, mode)  # keeps finished lanes off the slower branches
            found = waiting & (2.0 * log_of_ordinary(u) <= log_mass(k, *parameters) - reference)
            count, waiting = simd.select(found, k, count), waiting & ~found
        return count

    return counts
