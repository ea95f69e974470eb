"""Spectra and skies that users define by one function."""

import inspect
from collections.abc import Callable, Mapping

import numpy as np

from bayesmap.arrays import Array, jax, jnp
from bayesmap.errors import InputError
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Prior
from bayesmap.models.skies import Sky
from bayesmap.models.spectra import Spectrum
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import MONOPOLE
from bayesmap.sphere.quadrature import GaussGrid

_TRIALS = 16  # draws from the prior on which a function is tried
_TRIED_FREQS = np.geomspace(1e-4, 1e-2, 32)
_MOST_ALIASED = 0.01  # of the monopole, in the low multipoles


class _Function:
    """A user's `function`, of some coordinates and then of the parameters that the `priors` name."""

    def __init__(self, function: Callable[..., Array], priors: Mapping[str, Prior], *coordinates: str) -> None:
        self._function, self.name = function, getattr(function, "__name__", "the function")
        self.parameters = tuple(Parameter(name, prior, name) for name, prior in priors.items())
        for name, prior in priors.items():
            if not isinstance(prior, Prior):
                raise InputError(
                    f"{name} = {prior!r} must be a prior, such as Uniform(0, 1). Model(fixed=...) fixes one"
                )
        try:
            inspect.signature(function).bind(*coordinates, **priors)
        except TypeError as error:
            raise InputError(f"{self.name} must take {', '.join([*coordinates, *priors])}: {error}") from None
        normal = np.random.default_rng(0).standard_normal((len(priors), _TRIALS))
        columns = [prior.from_normal(z) for prior, z in zip(priors.values(), normal, strict=True)]
        self.trials = np.reshape(columns, normal.shape).T

    def __call__(self, values: Array, *coordinates: Array) -> Array:
        """Its results (..., point) for the `values` (..., parameter) at the `coordinates`, each (point,)."""
        if values.ndim > 1:
            return jax.vmap(lambda row: self(row, *coordinates))(values)
        named = {parameter.name: values[k] for k, parameter in enumerate(self.parameters)}
        return jnp.broadcast_to(self._function(*coordinates, **named), coordinates[0].shape).astype(float)

    def check(self, *coordinates: np.ndarray) -> None:
        """Raise an error unless JAX can compile it, and it gives powers with gradients."""
        try:
            both = jax.value_and_grad(lambda *arguments: ((power := self(*arguments)).sum(), power), has_aux=True)
            tried = jax.jit(jax.vmap(both, (0, *[None] * len(coordinates))))
            (_, powers), gradients = tried(self.trials, *coordinates)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"{self.name} cannot be compiled. Take its functions from jax.numpy and not from numpy or math, "
                "and jax.numpy.where in place of if"
            ) from error
        for values, power, gradient in zip(self.trials, np.asarray(powers), np.asarray(gradients), strict=True):
            if not (np.isfinite(power).all() and power.min() >= 0 and np.isfinite(gradient).all()):
                where = ", ".join(f"{p.name} = {value:.4g}" for p, value in zip(self.parameters, values, strict=True))
                raise InputError(
                    f"{self.name} is negative, or it or its gradient is not finite{' at ' * bool(where)}{where}. "
                    "Mend it, or narrow the priors"
                )


class CustomSpectrum(Spectrum):
    """Ω = ``function(f, **parameters)``, for f (freq,) in Hz. Each parameter is given here by its name and prior.

    The `function` must compute with ``jax.numpy``.
    """

    def __init__(self, function: Callable[..., Array], /, **priors: Prior) -> None:
        self._function = _Function(function, priors, "f")
        self._function.check(_TRIED_FREQS)
        self._omega = jax.jit(self._function.__call__)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._function.parameters

    def omega(self, freqs: Array, values: Array) -> Array:
        return values.__array_namespace__().asarray(self._omega(values, freqs))


class CustomSky(Sky):
    """P ∝ ``function(theta, phi, **parameters)``, for ecliptic colatitudes and longitudes (point,) in radians.

    It is normalised here, and its multipoles above `lmax` are dropped. The rest is as for a `CustomSpectrum`.
    """

    def __init__(self, function: Callable[..., Array], /, lmax: int = 32, **priors: Prior) -> None:
        if not (isinstance(lmax, int) and 1 <= lmax <= 256):
            raise InputError(f"lmax = {lmax!r} must be a whole number from 1 to 256")
        self._function, self._lmax = _Function(function, priors, "theta", "phi"), lmax
        self._function.check(*angles(GaussGrid(lmax).directions.reshape(-1, 3)))
        self._analysed = jax.jit(self._analysis, static_argnums=(1, 2))
        self._power = jax.jit(self._function.__call__)
        low, trials = min(4, lmax), self._function.trials
        coarse, fine = (np.asarray(self._analysed(trials, low, degree)[0]) for degree in (lmax, 2 * lmax + 1))
        if not np.abs(coarse - fine).max() < _MOST_ALIASED * MONOPOLE:
            raise InputError(
                f"{self._function.name} is zero everywhere, or too sharp for lmax = {lmax}, somewhere within its "
                "priors. Raise lmax, or narrow the priors"
            )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._function.parameters

    @property
    def degree(self) -> float:
        return self._lmax

    def _analysis(self, values: Array, lmax: int, degree: int) -> tuple[Array, Array]:
        """The normalised a_lm (..., mode) of a function that reaches `degree`, and its integral (..., 1)."""
        grid = GaussGrid(degree + lmax)
        power = self._function(values, *angles(grid.directions.reshape(-1, 3)))
        multipoles = grid.analyse(power.reshape(*values.shape[:-1], *grid.directions.shape[:2]), lmax)
        return multipoles / (total := multipoles[..., :1] / MONOPOLE), total

    def multipoles(self, values: Array, lmax: int) -> Array:
        return values.__array_namespace__().asarray(self._analysed(values, lmax, self._lmax)[0])

    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        power = self._power(values, *angles(healpix.subpixel_directions(nside, pixels, 1)[:, 0]))
        return np.asarray(power / self._analysed(values, min(4, self._lmax), self._lmax)[1])
