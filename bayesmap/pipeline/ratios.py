"""The signal-to-noise ratios of Eqs. 21 and 22 of the network paper, for an injection."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmap.data import Tiling
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.mapmaking import TOTAL, cross_ratios
from bayesmap.mapmaking.maker import operator_grid
from bayesmap.models import Model
from bayesmap.simulation.joint import noise_spectra, sky_tables, strain_psds


def operator_tables(injection: Model, tiling: Tiling, nside: int | None, tolerance: float = 0.0) -> list[SkyTable]:
    """The `sky_tables` of a direct simulation: exact, or by the paper's operator at an `nside`."""
    grid = operator_grid(tiling, bool(nside), bool(nside))
    return sky_tables(injection, replace(grid, tolerance=max(tolerance, grid.tolerance)), nside)


def baseline_ratios(
    injection: Model, tiling: Tiling, nside: int | None = None, tables: Sequence[SkyTable] | None = None
) -> dict[str, float]:
    """Of all baselines, as `TOTAL`, and of each: exact, by the pixel operator of an `nside`, or from known `tables`."""
    if not injection.backgrounds:
        return dict.fromkeys((TOTAL, *tiling.network.pairs), 0.0)
    tables = tables or operator_tables(injection, tiling, nside, 1e-3)
    noise = noise_spectra(injection, tiling.network, tiling.freqs)
    ratios = cross_ratios(tiling, tables, strain_psds(injection, tiling.freqs), noise)
    return {TOTAL: float(np.linalg.norm(list(ratios.values()))), **ratios}
