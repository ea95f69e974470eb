"""Time series of noise and backgrounds.

Every component is first drawn as the spectrum of the whole series in Michelson A, E and T. Their sum is then filtered
into the channels that are asked for, so one seed gives the same realisation in all of them.
"""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import iadd

import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

from bayesmap.arrays import Array, jit, jnp
from bayesmap.data.series import TimeSeries
from bayesmap.errors import InputError
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.hermitian import cholesky
from bayesmap.instrument.response import SkyResponse, band_limit, sky_response
from bayesmap.instrument.tdi import TDI, XYZ
from bayesmap.models import Background, Component, Model, Sky

LOWEST_FREQUENCY = 5e-6
"""Spectra are held flat below this frequency [Hz]. Left to rise, they would drown the band in rounding errors."""

HIGHEST_FREQUENCY = 0.5
"""Backgrounds are simulated up to this frequency [Hz], and noise up to the Nyquist frequency."""

_MICHELSON_AET = TDI(generation=0, aet=True)
_BLOCKS_AT_ONCE = 32


def _complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Circular Gaussian numbers with ⟨|x|²⟩ = 1."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * np.sqrt(0.5)


def _chunks(size: int, step: int = 4096) -> Iterator[slice]:
    return (slice(at, at + step) for at in range(0, size, step))


def _noise_amplitudes(
    detector: Detector, levels: np.ndarray, freqs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Amplitudes [Hz^-1/2], (channel, freq), from twelve independent sources with the `levels` N_p and N_a."""
    amplitudes = np.empty((3, len(freqs)), complex)
    for chunk in _chunks(len(freqs)):
        sizes = np.sqrt(levels[:, None] * detector.noise.shapes(freqs[chunk]))
        sources = _complex_normal(rng, *sizes.shape, 6) * sizes[..., None]
        mixing = detector.noise_mixing(freqs[chunk], _MICHELSON_AET)
        amplitudes[:, chunk] = np.einsum("kfcs,kfs->cf", mixing, sources)
    return amplitudes


@jit
def _correlate(response: SkyResponse, white: Array) -> Array:
    """Give `white` numbers (block, freq, channel) the covariance of the response to its one sky."""
    return (cholesky(response(jnp.ones(1))) * white[..., None, :]).sum(axis=-1)


def _modulated_series(
    detector: Detector, sky: Sky, values: np.ndarray, start: float, size: int, fs: float, rng: np.random.Generator
) -> np.ndarray:
    """A series (channel, `size`) from `start` [s] whose covariance [1/Hz] is the moving response to the `sky`.

    It is a sum of half-overlapping blocks with sine windows. They barely leak, because the response is nearly flat in
    frequency: the steep spectrum is applied afterwards, to the whole series.
    """
    hop = 2 ** max(2, round(np.log2(fs * min(detector.orbit.period / 1000, 3e4))))
    freqs = fft.rfftfreq(2 * hop, 1 / fs)
    freqs = np.maximum(freqs[freqs <= HIGHEST_FREQUENCY], LOWEST_FREQUENCY)
    multipoles = sky.multipoles(values, int(min(sky.degree, band_limit(detector, freqs[-1]))))
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) * np.sqrt(hop * fs)
    blocks = np.arange(-(-(size // hop + 2) // _BLOCKS_AT_ONCE) * _BLOCKS_AT_ONCE).reshape(-1, _BLOCKS_AT_ONCE)
    halves = np.zeros((3, blocks.size + 1, hop))
    for batch in blocks:
        response = sky_response(detector, start + batch * hop / fs, freqs, multipoles[None], _MICHELSON_AET)
        spectra = _correlate(response, _complex_normal(rng, len(batch), len(freqs), 3))
        pieces = fft.irfft(np.moveaxis(np.asarray(spectra), -1, 0), 2 * hop) * window
        halves[:, batch] += pieces[..., :hop]
        halves[:, batch + 1] += pieces[..., hop:]
    return halves.reshape(3, -1)[:, hop : hop + size]


def simulate(
    injection: Model, duration: float, fs: float, seed: int, start: float = 0.0, tdi: TDI = XYZ
) -> list[TimeSeries]:
    """One series for each detector, of `duration` [s] from `start` [s], sampled at `fs` [Hz].

    All parameters of the `injection` must be fixed. Each component draws from a stream that depends only on `seed` and
    its name, so adding one leaves the others as they were.
    """
    if injection.ndim:
        raise InputError(f"an injection needs a value for {', '.join(injection.names)}")
    (detector,), count = injection.detectors, round(duration * fs)
    size = 2 * fft.next_fast_len(count // 2 + count // 100 + 1, real=True)  # longer, so that the ends do not join up
    freqs = fft.rfftfreq(size, 1 / fs)
    floored = np.maximum(freqs, LOWEST_FREQUENCY)

    def amplitudes(component: Component, values: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([seed, zlib.crc32(component.name.encode())])
        if not isinstance(component, Background):
            return _noise_amplitudes(detector, 10**values, floored, rng)
        spectral, spatial = component.split(values)
        drawn = fft.rfft(_modulated_series(detector, component.sky, spatial, start, size, fs, rng), workers=-1)
        drawn *= np.sqrt(component.spectrum.strain_psd(floored, spectral) * 2 / (size * fs))
        return drawn

    with ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        total = reduce(iadd, pool.map(amplitudes, injection.components, injection.values(np.empty(0)).values()))
    for chunk in _chunks(len(freqs)):
        filtered = total[:, chunk] * (tdi.transfer(detector.arm_phase(freqs[chunk])) * np.sqrt(size * fs / 2))
        total[:, chunk] = tdi.rotation @ _MICHELSON_AET.rotation.T @ filtered
    return [TimeSeries(detector, tdi, fft.irfft(total, size, overwrite_x=True, workers=-1)[:, :count], fs, start)]
