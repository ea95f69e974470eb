"""A model: detectors, components, and the prior on the parameters that are not fixed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, product

import numpy as np

from bayesmap.arrays import Array, jax, jit, jnp, static
from bayesmap.errors import InputError, unknown
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import pack
from bayesmap.instrument.network import Network
from bayesmap.models.components import Background, Component, Covariance
from bayesmap.models.noise import InstrumentNoise
from bayesmap.models.priors import Normal, Prior


@static
class Model:
    """The sum of `components`, as seen by `detectors`.

    Parameters are named ``component.parameter``. `fixed` holds some at given values, and `priors` replaces the default
    priors of others. The free ones make up the vector θ, in the order of `names`. A model with all of them fixed
    describes an injection.
    """

    def __init__(
        self,
        detectors: Sequence[Detector],
        components: Sequence[Component],
        fixed: Mapping[str, float] | None = None,
        priors: Mapping[str, Prior] | None = None,
    ) -> None:
        self.detectors, self.components = tuple(detectors), tuple(components)
        self.fixed, self._custom = dict(fixed or {}), dict(priors or {})
        self.parameters = {f"{c.name}.{p.name}": p for c in self.components for p in c.parameters}
        self.names = tuple(name for name in self.parameters if name not in self.fixed)
        self._validate()
        self._blocks = self._prior_blocks()

    def _validate(self) -> None:
        names = [detector.name for detector in Network.of(self.detectors).detectors]
        for noise in (component for component in self.components if isinstance(component, InstrumentNoise)):
            if noise.detector not in names and (noise.detector or len(names) != 1):
                raise InputError(f"{noise.name} must belong to one of the detectors, {names}. Take noise_of(detectors)")
        if len({component.name for component in self.components}) < len(self.components):
            raise InputError("two components have the same name. Tell them apart with a tag, as in powerlaw_isgwb-2")
        for name in (*self.fixed, *self._custom):
            if name not in self.parameters:
                raise unknown("parameter", name, self.parameters)
            if name in self.fixed and name in self._custom:
                raise InputError(f"{name} is fixed and also has a prior. Remove one of the two")
            low, high = self.parameters[name].limits
            reach = np.array([self.fixed[name]]) if name in self.fixed else _reach(self._custom[name])
            if reach.min() < low or reach.max() > high:
                value = self._custom.get(name) or f"{self.fixed[name]:g}"
                raise InputError(f"{name} = {value} must stay between {low:g} and {high:g}")

    def _prior_blocks(self) -> list[tuple[np.ndarray, Prior]]:
        """The prior as independent factors, each with its columns of θ. Priors of one kind share a vectorised one."""
        blocks = []
        for component in self.components:
            prefix = f"{component.name}."
            fixed = {name.removeprefix(prefix): v for name, v in self.fixed.items() if name.startswith(prefix)}
            custom = [name.removeprefix(prefix) for name in self._custom if name.startswith(prefix)]
            for part in component.parts:
                if joint := part.joint_prior(fixed, custom):
                    blocks.append(([prefix + name for name in joint[0]], joint[1]))
        covered, by_kind = {name for names, _ in blocks for name in names}, defaultdict[type, list[str]](list)
        for name in self.names:
            if name not in covered:
                by_kind[type(self.prior_of(name))].append(name)
        for kind, names in by_kind.items():
            arguments = np.array([list(vars(self.prior_of(name)).values()) for name in names], float)
            blocks.append((names, kind(*arguments.T)))
        column = {name: index for index, name in enumerate(self.names)}
        return [(np.array([column[name] for name in names]), prior) for names, prior in blocks]

    @property
    def ndim(self) -> int:
        """The number of free parameters."""
        return len(self.names)

    @property
    def backgrounds(self) -> tuple[Background, ...]:
        """The components that are gravitational waves."""
        return tuple(component for component in self.components if isinstance(component, Background))

    @property
    def has_noise(self) -> bool:
        """Whether any component is not a background."""
        return len(self.components) > len(self.backgrounds)

    @property
    def sky_names(self) -> set[str]:
        """The names of the b_lm, which mean little one by one."""
        return {f"{b.name}.{p.name}" for b in self.backgrounds if b.sky.is_free for p in b.sky.parameters}

    def with_values(self, values: Mapping[str, float]) -> "Model":
        """The same components with the default priors, and with these `values` fixed too."""
        return Model(self.detectors, self.components, self.fixed | dict(values))

    def prior_of(self, name: str) -> Prior | None:
        """The prior of one parameter, or None if it has only a joint one."""
        return self._custom.get(name, self.parameters[name].prior)

    def from_normal(self, z: Array) -> Array:
        """θ, (parameter,), which follows the prior if `z` (parameter,) is standard normal."""
        return self._joined([prior.from_normal(z[columns]) for columns, prior in self._blocks])

    def _joined(self, values: Sequence[Array]) -> Array:
        return jnp.concatenate(values)[np.argsort(np.concatenate([columns for columns, _ in self._blocks]))]

    def _seamless_blocks(self) -> list[tuple[np.ndarray, Prior]]:
        spare = count(self.ndim)
        return [(np.append(own, next(spare)) if prior.has_seam else own, prior) for own, prior in self._blocks]

    def seamless(self, z: Array) -> tuple[Array, Array]:
        """θ and ln of a weight, as in `Prior.seamless`. `z` has the parameters' columns, then one for each seam."""
        values, weights = zip(*(prior.seamless(z[own]) for own, prior in self._seamless_blocks()), strict=True)
        return self._joined(values), sum(weights)

    def symmetries(self) -> np.ndarray:
        """The sign changes (symmetry, column) of z that leave `seamless` the same, starting with the identity."""
        blocks = [own for own, prior in self._seamless_blocks() if prior.has_seam]
        symmetries = np.ones((2 ** len(blocks), self.ndim + len(blocks)))
        for row, signs in zip(symmetries, product((1, -1), repeat=len(blocks)), strict=True):
            for own, sign in zip(blocks, signs, strict=True):
                row[own] = sign
        return symmetries

    def prior_transform(self, u: Array) -> np.ndarray:
        """θ, (..., parameter), which follows the prior if `u` (..., parameter) is uniform in the unit cube."""
        return np.array(_prior_transform(self, np.asarray(u, float)))

    def log_prior(self, theta: Array) -> np.ndarray:
        """The natural logarithm of the prior density, (...), at `theta` (..., parameter)."""
        return np.array(_log_prior(self, np.asarray(theta, float)))[()]

    def mirrors(self) -> np.ndarray:
        """All combinations of the parts' `Part.mirrors`, (mirror, parameter), starting with the identity."""
        groups = [part.mirrors() for component in self.components for part in component.parts]
        signs = np.array([np.concatenate(choice) for choice in product(*groups)])
        return -np.unique(-signs[:, [name not in self.fixed for name in self.parameters]], axis=0)

    def values(self, theta: Array) -> dict[str, Array]:
        """The free and fixed values (..., parameter) of each component, by its name, from `theta` (..., parameter)."""
        xp = theta.__array_namespace__()
        if self.fixed:
            held = np.broadcast_to(list(self.fixed.values()), (*theta.shape[:-1], len(self.fixed)))
            position = {name: index for index, name in enumerate((*self.names, *self.fixed))}
            theta = xp.concat([theta, held], axis=-1)[..., np.array([position[name] for name in self.parameters])]
        ends = np.cumsum([len(component.parameters) for component in self.components])
        return {c.name: theta[..., end - len(c.parameters) : end] for c, end in zip(self.components, ends, strict=True)}

    def covariance(self, grid: Grid) -> Covariance:
        """The covariance of the data on `grid`, as a function of θ. A detector that is off has its nominal noise."""
        total = jax.tree_util.Partial(_total, self, [component.covariance(grid) for component in self.components])
        if grid.epochs.on.all():
            return total
        return jax.tree_util.Partial(_where_on, grid.mask, pack(grid.network.noise_covariance(grid.freqs)[None]), total)


def _reach(prior: Prior) -> np.ndarray:
    """The bounds of a prior, or of a normal one the points four standard deviations from its mean."""
    return prior.mean + prior.std * np.array([-4, 4]) if isinstance(prior, Normal) else np.array(prior.bounds)


def _where_on(mask: Array, nominal: Array, covariance: Covariance, theta: Array) -> Array:
    return theta.__array_namespace__().where(mask, covariance(theta), nominal)


def _total(model: Model, covariances: list[Covariance], theta: Array) -> Array:
    values = model.values(theta).values()
    return sum(covariance(own) for covariance, own in zip(covariances, values, strict=True))


@jit
def _prior_transform(model: Model, u: Array) -> Array:
    z = jax.scipy.special.ndtri(jnp.clip(u, 1e-300, 1 - 1e-16))
    return jnp.vectorize(model.from_normal, signature="(n)->(n)")(z)


@jit
def _log_prior(model: Model, theta: Array) -> Array:
    def one(point: Array) -> Array:
        return sum(prior.log_density(point[columns]) for columns, prior in model._blocks)

    return jnp.vectorize(one, signature="(n)->()")(theta)
