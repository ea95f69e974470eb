"""How far the data narrowed the prior on each multipole of a fitted sky, and how much of that they measure directly.

A power that is nowhere negative ties its multipoles together. So the posterior can be narrow at degrees to which the
detector is blind, and its width alone does not tell measured structure from the prior's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesmap.data.tiling import Tiling
from bayesmap.inference.sky import SkyPosterior
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import whitened_rows
from bayesmap.models import Model
from bayesmap.sphere.harmonics import angular_power, lmax_of, n_modes

_PRIOR_DRAWS = 2000  # they give the prior's width at l = 1 to 1%, and better above
_PINNED = 1e-10  # a_lm that the prior spreads less than this are fixed but for rounding
_STEP = 1e-5  # of the derivatives, in standard deviations of the prior
_TIMES_PER_DEGREE, _FREQS = 6, 24  # quadrature nodes
_VALUES_AT_ONCE = 2_000_000


class Narrowing(NamedTuple):
    """Standard deviations of the a_lm over the prior's, pooled over m. They are 1 where the prior leaves no freedom."""

    l: np.ndarray  # (degree,), from 1
    posterior: np.ndarray  # (degree,): of the samples
    direct: np.ndarray  # (degree,): from the likelihood's Fisher matrix, were the a_lm independent in the prior
    modes: np.ndarray  # (degree,): how many of the 2l + 1 that matrix measures: the shares of variance it removes
    prior_std: np.ndarray  # (degree,): the prior's own, with ∫P = 1

    @property
    def measured(self) -> list[int]:
        """The degrees of which the data measure at least one mode directly."""
        return self.l[self.modes >= 1].tolist()


def _changes(
    model: Model, theta: np.ndarray, steps: np.ndarray, spreads: dict[str, np.ndarray], grid: Grid
) -> Iterator[np.ndarray]:
    """The covariance at `theta`, and then its linear change with each of the `steps` and each of the a_lm's `spreads`.

    All are packed, (channel, channel, change, time, freq).
    """
    covariance, values = model.covariance(grid), model.values(theta)
    yield covariance(theta)[:, :, None]
    for step in _STEP * steps:
        yield (covariance(theta + step) - covariance(theta - step))[:, :, None] / (2 * _STEP)
    for background in model.backgrounds:
        if (spread := spreads.get(background.name)) is not None:
            psd = background.spectrum.strain_psd(grid.freqs, background.split(values[background.name])[0])
            yield grid.responses(lmax_of(1 + spread.size))[:, :, 1:] * (
                grid.mask[:, :, None] * spread[:, None, None] * psd
            )


def _fisher(changes: Iterator[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Σ w tr(C⁻¹ δC_a C⁻¹ δC_b), (change, change), of `_changes` with the `weights` (time, freq)."""
    covariance, stacked = next(changes)[:, :, 0], np.concatenate(list(changes), axis=2)
    rows = whitened_rows(covariance, stacked, weights).reshape(-1, stacked.shape[2])
    return rows.T @ rows


def _variance_left(
    model: Model, theta: np.ndarray, tiling: Tiling, std: np.ndarray, spreads: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """By sky, the share (mode,) of each a_lm's prior variance that the likelihood, linearised at `theta`, leaves.

    The prior is taken as Gaussian and independent: with `std` (parameter,) for the noise and the spectra, and with the
    `spreads` (mode,) for the a_lm of each sky.
    """
    coarse, of_skies = tiling.few_nodes(3, _FREQS)[0], model.sky_names
    degrees = {b.name: coarse.degree(b.sky.degree) for b in model.backgrounds if b.name in spreads}
    grid, weights = tiling.few_nodes(max(24, _TIMES_PER_DEGREE * max(degrees.values())), _FREQS)
    seen = {name: spreads[name][1 : n_modes(degree)] for name, degree in degrees.items()}
    steps = np.diag(std)[[name not in of_skies for name in model.names]]
    ends = np.cumsum([len(steps), *map(len, seen.values())])
    count = min(len(weights), 1 + grid.network.size**2 * weights.size * ends[-1] // _VALUES_AT_ONCE)
    fisher = sum(
        _fisher(_changes(model, theta, steps, seen, grid.at(rows)), weights[rows])
        for rows in np.array_split(np.arange(len(weights)), count)
    )
    gains, axes = np.linalg.eigh(fisher)  # in units of the prior, whose own Fisher matrix is then the identity
    shares = np.split(axes**2 @ (1 / (1 + gains.clip(0))), ends)[1:-1]
    return {
        name: np.pad(share, (1, spreads[name].size - 1 - share.size), constant_values=1)
        for name, share in zip(seen, shares, strict=True)
    }


def _pooled(prior: np.ndarray, posterior: np.ndarray, left: np.ndarray) -> Narrowing:
    """From the standard deviations of the real a_lm, and the `_variance_left`, each (mode,)."""
    widths = np.sqrt(angular_power(np.stack([prior, posterior, prior * np.sqrt(left)])))[:, 1:]
    ratios = np.divide(widths[1:], widths[0], out=np.ones_like(widths[1:]), where=widths[0] > _PINNED)
    l = 1 + np.arange(widths.shape[1])
    return Narrowing(l, ratios[0], ratios[1], np.add.reduceat((1 - left).clip(0), l**2), widths[0])


def narrowing(model: Model, best: np.ndarray, tiling: Tiling, skies: Sequence[SkyPosterior]) -> dict[str, Narrowing]:
    """The narrowing of each fitted one of the `skies` of `model`, by name, for data in `tiling`.

    `best` (parameter,) is the best fit. The prior's widths come from draws with a fixed seed.
    """
    if not (fitted := {sky.background.name: sky for sky in skies if sky.is_free}):
        return {}
    draws = model.prior_transform(np.random.default_rng(0).random((_PRIOR_DRAWS, model.ndim)))
    values = model.values(draws)
    spreads = {name: SkyPosterior(sky.background, values[name]).multipoles.std(axis=0) for name, sky in fitted.items()}
    left = _variance_left(model, best, tiling, draws.std(axis=0), spreads)
    return {name: _pooled(spreads[name], sky.multipoles.std(axis=0), left[name]) for name, sky in fitted.items()}
