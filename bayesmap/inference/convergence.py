"""Whether Markov chains have converged."""

from dataclasses import dataclass

import numpy as np

from bayesmap.models.model import Model
from bayesmap.sphere.harmonics import degrees_and_orders

LOW_DEGREE = 4
"""The multipoles of a sky's power up to this degree are watched."""

_STUCK = 99.0  # the R-hat of chains that stand still
_MOST_DIVERGED = 0.05


def quantities(model: Model, theta: np.ndarray) -> dict[str, np.ndarray]:
    """What must converge and be calibrated, each (point,), at `theta` (point, parameter).

    That is every parameter but the b_lm, and the real a_lm of each free sky's power. Unlike the b_lm, these are the
    same for the same sky.
    """
    of_skies, values = model.sky_names, model.values(theta)
    watched = {name: theta[:, column] for column, name in enumerate(model.names) if name not in of_skies}
    for background in model.backgrounds:
        name, sky = background.name, background.sky
        if sky.is_free and any(f"{name}.{parameter.name}" in model.names for parameter in sky.parameters):
            lmax = int(min(LOW_DEGREE, sky.degree))
            multipoles = np.asarray(sky.multipoles(background.split(values[name])[1], lmax))
            modes = zip(*degrees_and_orders(lmax), multipoles.T, strict=True)
            watched |= {f"{name}.a_{l}_{m}": column for l, m, column in modes if l}
    return watched


def rhat_and_ess(values: np.ndarray, mode: np.ndarray) -> tuple[float, float]:
    """The worst rank-normalised split R-hat and bulk effective sample size of `values` (chain, draw, quantity).

    They are taken about the mean of each draw's `mode` (draw,). The steps between modes would hide stuck chains.
    """
    from arviz_stats.base import array_stats

    values = values.copy()
    for k in np.unique(mode):
        values[:, mode == k] -= values[:, mode == k].mean(axis=(0, 1))
    varying = np.moveaxis(values[..., np.ptp(values, axis=(0, 1)) > 1e-12], -1, 0)
    if not varying.size:
        return _STUCK, 1.0
    with np.errstate(all="ignore"):  # chains that stand still
        rhat, ess = array_stats.rhat(varying), array_stats.ess(varying)
    return float(np.fmin(rhat, _STUCK).max()), float(np.nan_to_num(ess, nan=1).min())


@dataclass(frozen=True, eq=False)
class Chains:
    """How the samples of a posterior arose from Markov chains."""

    order: np.ndarray  # (chain, draw): the index of each among the samples
    mode: np.ndarray  # (draw,): the mode that all chains drew from
    weights: np.ndarray  # (mode,)
    weight_errors: np.ndarray  # (mode,)
    rhat: float
    diverged: float  # the share of the trajectories
    wanted_ess: int
    crowded: int = 0  # 1 if there may be more modes than the sampler can hold


def wanted_errors(ess: int) -> tuple[float, float]:
    """The errors of a mode's weight and of ln Z that go with an effective sample size `ess`."""
    return 0.5 / np.sqrt(ess), 5 / np.sqrt(ess)


def shortfalls(chains: Chains, ess: float, evidence_error: float) -> list[str]:
    """What is still missing for convergence, in words."""
    wanted, weight_error = chains.wanted_ess, chains.weight_errors.max()
    most_weight_error, most_evidence_error = wanted_errors(wanted)
    checks = {
        f"there are {ess:.0f} effective samples of {wanted}": ess >= wanted,
        f"R-hat is {chains.rhat:.3f}, not below {1 + 4 / wanted:.3f}": chains.rhat < 1 + 4 / wanted,
        f"the weight of a mode is uncertain by {weight_error:.2g}": weight_error <= most_weight_error,
        f"ln Z is uncertain by {evidence_error:.2g}": evidence_error <= most_evidence_error,
        f"{chains.diverged:.0%} of the trajectories diverged": chains.diverged <= _MOST_DIVERGED,
        "there are more separate modes than nuts can hold, so use sampler = dynesty": not chains.crowded,
    }
    return [complaint for complaint, passed in checks.items() if not passed]
