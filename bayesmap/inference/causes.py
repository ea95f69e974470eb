"""Why a fit is poor: which of a few changes to the model would remove its residuals."""

from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
from scipy.optimize import nnls

from bayesmap.inference.goodness import Scale, bands
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.refit import Term, Variants
from bayesmap.instrument.tdi import TDI, Units
from bayesmap.models import Background, InstrumentNoise, Isotropic, PowerLaw
from bayesmap.sphere.harmonics import MONOPOLE

_SKY_DEGREE = 12  # of the multipoles that are tried. A lone detector sees no more below 20 mHz
_LEVEL_RANGE = 300  # noise this far from the nominal power is in other units


@dataclass(frozen=True)
class Shares:
    """The shares of the smooth residuals' excess χ² that each freedom would remove."""

    noise_shape: float
    skies: dict[str, float]  # by background: any sky with its spectrum, together with the noise's shape
    steady: float  # anything that does not change with time


@dataclass(frozen=True)
class NullChannel:
    """What the spectrum of one detector's T, which is mostly noise, says about its data."""

    kinds: list[tuple[str, int]]  # the units and generations that it fits far better than the assumed ones
    level: float  # its power over the nominal noise, if that is too far off to be noise. Otherwise 1
    leaks: bool  # whether A leaks into it, as it does if the arms are less equal than assumed


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns for those combinations of `columns` (row, column) that have a length above 1."""
    lengths, axes = np.linalg.eigh(columns.T @ columns)
    kept = lengths > max(1, 1e-13 * lengths[-1])
    return columns @ (axes[:, kept] / np.sqrt(lengths[kept]))


def _columns(rows: np.ndarray) -> np.ndarray:
    return np.moveaxis(rows, 1, -1).reshape(-1, rows.shape[1])


def _freedom(variants: Variants, terms: list[Term]) -> np.ndarray:
    """Orthonormal columns (row, column) for the changes that the `terms` allow."""
    covariances, functions = variants.stacked(terms)
    return _basis(_columns(np.einsum("ektf,kfx->extf", variants.rows(covariances), functions, optimize=True)))


def _gain(residuals: np.ndarray, allowed: np.ndarray, columns: np.ndarray) -> tuple[float, int]:
    """The χ² that `columns` remove beyond the orthonormal `allowed` ones, and their number of measurable modes."""
    modes = _basis(columns - allowed @ (allowed.T @ columns))
    return float(np.sum((residuals @ modes) ** 2)), modes.shape[1]


def smooth_residuals(variants: Variants) -> tuple[dict[str, Scale], Shares]:
    """For each background, the score test for another sky with its spectrum; and what would remove the residuals."""
    likelihood, rigid = variants.likelihood, variants.terms()
    grid, model = likelihood.grid, likelihood.model
    cube = variants.rows((likelihood.power / likelihood.weights - variants.covariance)[:, :, None])[:, 0]
    residuals, on = cube.ravel(), np.broadcast_to(grid.mask, likelihood.power.shape).reshape(cube.shape)
    total = residuals @ residuals - on.sum() - 2 * np.sqrt(2 * on.sum())  # at least, so that chance hides no cause

    def share(removed: float, count: int) -> float:
        excess = removed - count
        return float(excess / max(excess, total)) if excess > 5 * np.sqrt(2 * count) + 10 else 0.0

    fitted, loose = (_freedom(variants, terms) for terms in (rigid, variants.loosened(rigid)))
    by_noise, tests, skies = np.sum((residuals @ loose) ** 2), {}, {}
    if model.backgrounds:
        responses = MONOPOLE * variants.rows(grid.responses(grid.degree(_SKY_DEGREE)))
    for background in model.backgrounds:
        spectral, _ = background.split(model.values(variants.theta)[background.name])
        columns = _columns(responses * background.spectrum.strain_psd(grid.freqs, spectral))
        tests[background.name] = Scale(*_gain(residuals, fitted, columns))
        removed, count = _gain(residuals, loose, columns)
        skies[background.name] = share(removed, count) and share(removed + by_noise, count + loose.shape[1])
    roots = on * np.sqrt(likelihood.weights)
    means = np.sum(cube * roots, axis=1) ** 2 / np.maximum(np.sum(roots**2, axis=1), 1e-300)
    return tests, Shares(share(by_noise, loose.shape[1]), skies, share(means.sum(), int(np.count_nonzero(means))))


def null_channel(exact: Likelihood, k: int) -> NullChannel:
    """Fit the mean spectrum of the T of detector `k` as if the data were of each kind in turn."""
    (grid, in_time), detector, assumed = exact.grid.few_times(6), *list(exact.grid.network)[k]
    phases, a, t = detector.arm_phase(grid.freqs), 3 * k, 3 * k + 2
    clear = TDI(2).null_depth(phases).min(axis=0) > 0.2
    if clear.sum() < 20:
        return NullChannel([], 1.0, False)
    on, weights = exact.grid.epochs.on[:, k], in_time * grid.epochs.on[:, k]
    count = exact.weights[on, 0].sum()
    of_a, of_t = (exact.power[c, c, on].sum(axis=0) / count for c in (a, t))

    def mean(values: np.ndarray) -> np.ndarray:
        return weights @ np.broadcast_to(values, (*values.shape[:-2], len(weights), len(phases))) / weights.sum()

    noises = mean(InstrumentNoise(detector=detector.name).elements(grid, 2)[t, t])
    noises *= [[detector.noise.position], [detector.noise.acceleration]]
    response = mean(Background("", PowerLaw(), Isotropic()).elements(grid, 1)[:, :, 0])
    starts = bands(grid.freqs[clear], 30, int(np.ceil(100 / count)))
    sizes = np.diff(starts, append=clear.sum())

    def fit(kind: TDI, leaks: bool) -> tuple[float, float]:
        """χ², with an error of 2% beside the statistical one, and the position noise over the nominal one."""
        expected = noises * np.abs(kind.transfer(phases) / assumed.transfer(phases)) ** 2
        columns = [of_t, *expected, of_a * response[t, t] / response[a, a], of_a * leaks]
        measured, *columns = np.add.reduceat((columns / expected.sum(axis=0))[:, clear], starts, axis=1)
        errors = (1 / (count * sizes) + 0.02**2) ** 0.5
        design = np.transpose(columns / measured / errors)
        norms = np.linalg.norm(design, axis=0) + 1e-300
        levels, length = nnls(design / norms, 1 / errors)
        return length**2, levels[0] / norms[0]

    own, plain, enough = fit(assumed, True), fit(assumed, False), 3 * len(starts) + 10
    others = {(units, n): fit(TDI(n, True, units), True) for units, n in product(get_args(Units), range(3))}
    others = {kind: fits for kind, fits in others.items() if 1 / _LEVEL_RANGE < fits[1] < _LEVEL_RANGE}
    least = min([own[0], *(chi_squared for chi_squared, _ in others.values())])
    kinds = sorted(
        (kind for kind, fits in others.items() if fits[0] < min(enough, least + 6, own[0] - 25)),
        key=lambda kind: abs(np.log(others[kind][1])),
    )
    level = float(np.median((of_t / noises.sum(axis=0))[clear]))
    off = not 1 / _LEVEL_RANGE < own[1] < _LEVEL_RANGE and not 1 / _LEVEL_RANGE < level < _LEVEL_RANGE
    return NullChannel(kinds, level if off else 1.0, bool(own[0] < enough and plain[0] > own[0] + 25))
