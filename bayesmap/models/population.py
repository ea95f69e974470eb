"""The foreground of the binaries in a catalogue that are too faint to be resolved.

A binary has h₊ = A (1 + cos² i) cos Φ and h× = 2A cos i sin Φ, and so the power W = ⟨h₊² + h×²⟩, which is
A² (1 + 6 cos² i + cos⁴ i) / 2. The integral of S_h over a band is the sum of W over the binaries in it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesmap.errors import InputError
from bayesmap.instrument import LISA, TDI, YEAR, Detector, band_limit, point_response
from bayesmap.models.skies import PixelSky
from bayesmap.models.spectra import RobsonForeground
from bayesmap.models.tabulated import Tabulated
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles
from bayesmap.sphere.harmonics import MONOPOLE
from bayesmap.sphere.quadrature import GaussGrid

AMPLITUDES = {"ldc": 1.0, "h0": 0.5, "legwork": (5 / 16) ** 0.5}
"""A over the amplitude of each convention. h0 is that of h₊ seen face-on, and LEGWORK's square is the mean of 2W."""

NSIDE = 64
"""Of a population's sky."""

_LOWEST, _HIGHEST, _STEP = 1e-6, 1.0, 1e-3  # [Hz], [Hz], and the width in ln f of the bins that power is summed in
_FREQS = _LOWEST * np.exp(_STEP * np.arange(np.log(_HIGHEST / _LOWEST) / _STEP + 1))
_MICHELSON_AET = TDI(generation=0, aet=True)


class Binaries(NamedTuple):
    """Some rows of a catalogue."""

    freqs: np.ndarray  # (binary,) [Hz], of the waves
    amplitudes: np.ndarray  # (binary,): A
    directions: np.ndarray  # (binary, xyz): ecliptic unit vectors
    cosines: np.ndarray | None = None  # (binary,): cos i. Without it, each binary is averaged over all inclinations


class Population(NamedTuple):
    """The foreground, and the numbers of binaries in the catalogue and of those that were taken out."""

    spectrum: Tabulated
    sky: PixelSky
    binaries: int
    resolved: float  # without inclinations, this is an expected number


def _confusion(freqs: np.ndarray, t_obs: float) -> np.ndarray:
    """S_h [1/Hz] of the Galaxy, from the fit for the time that is nearest to `t_obs` [s]."""
    spectrum = RobsonForeground.after(t_obs / YEAR)
    return spectrum.strain_psd(freqs, np.array([*spectrum.published.values()]))


def _mean_response(detector: Detector, freqs: np.ndarray) -> np.ndarray:
    """γ of A, E and T over the sky, (channel, freq). It is not interpolated, as that of T spans too many decades."""
    grid = GaussGrid(band_limit(detector, freqs[-1], 1e-2))
    gamma = point_response(detector, 0, freqs, *angles(grid.directions), _MICHELSON_AET)[0]
    return (
        MONOPOLE
        * grid.analyse(np.einsum("fncc->cfn", gamma).real.reshape(3, -1, *grid.directions.shape[:2]), 0)[..., 0]
    )


def squared_snr_per_power(freqs: np.ndarray, detectors: Sequence[Detector], t_obs: float) -> np.ndarray:
    """SNR² / W, (freq,), of a binary at `freqs` [Hz] after `t_obs` [s], averaged over the sky and the polarisation.

    The noise is the nominal one of the `detectors`, and the Galaxy's confusion noise after that time.
    """
    knots, total = np.geomspace(_LOWEST, 0.2, 600), 0.0
    for detector in detectors:
        response = _mean_response(detector, knots)
        noise = np.einsum("fcc->cf", detector.noise_covariance(knots, _MICHELSON_AET)).real
        duty = detector.orbit.observes(np.arange(0.5, 1000) * YEAR / 1000).mean()
        total += 2 * duty * t_obs * np.sum(response / (noise + response * _confusion(knots, t_obs)), axis=0)
    return np.exp(np.interp(np.log(freqs), np.log(knots), np.log(total)))


def _unresolved(binaries: Binaries, loudest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The power W that each binary leaves if those above the `loudest` W are taken out, and the chance that it is."""
    edge_on = binaries.amplitudes**2 / 2
    if binaries.cosines is not None:
        power = edge_on * (1 + (6 + (square := binaries.cosines**2)) * square)
        return power * (power < loudest), power >= loudest
    square = np.sqrt(8 + loudest / np.clip(edge_on, loudest / 8, loudest)) - 3  # cos² i at which it is just resolved
    return edge_on * np.sqrt(square) * (1 + (2 + square / 5) * square), 1 - np.sqrt(square)


def population(
    catalogue: Iterable[Binaries],
    band: tuple[float, float] = (_LOWEST, _HIGHEST),
    snr_cut: float = 7.0,
    t_obs: float = 4 * YEAR,
    detectors: Sequence[Detector] = (LISA,),
    smoothing: float = 0.03,
) -> Population:
    """The foreground of the binaries that stay below `snr_cut` in the `detectors` after `t_obs` [s].

    The spectrum has all their power, spread by a Gaussian whose standard deviation in ln f is `smoothing`. One sky
    serves all frequencies: each binary in the `band` [Hz] adds its SNR² to it, so it is the sky that the data show.
    """
    from scipy.ndimage import gaussian_filter1d

    weights = squared_snr_per_power(_FREQS, detectors, t_obs)
    powers, pixels, count, resolved = np.zeros(_FREQS.size), np.zeros(healpix.n_pixels(NSIDE)), 0, 0.0
    for binaries in catalogue:
        bins = np.rint(np.log(np.clip(binaries.freqs, _LOWEST, _HIGHEST) / _LOWEST) / _STEP).astype(int)
        power, chance = _unresolved(binaries, snr_cut**2 / weights[bins])
        seen = power * weights[bins] * ((binaries.freqs >= band[0]) & (binaries.freqs <= band[1]))
        powers += np.bincount(bins, power, powers.size)
        pixels += np.bincount(healpix.pixel_of(NSIDE, binaries.directions), seen, pixels.size)
        count, resolved = count + bins.size, resolved + float(chance.sum())
    if not pixels.any():
        raise InputError(
            f"of its {count} binaries, {resolved:.0f} are resolved and no other lies between {band[0]:g} and "
            f"{band[1]:g} Hz. Check the columns and their units, the band and snr_cut"
        )
    psd = gaussian_filter1d(powers, smoothing / _STEP, mode="constant", truncate=6) / (_STEP * _FREQS)
    return Population(Tabulated.from_strain_psd(_FREQS, psd), PixelSky(pixels), count, resolved)
