"""The Milky Way's unresolved binaries: an exponential disc and a bulge, summed along lines of sight.

A source's power falls as 1/D², and the volume at a distance D grows as D². So the power from a direction is the plain
integral of the density along it. Lengths are in kpc, and latitudes and longitudes are galactic.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy import sparse
from scipy.special import roots_legendre

from bayesmap.arrays import Array
from bayesmap.errors import InputError
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Uniform
from bayesmap.models.skies import FixedSky, Sky
from bayesmap.parallel import slices
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, to_ecliptic
from bayesmap.sphere.harmonics import MONOPOLE, degrees_and_orders, latitude_factors, longitude_factors
from bayesmap.sphere.rotation import seen_from

SUN_DISTANCE, SUN_HEIGHT = 8.122, 0.0208
"""From the centre, and above the plane: astropy's defaults."""

NEAREST = 2.0
"""Nearer binaries count as resolved."""

SCALES = (
    Parameter("rh", Uniform(2, 4), r"$r_h$ [kpc]", limits=(1, 6)),
    Parameter("zh", Uniform(0.05, 1.5), r"$z_h$ [kpc]", limits=(0.03, 3)),
)

_NODES = (10, 20)  # of the tables in rh and zh
_FINEST = 0.004  # [rad]: the angle on which a thin disc and the cusp of the bulge change
_MAP_NSIDE = 256  # maps are averaged over pixels from at least so fine a one


