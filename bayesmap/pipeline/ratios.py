"""The signal-to-noise ratios of Eqs. 21 and 22 of the network paper, for an injection."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmap.data import Tiling
from bayesmap.instrument.grid import Grid, SkyTable
from bayesmap.mapmaking import TOTAL, cross_ratios
from bayesmap.models import Model
from bayesmap.simulation.joint import noise_spectra, sky_tables, strain_psds


def operator_grid(tiling: Tiling, nside: int | None) -> Grid:
    """The grid of a direct simulation. The paper's operator, at an `nside`, has the response of a segment's middle."""
    return replace(tiling.grid, span=0.0) if nside else tiling.grid


def baseline_ratios(
    injection: Model, tiling: Tiling, nside: int | None = None, tables: Sequence[SkyTable] | None = None
) -> dict[str, float]:
    """Of all baselines, as `TOTAL`, and of each: exact, by the pixel operator of an `nside`, or from known `tables`."""
    if not injection.backgrounds:
        return dict.fromkeys((TOTAL, *tiling.network.pairs), 0.0)
    tables = tables or sky_tables(injection, replace(operator_grid(tiling, nside), tolerance=1e-4), nside)
    noise = noise_spectra(injection, tiling.network, tiling.freqs)
    ratios = cross_ratios(tiling, tables, strain_psds(injection, tiling.freqs), noise)
    return {TOTAL: float(np.linalg.norm(list(ratios.values()))), **ratios}
