"""From segment spectra to maps, and to a verdict on whether they describe the data."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayesmap.data.segments import Segments
from bayesmap.data.tiling import Tiling
from bayesmap.errors import InputError
from bayesmap.instrument.bases import Basis, Harmonics, Points
from bayesmap.instrument.grid import Grid, Pair
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.mapmaking.equations import Equations
from bayesmap.mapmaking.estimate import SINGULAR, MapEstimate
from bayesmap.mapmaking.forecast import spectral_shape
from bayesmap.mapmaking.levels import Levels, loudest_segment, refuse_unless_mappable
from bayesmap.mapmaking.radiometer import Radiometer, for_all_harmonics, noise_of
from bayesmap.mapmaking.scatter import excess_covariance

log = logging.getLogger(__name__)

TOTAL = "total"
"""The name of all baselines together."""

FURTHER_DEGREES = 2
"""The harmonics beyond the basis in which the residuals are looked for."""

MOST_BYTES = 3e9
"""For the matrices of all maps together."""

_PIXEL_TOLERANCE = 1e-5  # points stand for a sky far less well than this
_WAITING_BYTES = 4e8  # of the realisations that share one evaluation of the response


class Misfit(NamedTuple):
    """Signs that the sky has structure beyond the basis, in the residuals of the unregularised map."""

    chi_squared: float  # that the `FURTHER_DEGREES` would remove. A pixel basis has none
    degrees_of_freedom: int
    peak: float  # the highest point of the residuals' radiometer map, in σ
    p_value: float  # the chance of either under noise alone


@dataclass(frozen=True, eq=False)
class NetworkMaps:
    """The maps of each baseline, by names such as ``lisa+taiji``, and of all together, as `TOTAL`."""

    estimates: dict[str, MapEstimate]
    radiometer: Radiometer
    misfit: Misfit
    loudest: tuple[float, float]  # `loudest_segment`, which tells of a glitch


def refuse_if_too_large(size: int, baselines: int) -> None:
    """Raise an error if a basis of this `size` does not fit in `MOST_BYTES`."""
    matrices = 4 * baselines + 10
    if (needed := 8.0 * matrices * size**2) > MOST_BYTES:
        most = int(np.sqrt(MOST_BYTES / (8 * matrices)))
        raise InputError(
            f"the matrices of {size} coefficients would take {needed / 1e9:.3g} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:g} GB. Lower lmax to {int(most**0.5) - 1} or, "
            f"in the pixel basis, nside to {int((most / 12) ** 0.5)}"
        )


def operator_grid(tiling: Tiling, in_pixels: bool, instantaneous: bool) -> Grid:
    """The grid on which a map's response is taken, as `make_maps` describes it."""
    tolerance = _PIXEL_TOLERANCE if in_pixels else tiling.grid.tolerance
    return replace(tiling.grid, span=0.0 if instantaneous else tiling.span, tolerance=tolerance)


def _beyond(wide: MapEstimate, size: int) -> tuple[float, int]:
    """χ² and its degrees of freedom, of the elements of `wide` from `size` on, once those before are fitted."""
    fisher = wide.fisher
    absorbed = fisher[size:, :size] @ np.linalg.pinv(fisher[:size, :size], SINGULAR, hermitian=True)
    leftover = np.hstack([-absorbed, np.eye(len(absorbed))])
    variances, axes = np.linalg.eigh(leftover @ (fisher if wide.excess is None else fisher + wide.excess) @ leftover.T)
    seen = variances > 1e3 * SINGULAR * fisher.diagonal().max()
    return float(np.sum((leftover @ wide.dirty[0] @ axes[:, seen]) ** 2 / variances[seen])), int(seen.sum())


def _radiometers(
    equations: Equations, pairs: list[Pair], data: Segments, levels: Levels, total: MapEstimate
) -> tuple[Radiometer, Radiometer]:
    """Of the data, and of what the best fit leaves of them."""
    fine, best = for_all_harmonics(equations, pairs), replace(total, keep=1.0, clamp=False).clean()[0]
    loudness = np.linalg.norm(best) * np.sqrt(total.singular_values[0])
    model = SkyTable(replace(fine.grid, tolerance=min(fine.grid.tolerance, 0.1 / loudness)), total.basis, best)
    boost = levels.boost[: len(fine.shape)]
    dirty, _ = fine.solve([fine.project(data.spectra, boost, less) for less in (None, model)], with_fisher=False)
    noise = noise_of(fine, pairs)
    whole, residual = np.sum(list(dirty.values()), axis=0)
    return Radiometer(whole, *noise), Radiometer(residual / np.sqrt(max(1, total.inflation)), *noise)


def _misfit(wide: MapEstimate, size: int, residual: Radiometer) -> Misfit:
    chi_squared, freedom = _beyond(wide, size) if wide.basis.size > size else (0.0, 0)
    peak = residual.peak
    chances = [np.exp(peak.log_p_value), *[chdtrc(freedom, chi_squared)] * bool(freedom)]
    return Misfit(chi_squared, freedom, peak.omega / peak.sigma, float(min(1, len(chances) * min(chances))))


def make_maps(
    data: Segments,
    basis: Basis,
    alpha: float,
    fref: float = 1e-3,
    further: Iterable[Segments] = (),
    instantaneous: bool = False,
) -> NetworkMaps:
    """The maps in a `basis` of a background with Ω ∝ f^`alpha`, at `fref` [Hz].

    `further` realisations in the same tiling are weighted like the `data`. With `instantaneous`, the response is that
    of each segment's middle, as in the network paper, and nothing is lost while light crosses a baseline.
    """
    tiling = data.tiling
    refuse_unless_mappable(tiling)
    refuse_if_too_large(basis.size, len(tiling.network.pairs))
    grid, levels = operator_grid(tiling, isinstance(basis, Points), instantaneous), Levels.of(data)
    wide = Harmonics(basis.degree + FURTHER_DEGREES) if isinstance(basis, Harmonics) else basis
    equations = Equations(grid, wide, spectral_shape(tiling.freqs, alpha, fref), levels.power, tiling.weight)

    log.info("summing the dirty maps and the Fisher matrices")
    first, rest = equations.project(data.spectra, levels.boost), (equations.project(each.spectra) for each in further)
    at_once = 1 + int(_WAITING_BYTES / sum(part.nbytes for part in first))
    dirty, fisher = equations.solve([first, *islice(rest, at_once - 1)])
    while batch := list(islice(rest, at_once)):
        more, _ = equations.solve(batch, with_fisher=False)
        dirty = {pair: np.concatenate([dirty[pair], more[pair]]) for pair in dirty}
        log.info("%d realisations are mapped", len(next(iter(dirty.values()))))

    pairs, names = list(dirty), [name for name, pair in tiling.network.pairs.items() if pair in dirty]
    excess = excess_covariance(equations, data, levels, pairs)
    dirties, fishers = ([*each.values(), np.sum(list(each.values()), axis=0)] for each in (dirty, fisher))
    whole = dict(zip([*names, TOTAL], map(partial(MapEstimate, wide), dirties, fishers, excess), strict=True))
    estimates = {name: each.within(basis) for name, each in whole.items()}
    log.info("making the radiometer map")
    radiometer, residual = _radiometers(equations, pairs, data, levels, estimates[TOTAL])
    return NetworkMaps(
        estimates, radiometer, _misfit(whole[TOTAL], basis.size, residual), loudest_segment(data, levels)
    )
