"""The sky that is fitted without a template: the square of a field with free harmonic coefficients b_lm."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bayesmap.arrays import Array
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import Prior, Uniform, UniformDirection, UniformPolar
from bayesmap.models.skies import Sky, SquaredSky, squared_maps, squared_multipoles
from bayesmap.sphere.harmonics import degrees_and_orders, resized

BOX = 3.0
"""The bound on |b_lm| of the resolution paper's prior."""

SkyPrior = Literal["box", "isotropic"]


@dataclass(frozen=True)
class SqrtHarmonicSky(Sky):
    """P ∝ (Σ b_lm Y_lm)² up to l_b = `lmax`, with b_00 = 1, so that the power is never negative.

    For each l from 1, the parameters are b_l0 and then the modulus and the phase of b_l1 to b_ll. The `prior`
    ``"box"`` is uniform in each of them, and ``"isotropic"`` is the same in every frame.
    """

    lmax: int
    prior: SkyPrior = "box"

    @property
    def degree(self) -> float:
        return 2 * self.lmax

    @property
    def is_free(self) -> bool:
        return True

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        real, modulus, phase = (
            (Uniform(-BOX, BOX), Uniform(0, BOX), Uniform(-np.pi, np.pi)) if self.prior == "box" else (None,) * 3
        )
        parameters = []
        for l in range(1, self.lmax + 1):
            parameters.append(Parameter(f"b_{l}_0", real, f"$b_{{{l},0}}$"))
            for m in range(1, l + 1):
                parameters.append(Parameter(f"abs_b_{l}_{m}", modulus, f"$|b_{{{l},{m}}}|$", edges=(False, True)))
                parameters.append(Parameter(f"phase_b_{l}_{m}", phase, rf"$\phi_{{{l},{m}}}$", edges=(False, False)))
        return tuple(parameters)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Among the parameters: the b_l0, the moduli and the phases."""
        l, m = (indices[1:] for indices in degrees_and_orders(self.lmax))
        moduli = (l**2 + 2 * m - 2)[m > 0]
        return (l**2 - 1)[m == 0], moduli, moduli + 1

    @cached_property
    def _modes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Among the real coefficients, in the order of `_layout`: (l, 0), (l, m) and (l, -m)."""
        l, m = degrees_and_orders(self.lmax)
        centre = l * (l + 1)
        return centre[m == 0][1:], (centre + m)[m > 0], (centre - m)[m > 0]

    def coefficients(self, values: Array) -> Array:
        """Real b_lm, (..., mode), from the parameters, (..., parameter)."""
        xp = values.__array_namespace__()
        real, modulus, phase = (values[..., columns] for columns in self._layout)
        parts = [
            xp.ones_like(real[..., :1]),
            real,
            2**0.5 * modulus * xp.cos(phase),
            -(2**0.5) * modulus * xp.sin(phase),
        ]
        return xp.concat(parts, axis=-1)[..., np.argsort(np.concatenate([[0], *self._modes]))]

    def values_of(self, b: np.ndarray) -> np.ndarray:
        """The parameters (parameter,) of the field with real coefficients `b` (mode,), cut at `lmax`."""
        real, cosine, sine = ((resized(b, self.lmax) / b[0])[modes] for modes in self._modes)
        parts = [real, np.hypot(cosine, sine) / 2**0.5, np.arctan2(-sine, cosine)]
        return np.concatenate(parts)[np.argsort(np.concatenate(self._layout))]

    def values_for(self, other: Sky) -> dict[str, float]:
        if not isinstance(other, SquaredSky) or other.degree > self.degree:
            return {}
        return {p.name: float(value) for p, value in zip(self.parameters, self.values_of(other.b), strict=True)}

    def multipoles(self, values: Array, lmax: int) -> Array:
        return squared_multipoles(self.coefficients(values), lmax)

    def maps(self, values: np.ndarray, nside: int, pixels: slice = slice(None)) -> np.ndarray:
        return squared_maps(self.coefficients(values), nside, pixels)

    def joint_prior(self, fixed: Mapping[str, float], custom: Collection[str]) -> tuple[list[str], Prior] | None:
        reals, moduli, phases = ([self.parameters[i].name for i in columns] for columns in self._layout)
        taken = {*fixed, *custom}
        free_reals = [name for name in reals if name not in taken]
        pairs = [pair for pair in zip(moduli, phases, strict=True) if taken.isdisjoint(pair)]
        polar = [pair[0] for pair in pairs] + [pair[1] for pair in pairs]
        if self.prior == "box":
            return (polar, UniformPolar(BOX)) if pairs else None

        held = [name for name in reals + moduli + phases if name in fixed]
        if len(free_reals) + len(polar) + len(held) < len(self.parameters):
            raise ValueError(
                "the isotropic sky prior ties all b_lm together, so none can have a prior of its own, and a modulus "
                "can be fixed only with its phase. Use sky_prior = box"
            )
        power = 1 + sum((1 + (name in moduli)) * fixed[name] ** 2 for name in held if name not in phases)
        prior = UniformDirection(len(free_reals), len(pairs), 1 + len(held), power)
        return (free_reals + polar, prior) if free_reals or pairs else None

    def mirrors(self) -> np.ndarray:
        """The antipodal sky, the opposite sign of the field against b_00, and both."""
        antipode = (-1.0) ** degrees_and_orders(self.lmax)[0][1:]
        return np.stack([antipode**2, antipode, -(antipode**2), -antipode])
