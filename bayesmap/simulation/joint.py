"""Draws of all components together, from the covariance of all channels of a network.

Only this sum need be positive. A sky with negative lobes has no covariance of its own, and that of a point source is
singular to within the error of the response.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from bayesmap.data.segments import Segments
from bayesmap.data.tiling import Tiling
from bayesmap.errors import InputError
from bayesmap.instrument.bases import pixel_basis
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.network import Network
from bayesmap.instrument.response import LONG_WAVE_RESPONSE
from bayesmap.instrument.sky_table import SkyTable
from bayesmap.models import InstrumentNoise, Model
from bayesmap.parallel import in_parallel

_BINS_AT_ONCE = 25_000
_KEPT_BYTES = 1.2e9  # factors up to this size are kept for further realisations
_LEAST_NOISE = 1e-6  # of the nominal power, for a detector that is given none


def refuse_unless_fixed(injection: Model) -> None:
    """Raise an error if a parameter has no value."""
    if injection.ndim:
        raise InputError(f"an injection needs a value for {', '.join(injection.names)}")


def _noise_levels(injection: Model, detector: Detector) -> np.ndarray:
    """The injected N_p and N_a of each link, (2, link)."""
    values = injection.values(np.empty(0))
    noises = [component for component in injection.components if isinstance(component, InstrumentNoise)]
    own = [noise.levels(values[noise.name]) for noise in noises if noise.detector in (None, detector.name)]
    least = _LEAST_NOISE * np.outer([detector.noise.position, detector.noise.acceleration], np.ones(6))
    return np.sum(own, axis=0) if own else least


def noise_spectra(injection: Model, network: Network, freqs: np.ndarray) -> np.ndarray:
    """The injected noise [1/Hz] of A, E and T at the nominal arms, (freq, channel)."""
    spectra = []
    for detector, tdi in network:
        mixing, levels = detector.noise_mixing(freqs, tdi), _noise_levels(injection, detector)
        powers = (mixing.real**2 + mixing.imag**2).reshape(2, -1, 6) @ levels[..., None]
        spectra.append(np.einsum("kf,kfc->fc", detector.noise.shapes(freqs), powers.reshape(2, -1, 3)))
    return np.concatenate(spectra, axis=1)


def strain_psds(injection: Model, freqs: np.ndarray) -> np.ndarray:
    """S_h [1/Hz] of each injected background, (background, freq)."""
    values = injection.values(np.empty(0))
    psds = [each.spectrum.strain_psd(freqs, each.split(values[each.name])[0]) for each in injection.backgrounds]
    return np.reshape(psds, (len(psds), len(freqs)))


def sky_tables(injection: Model, grid: Grid, nside: int | None = None) -> list[SkyTable]:
    """The response on `grid` to each injected sky: exact, or summed over the pixel centres of an `nside`."""
    values = injection.values(np.empty(0))
    skies = [(each, each.split(values[each.name])[1]) for each in injection.backgrounds]
    if nside is None:
        return [background.table(grid, spatial) for background, spatial in skies]
    pixels = pixel_basis(nside)
    return [SkyTable(grid, pixels, background.sky.maps(spatial[None], nside)[0]) for background, spatial in skies]


def amplitude_scales(injection: Model, network: Network, freqs: np.ndarray) -> np.ndarray:
    """Roughly the amplitudes [Hz^-1/2] of all channels, (freq, channel). Over them, the covariance is nearly flat."""
    psd = strain_psds(injection, freqs).sum(axis=0)[:, None]
    signal = LONG_WAVE_RESPONSE * psd * np.abs(network.gains(freqs)) ** 2
    power = noise_spectra(injection, network, freqs) + signal * (np.arange(network.size) % 3 < 2)
    if network.flexes:  # the nulls move, so they are left to the covariance
        ((detector, tdi),) = network
        power /= tdi.null_depth(detector.arm_phase(freqs)).T
    return np.sqrt(power)


def _mended(matrices: np.ndarray, signed: bool) -> np.ndarray:
    """Covariances without the negative eigenvalues that the response's error leaves where a signal drowns the noise."""
    sizes = np.sqrt(np.abs(np.einsum("...ii->...i", matrices)))
    sizes = sizes[..., None] * sizes[..., None, :]
    values, vectors = np.linalg.eigh(matrices / sizes)
    if signed and values.min() < -1e-4:
        raise InputError(
            "the negative lobes of the injected sky outweigh the noise, so no data can have its covariance. "
            "Lower omega0 or snr, or inject a sky that is nowhere negative"
        )
    return vectors * values.clip(1e-12)[..., None, :] @ vectors.conj().mT * sizes


