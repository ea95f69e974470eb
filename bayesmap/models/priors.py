"""Prior distributions, each written as a map from independent standard normal numbers.

Samplers work on those normal numbers, where no prior has an edge or wraps around.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesmap.arrays import Array, jax, jnp


class Prior(ABC):
    """A distribution of one or more parameters. Its methods take and return vectors, (parameter,)."""

    @abstractmethod
    def from_normal(self, z: Array) -> Array:
        """The parameters that follow this prior if `z` is standard normal."""

    @abstractmethod
    def log_density(self, values: Array) -> Array:
        """The natural logarithm of the joint density, -inf outside the support."""

    @property
    def has_seam(self) -> bool:
        """Whether `from_normal` tears apart values that the data cannot tell apart. `seamless` then mends that."""
        return False

    def seamless(self, z: Array) -> tuple[Array, Array]:
        """The parameters from one more number than `from_normal` takes, if it `has_seam`; and ln of a weight.

        They follow the prior if `z` is standard normal with that weight, whose mean is 1. Where there is one more
        number, z and -z give the same.
        """
        return self.from_normal(z), 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        """The ends of the support of a prior on one parameter."""
        return getattr(self, "low", -np.inf), getattr(self, "high", np.inf)


@dataclass(frozen=True)
class Uniform(Prior):
    """Flat between `low` and `high`."""

    low: Array
    high: Array

    def __post_init__(self) -> None:
        if not np.all(self.low < self.high):
            raise ValueError(f"the lower bound {self.low} must be below the upper bound {self.high}")

    def __str__(self) -> str:
        return f"uniform({self.low:g}, {self.high:g})"

    def from_normal(self, z: Array) -> Array:
        return (self.low + self.high) / 2 + (self.high - self.low) / 2 * jax.lax.erf(z / np.sqrt(2))

    def log_density(self, values: Array) -> Array:
        return jnp.where((values >= self.low) & (values <= self.high), -np.log(self.high - self.low), -np.inf).sum()


@dataclass(frozen=True)
class LogUniform(Prior):
    """Flat in the logarithm, between `low` and `high`."""

    low: Array
    high: Array

    def __post_init__(self) -> None:
        if not np.all((self.low > 0) & (self.low < self.high)):
            raise ValueError(f"the bounds {self.low} and {self.high} must be positive and increasing")

    def __str__(self) -> str:
        return f"loguniform({self.low:g}, {self.high:g})"

    def from_normal(self, z: Array) -> Array:
        return jnp.exp(Uniform(np.log(self.low), np.log(self.high)).from_normal(z))

    def log_density(self, values: Array) -> Array:
        flat = Uniform(self.low, self.high).log_density(values)
        reshaping = jnp.log((self.high - self.low) / (values * np.log(self.high / self.low))).sum()
        return jnp.where(jnp.isfinite(flat), flat + reshaping, flat)


@dataclass(frozen=True)
class Normal(Prior):
    """Gaussian, with a `mean` and a standard deviation `std`."""

    mean: Array
    std: Array

    def __post_init__(self) -> None:
        if not np.all(self.std > 0):
            raise ValueError(f"the standard deviation {self.std} must be positive")

    def __str__(self) -> str:
        return f"normal({self.mean:g}, {self.std:g})"

    def from_normal(self, z: Array) -> Array:
        return self.mean + self.std * z

    def log_density(self, values: Array) -> Array:
        return (-0.5 * ((values - self.mean) / self.std) ** 2 - np.log(np.sqrt(2 * np.pi) * self.std)).sum()


DISTRIBUTIONS: dict[str, Callable[[float, float], Prior]] = {
    "uniform": Uniform,
    "loguniform": LogUniform,
    "normal": Normal,
}


@dataclass(frozen=True)
class SharedMean(Prior):
    """Decimal logarithms of pairs of powers, as all first and then all second ones.

    The logarithm of each pair's mean is flat between `low` and `high` (pair,), and so is the first one's share of it.
    """

    low: Array
    high: Array

    def from_normal(self, z: Array) -> Array:
        of_mean, of_share = z.reshape(2, -1)
        shares = jax.scipy.special.log_ndtr(jnp.stack([of_share, -of_share])) / np.log(10)
        return (Uniform(self.low, self.high).from_normal(of_mean) + np.log10(2) + shares).ravel()

    def log_density(self, values: Array) -> Array:
        total = jnp.logaddexp(*(logs := np.log(10) * values.reshape(2, -1)))
        flat = Uniform(self.low, self.high).log_density(total / np.log(10) - np.log10(2))
        return flat + jnp.sum(np.log(np.log(10)) + (logs - total).sum(axis=0))


@dataclass(frozen=True)
class UniformPolar(Prior):
    """Complex numbers, as all moduli and then all phases, uniform up to `limit` and around the circle.

    Each comes from a normal pair (u, v) with the same phase.
    """

    limit: float

    def from_normal(self, z: Array) -> Array:
        u, v = z.reshape(2, -1)
        return jnp.concatenate([self.limit * (1 - jnp.exp(-(u**2 + v**2) / 2)), jnp.arctan2(v, u)])

    def log_density(self, values: Array) -> Array:
        moduli, phases = values.reshape(2, -1)
        return Uniform(0, self.limit).log_density(moduli) + Uniform(-np.pi, np.pi).log_density(phases)


@dataclass(frozen=True)
class UniformDirection(Prior):
    """The free b_lm of a real field whose vector of real coefficients points in a uniformly random direction.

    They come as `n_real` numbers, and then the moduli and the phases of `n_complex` numbers. Another `n_held` real
    coefficients, b_00 = 1 among them, are known and have the squared length `held_power`. The free ones then follow a
    multivariate Student distribution, which differs from the normal one only in the radius.
    """

    n_real: int
    n_complex: int
    n_held: int = 1
    held_power: float = 1.0

    @property
    def _size(self) -> int:
        return self.n_real + 2 * self.n_complex

    @cached_property
    def _log_stretch(self) -> tuple[float, float, np.ndarray]:
        """ln(our radius / the normal radius of the same quantile), at even steps of the latter: start, step, table."""
        free, held = self._size / 2, self.n_held / 2
        squares = 2 * np.array([special.gammaincinv(free, 1e-100), special.gammainccinv(free, 1e-40)])
        radius, step = np.linspace(squares[0] ** 0.5, squares[1] ** 0.5, 8192, retstep=True)
        below, above = special.gammainc(free, radius**2 / 2), special.gammaincc(free, radius**2 / 2)
        inner, outer = special.betaincinv(free, held, np.minimum(below, 0.5)), special.betaincinv(held, free, above)
        odds = np.where(below < 0.5, inner, 1 - outer) / np.where(below < 0.5, 1 - inner, outer)
        return radius[0], step, 0.5 * np.log(self.held_power * odds / radius**2)

    def from_normal(self, z: Array) -> Array:
        start, step, table = self._log_stretch
        position = jnp.clip((jnp.sqrt(z @ z + 1e-300) - start) / step, 0, table.size - 1.001)
        index, lookup = position.astype(int), jnp.asarray(table)
        stretch = jnp.exp(lookup[index] + (position - index) * (lookup[index + 1] - lookup[index]))
        return self._polar(stretch * z)

    def _polar(self, b: Array) -> Array:
        u, v = b[self.n_real :].reshape(2, self.n_complex)
        return jnp.concatenate([b[: self.n_real], jnp.sqrt((u**2 + v**2) / 2), jnp.arctan2(v, u)])

    @property
    def has_seam(self) -> bool:
        """The seam is where the field's monopole vanishes, and the ratios to it pass through infinity."""
        return self.n_held == 1

    def seamless(self, z: Array) -> tuple[Array, Array]:
        """`z` is the field itself, monopole last. The weight keeps its idle length, and so its optimum, far from 0."""
        if not self.has_seam:
            return super().seamless(z)
        power = 1.5 * z.size
        log_mean = power * np.log(2) + special.gammaln(z.size / 2 + power) - special.gammaln(z.size / 2)
        return self._polar(z[:-1] * (self.held_power**0.5 / z[-1])), power * jnp.log(z @ z) - log_mean

    def log_density(self, values: Array) -> Array:
        real, (moduli, phases) = values[: self.n_real], values[self.n_real :].reshape(2, self.n_complex)
        total = (self._size + self.n_held) / 2
        constant = special.gammaln(total) - special.gammaln(self.n_held / 2)
        constant -= self._size / 2 * np.log(np.pi * self.held_power)
        student = constant - total * jnp.log1p((real @ real + 2 * moduli @ moduli) / self.held_power)
        inside = jnp.all((moduli >= 0) & (jnp.abs(phases) <= np.pi))
        return jnp.where(inside, student + jnp.log(2 * moduli).sum(), -np.inf)
