"""A point source whose position is fitted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bayesmap.arrays import Array, jax, jnp
from bayesmap.instrument.bases import Basis
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Prior, Uniform
from bayesmap.models.skies import PointSources, Sky
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, tangents, unit_vector
from bayesmap.sphere.harmonics import smooth_harmonics

_CENTRE = unit_vector(0.83, 0.47)  # any direction that is no likely place for a source, nor opposite or square to one
_AXES = np.stack([*tangents(_CENTRE), _CENTRE])
_LONGITUDE = Uniform(0, 2 * np.pi)


@dataclass(frozen=True)
class Colatitude(Prior):
    """That of a uniformly random direction."""

    low, high = 0.0, np.pi

    def __str__(self) -> str:
        return "isotropic"

    def from_normal(self, z: Array) -> Array:
        return jnp.arccos(-jax.lax.erf(z / np.sqrt(2)))

    def log_density(self, values: Array) -> Array:
        return jnp.where((values >= 0) & (values <= np.pi), jnp.log(jnp.sin(values) / 2), -np.inf).sum()


class AnyDirection(Prior):
    """The colatitude and the longitude of a uniformly random direction."""

    def from_normal(self, z: Array) -> Array:
        """-z gives the antipode, to which a walk can then jump. That takes seams along the circle about `_CENTRE`."""
        side = jnp.where(z[0] < 0, -1, 1)
        height, turn = jax.lax.erf(side * z / np.sqrt(2))
        across = jnp.sqrt(1 - height**2) * jnp.stack([jnp.cos(np.pi * turn), jnp.sin(np.pi * turn)])
        return jnp.stack(angles(side * jnp.append(across, height) @ _AXES))

    def seamless(self, z: Array) -> tuple[Array, Array]:
        """For gradients to follow, the plane of the pair is wrapped round the sphere, from its origin at `_CENTRE`."""
        square = z @ z + 1e-100
        beyond = jnp.exp(-square / 2)  # the share of the sphere that lies further from the centre
        stretch = 2 * jnp.sqrt(-jnp.expm1(-square / 2) / square) * jnp.exp(-square / 4)
        return jnp.stack(angles(jnp.append(stretch * z, 2 * beyond - 1) @ _AXES)), 0.0

    def log_density(self, values: Array) -> Array:
        return Colatitude().log_density(values[0]) + _LONGITUDE.log_density(values[1])


@dataclass(frozen=True)
class FittedPoint(Sky):
    """All power from the ecliptic colatitude ``theta`` and longitude ``phi`` [rad], with an isotropic prior."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("theta", Colatitude(), r"$\theta$ [rad]", edges=(False, False), limits=(0, np.pi)),
            Parameter("phi", _LONGITUDE, r"$\phi$ [rad]", edges=(False, False), is_angle=True),
        )

    def joint_prior(self, fixed: Mapping[str, float], custom: Collection[str]) -> tuple[list[str], Prior] | None:
        return (["theta", "phi"], AnyDirection()) if {"theta", "phi"}.isdisjoint({*fixed, *custom}) else None

    def mirrors(self) -> np.ndarray:
        """The antipode for dynesty. NUTS finds it since it starts afresh in all coordinates that a mirror acts on."""
        return np.array([[1.0, 1.0], [-1.0, -1.0]])

    def values_for(self, other: Sky) -> dict[str, float]:
        if len(other.sources) != 1:
            return {}
        return dict(zip(("theta", "phi"), map(float, angles(other.sources[0])), strict=True))

    def directions(self, values: np.ndarray) -> np.ndarray:
        """Unit vectors (..., xyz) to the positions `values` (..., parameter)."""
        return unit_vector(values[..., 0], values[..., 1])

    def expansion(self, values: np.ndarray, lmax: int) -> tuple[Basis, np.ndarray]:
        return PointSources(self.directions(values)[None]).expansion(values, lmax)

    def multipoles(self, values: Array, lmax: int) -> Array:
        return smooth_harmonics(lmax, values[..., 0], values[..., 1])

    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        size = healpix.n_pixels(nside)
        inside = healpix.pixel_of(nside, self.directions(values))[:, None] == np.arange(*pixels.indices(size))
        return inside * (size / (4 * np.pi))
