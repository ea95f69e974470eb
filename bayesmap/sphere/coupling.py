"""From the square root of the sky's power to the power: b_lm to a_lm.

These are Eqs. 4 and 5 of "Angular Resolution of a Bayesian Search for Anisotropic Stochastic Gravitational Wave
Backgrounds with LISA".
"""

from typing import Any

from bayesmap.arrays import Array
from bayesmap.sphere.harmonics import lmax_of
from bayesmap.sphere.quadrature import GaussGrid


def coupling_coefficient(l: int, m: int, l1: int, m1: int, l2: int, m2: int) -> Any:
    """The factor of b_l1,m1 b_l2,m2 in a_lm, for complex harmonics, as an exact sympy number."""
    from sympy import Rational, pi, sqrt
    from sympy.physics.wigner import clebsch_gordan

    size = sqrt(Rational((2 * l1 + 1) * (2 * l2 + 1), 4 * (2 * l + 1)) / pi)
    return size * clebsch_gordan(l1, l2, l, m1, m2, m) * clebsch_gordan(l1, l2, l, 0, 0, 0)


def square(b: Array, lmax: int) -> Array:
    """Real coefficients (..., mode) up to `lmax` of the square of the field `b` (..., mode).

    The sum over `coupling_coefficient` is a product on the sphere, so it is taken on a grid where that is exact.
    """
    grid = GaussGrid(2 * lmax_of(b.shape[-1]) + lmax)
    return grid.analyse(grid.synthesise(b) ** 2, lmax)