def _gauss_panels(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights of an integral from the first of the `edges` to the last."""
    (nodes, weights), half = roots_legendre(order), np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def _angle_rule(end: float, lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """`_gauss_panels` from 0 to `end` [rad], which crowd towards 0 and resolve harmonics up to `lmax`."""
    width = min(0.4, 5 / (lmax + 1))
    crowded = np.geomspace(_FINEST, width, 6, endpoint=False)
    return _gauss_panels(np.concatenate([[0], crowded, np.linspace(width, end, int(end / width) + 1)]), 6)


@dataclass(frozen=True)
class _Family:
    """The Galaxies with each pair of the scales `rh` and `zh`."""

    rh: tuple[float, ...]
    zh: tuple[float, ...]
    disc: bool = True
    bulge: bool = True

    def columns(self, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
        """The density, integrated from `NEAREST` outwards, (latitude, longitude, pair)."""
        centre = SUN_DISTANCE + np.array([-1.2, -0.4, -0.12, 0, 0.12, 0.4, 1.2])
        distances, weights = _gauss_panels(np.r_[NEAREST, 2.4, 3.3, 5, centre, 11, 14, 20, 32, 55, 100], 4)
        tilt, rh, zh = np.arcsin(SUN_HEIGHT / SUN_DISTANCE), np.array(self.rh), np.array(self.zh)

        def ring(latitude: float) -> np.ndarray:
            level, up = distances * np.cos(latitude), distances * np.sin(latitude)
            ahead, aside = np.cos(longitudes)[:, None] * level - SUN_DISTANCE, np.sin(longitudes)[:, None] * level
            radius = np.hypot(ahead * np.cos(tilt) + up * np.sin(tilt), aside)
            height = np.abs(up * np.cos(tilt) - ahead * np.sin(tilt))
            disc = (weights * np.exp(-radius[:, None] / rh[:, None])) @ np.exp(-height[..., None] / zh)
            squashed = np.hypot(radius, height / 0.5)
            bulge = (np.exp(-((squashed / 2.1) ** 2)) / (1 + squashed / 0.075) ** 1.8) @ weights
            return self.disc * disc.reshape(len(longitudes), -1) + self.bulge * bulge[:, None]

        return np.array([ring(latitude) for latitude in latitudes])

    @lru_cache(maxsize=32)  # noqa: B019 (a family is only a few numbers)
    def multipoles(self, lmax: int, exponent: float = 1.0) -> np.ndarray:
        """Real ecliptic a_lm (pair, mode) of the columns to that `exponent`, with ∫P = 1."""
        (half, areas), (longitudes, steps) = _angle_rule(np.pi / 2, lmax), _angle_rule(np.pi, lmax)
        latitudes, areas, m = np.r_[-half, half], np.tile(areas * np.cos(half), 2), degrees_and_orders(lmax)[1]
        cosines = steps[:, None] * longitude_factors(lmax, longitudes) * (np.arange(-lmax, lmax + 1) >= 0)  # it is even
        rings = cosines.T @ self.columns(latitudes, longitudes) ** exponent
        factors = areas[:, None] * latitude_factors(lmax, np.pi / 2 - latitudes)
        galactic: Array = sum(ring[m + lmax].T * factor for ring, factor in zip(rings, factors, strict=True))
        return seen_from(to_ecliptic("G").T[None], galactic * MONOPOLE / galactic[:, :1])[0]

    @cached_property
    def _chart(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Latitudes, longitudes from 0 to π, and the power [1/sr] at each of their crossings, (crossing, pair)."""
        latitudes = _FINEST * np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(np.pi / 2 / _FINEST))
        longitudes = _FINEST * np.sinh(np.linspace(0, 1, 101) * np.arcsinh(np.pi / _FINEST))
        columns = self.columns(latitudes, longitudes)
        total = 2 * np.trapezoid(np.trapezoid(columns, longitudes, axis=1).T * np.cos(latitudes), latitudes)
        return latitudes, longitudes, (columns / total).reshape(-1, total.size)

    def maps(self, nside: int, pixels: slice) -> np.ndarray:
        """The mean power [1/sr] over each of the `pixels`, (pair, pixel)."""
        (latitudes, longitudes, power), count = self._chart, -(-_MAP_NSIDE // nside)
        theta, phi = angles(healpix.subpixel_directions(nside, pixels, count) @ to_ecliptic("G"))
        (down, row), (right, column) = (
            np.modf(np.interp(at, nodes, np.arange(nodes.size)).clip(0, nodes.size - 1.000001))
            for at, nodes in ((np.pi / 2 - theta, latitudes), (np.pi - np.abs(phi - np.pi), longitudes))
        )
        shares = np.concatenate([a * b for a in (1 - down, down) for b in (1 - right, right)], axis=1) / count**2
        corners = np.concatenate([(row + i) * longitudes.size + column + j for i, j in np.ndindex(2, 2)], axis=1)
        starts = np.arange(len(shares) + 1) * shares.shape[1]
        bilinear = sparse.csr_array((shares.ravel(), corners.ravel().astype(int), starts), (len(shares), len(power)))
        bilinear.sum_duplicates()
        return (bilinear @ power).T


@dataclass(frozen=True)
class Galaxy(FixedSky):
    """The `disc`, exp(-R / `rh` - |z| / `zh`), plus the `bulge`, exp(-(r / 2.1)²) / (1 + r / 0.075)^1.8.

    r² = R² + (z / 0.5)², and all lengths are in kpc.
    """

    rh: float = 2.9
    zh: float = 0.3
    disc: bool = True
    bulge: bool = True

    def __post_init__(self) -> None:
        for scale, value in zip(SCALES, (self.rh, self.zh), strict=True):
            if not scale.limits[0] <= value <= scale.limits[1]:
                raise InputError(
                    "{} = {:g} must lie between {:g} and {:g} kpc".format(scale.name, value, *scale.limits)
                )
        if not (self.disc or self.bulge):
            raise InputError("a Galaxy needs its disc or its bulge")

    @cached_property
    def _family(self) -> _Family:
        return _Family((self.rh,), (self.zh,), self.disc, self.bulge)

    def multipoles(self, values: Array, lmax: int) -> Array:
        return self._family.multipoles(lmax)[0]

    def power(self, nside: int) -> np.ndarray:
        return np.concatenate([self._family.maps(nside, part)[0] for part in slices(healpix.n_pixels(nside), 2**18)])

    def root(self, lmax: int) -> np.ndarray:
        return self._family.multipoles(lmax, 0.5)[0]


def _nodes(scale: Parameter, count: int) -> tuple[float, ...]:
    """Chebyshev nodes in the logarithm of a `scale`, between its limits."""
    low, high = scale.limits
    return tuple(low * (high / low) ** ((1 + chebpts1(count)) / 2))


def _weights(scale: Parameter, count: int, values: Array) -> Array:
    """Those (..., node) that interpolate from the `_nodes` to the `values` (...)."""
    xp, (low, high), orders = values.__array_namespace__(), scale.limits, np.arange(count)
    x = xp.clip(2 * xp.log(xp.maximum(values, low) / low) / np.log(high / low) - 1, -1 + 1e-12, 1 - 1e-12)
    to_series = np.linalg.inv(chebvander(chebpts1(count), count - 1))
    return xp.cos(orders * xp.arccos(x)[..., None]) @ to_series


_TABLE = _Family(*map(_nodes, SCALES, _NODES))  # type: ignore[arg-type]


@dataclass(frozen=True)
class FittedGalaxy(Sky):
    """A `Galaxy` whose scales ``rh`` and ``zh`` [kpc] are parameters. It is interpolated from a table."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return SCALES

    def values_for(self, other: Sky) -> dict[str, float]:
        return {"rh": other.rh, "zh": other.zh} if isinstance(other, Galaxy) and other.disc and other.bulge else {}

    def _mixture(self, values: Array) -> Array:
        """The share (..., pair) of each Galaxy of the table."""
        radial, vertical = (_weights(SCALES[k], _NODES[k], values[..., k]) for k in range(2))
        return (radial[..., :, None] * vertical[..., None, :]).reshape(*values.shape[:-1], -1)

    def multipoles(self, values: Array, lmax: int) -> Array:
        return self._mixture(values) @ _TABLE.multipoles(lmax)

    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        return np.maximum(self._mixture(values) @ _TABLE.maps(nside, pixels), 0)