class JointDraws:
    """Draws of an `injection` on a `grid`, in units of the `amplitude_scales`, a few moments at a time.

    `tables` are its `sky_tables` there. With `keep`, the factors of the covariance serve later draws too.
    """

    def __init__(self, injection: Model, grid: Grid, tables: Sequence[SkyTable], keep: bool = False) -> None:
        self.grid, self.scales = grid, amplitude_scales(injection, grid.network, grid.freqs)
        products = (self.scales.T[:, None] * self.scales.T)[:, :, None]
        noises = [grid.own_noise(k, _noise_levels(injection, d)) for k, d in enumerate(grid.network.detectors)]
        self._noise = np.sum(noises, axis=(0, 1)) / products
        factors = [psd / products for psd in strain_psds(injection, grid.freqs)]
        self._signed = any(background.sky.is_signed for background in injection.backgrounds)
        self._signals = list(zip(tables, factors, strict=True))
        step, changes = 1 + _BINS_AT_ONCE // len(grid.freqs), np.diff(grid.epochs.on, axis=0).any(axis=1)
        runs = np.split(np.arange(len(grid.epochs)), 1 + np.flatnonzero(changes))
        self.pieces = [
            rows for run in runs for rows in np.array_split(run, -(-len(run) // step)) if grid.epochs.on[run].any()
        ]
        size = 4 * len(grid.freqs) * np.sum((3 * grid.epochs.on.sum(axis=1) + 0.5) ** 2)
        self._root: Callable[[int], np.ndarray] = cache(self._factor) if keep and size < _KEPT_BYTES else self._factor

    def _channels(self, piece: int) -> np.ndarray:
        return np.flatnonzero(np.repeat(self.grid.epochs.on[self.pieces[piece][0]], 3))

    def _factor(self, piece: int) -> np.ndarray:
        """The lower triangle (element, row, freq) of the Cholesky factor, for the detectors that are on."""
        rows, on = self.pieces[piece], self._channels(piece)
        both, to_times = np.ix_(on, on), self.grid.shapes[1]
        noise = self._noise[both] if to_times is None else to_times[:, rows].T @ self._noise
        packed = sum((table.at(rows)[both] * factor[both] for table, factor in self._signals), noise)
        matrices = np.empty((len(rows), len(self.grid.freqs), on.size, on.size), complex)
        matrices.real, matrices.imag = np.transpose(packed, (2, 3, 1, 0)), np.transpose(packed, (2, 3, 0, 1))
        np.einsum("...ii->...i", matrices.imag)[:] = 0  # LAPACK reads only this diagonal and what is below it
        try:
            root = np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            root = np.linalg.cholesky(_mended(matrices, self._signed))
        return np.ascontiguousarray(np.moveaxis(root, (2, 3), (0, 1))[np.tril_indices(on.size)], np.complex64)

    def draw(self, piece: int, seed: Sequence[int]) -> np.ndarray:
        """Amplitudes (channel, row, freq) at the moments ``pieces[piece]``, which are zero where a detector is off."""
        root, on, rng = self._root(piece), self._channels(piece), np.random.default_rng([*seed, piece])
        white = rng.standard_normal((on.size, *root.shape[1:], 2), np.float32).view(np.complex64)[..., 0]
        drawn = np.zeros((self.grid.network.size, *root.shape[1:]), np.complex64)
        for element, i, j in zip(root, *np.tril_indices(on.size), strict=True):
            drawn[on[i]] += element * white[j]
        return drawn * np.float32(0.5**0.5)


def draw_segments(
    injection: Model, tiling: Tiling, seed: int, tables: Sequence[SkyTable] | None = None, count: int = 1
) -> Iterator[Segments]:
    """`count` independent realisations of the spectra in a `tiling`. No time series is made on the way.

    `tables` are the `sky_tables`, which are exact by default.
    """
    refuse_unless_fixed(injection)
    tables = sky_tables(injection, tiling.grid) if tables is None else tables
    draws = JointDraws(injection, tiling.grid, tables, keep=count > 1)
    for realisation in range(count):
        spectra = np.empty((len(tiling.times), len(tiling.freqs), tiling.network.size), complex)

        def fill(piece: int, spectra: np.ndarray = spectra, stream: tuple[int, int] = (seed, realisation)) -> None:
            spectra[draws.pieces[piece]] = np.moveaxis(draws.draw(piece, stream), 0, -1) * draws.scales

        list(in_parallel(fill, range(len(draws.pieces))))
        yield Segments(tiling, spectra)
