"""Time series of noise and backgrounds.

They are first drawn as the spectrum of the whole series in Michelson A, E and T. That is then filtered into the
channels that are asked for, so one seed gives the same realisation in all of them. With arms that flex there is no such
filter, and the balanced channels are drawn themselves.
"""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from scipy import fft

from bayesmap.arrays import Array, jit, jnp
from bayesmap.data.balancing import recombined
from bayesmap.data.series import TimeSeries
from bayesmap.data.tiling import refuse_unknown_orbit
from bayesmap.instrument.constants import SPEED_OF_LIGHT
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import cholesky
from bayesmap.instrument.network import Epochs, Network, channels
from bayesmap.instrument.response import SkyResponse, band_limit, sky_response
from bayesmap.instrument.tdi import TDI, XYZ, spun
from bayesmap.models import Background, Component, InstrumentNoise, Model, Sky
from bayesmap.parallel import in_parallel, slices
from bayesmap.simulation.gaps import Gaps, observing
from bayesmap.simulation.joint import JointDraws, amplitude_scales, refuse_unless_fixed, sky_tables

LOWEST_FREQUENCY = 5e-6
"""Spectra are held flat below this frequency [Hz]. Left to rise, they would drown the band in rounding errors."""

HIGHEST_FREQUENCY = 0.5
"""Backgrounds are simulated up to this frequency [Hz], and noise up to the Nyquist frequency."""

_MICHELSON_AET = TDI(generation=0, aet=True)
_BLOCKS_AT_ONCE = 32
_HOP = 3e4  # [s] between the blocks of a background, to the nearest power of two in samples


def _complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Circular Gaussian numbers with ⟨|x|²⟩ = 1."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * np.sqrt(0.5)


def _chunks(size: int) -> list[slice]:
    return slices(size, 4096)


def _noise_amplitudes(
    detector: Detector, levels: np.ndarray, freqs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Amplitudes [Hz^-1/2], (channel, freq), from twelve independent sources with the `levels` (2, link)."""
    amplitudes = np.empty((3, len(freqs)), complex)

    def fill(job: tuple[slice, np.ndarray]) -> None:
        chunk, sources = job
        sources *= np.sqrt(detector.noise.shapes(freqs[chunk]))[..., None] * np.sqrt(levels)[:, None]
        amplitudes[:, chunk] = np.einsum("kfcs,kfs->cf", detector.noise_mixing(freqs[chunk], _MICHELSON_AET), sources)

    list(in_parallel(fill, ((own, _complex_normal(rng, 2, len(freqs[own]), 6)) for own in _chunks(len(freqs)))))
    return amplitudes


@jit
def _correlate(response: SkyResponse, white: Array) -> Array:
    """Give `white` numbers (block, freq, channel) the covariance of the response to its one sky."""
    return (cholesky(response(jnp.ones(1))) * white[..., None, :]).sum(axis=-1)


def _block_frequencies(hop: int, fs: float) -> np.ndarray:
    return np.maximum(fft.rfftfreq(2 * hop, 1 / fs), LOWEST_FREQUENCY)


def _spliced(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int], hop: int, fs: float
) -> np.ndarray:
    """A series of this `shape` (channel, sample), as a sum of half-overlapping blocks with sine windows.

    Each of the `batches` has the numbers of some blocks, and their amplitudes (channel, block, freq). The blocks barely
    leak if those are nearly flat in frequency: a steep spectrum is applied afterwards, to the whole series.
    """
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) * np.sqrt(hop * fs)
    halves = np.zeros((shape[0], shape[1] // hop + 3 + _BLOCKS_AT_ONCE, hop))
    for blocks, amplitudes in batches:
        pieces = fft.irfft(amplitudes, 2 * hop, workers=-1) * window
        halves[:, blocks] += pieces[..., :hop]
        halves[:, blocks + 1] += pieces[..., hop:]
    return halves.reshape(shape[0], -1)[:, hop : hop + shape[1]]


def _modulated_series(
    detector: Detector, sky: Sky, values: np.ndarray, start: float, size: int, fs: float, rng: np.random.Generator
) -> np.ndarray:
    """A series (channel, `size`) from `start` [s] whose covariance [1/Hz] is the moving response to the `sky`."""
    hop = 2 ** max(2, round(np.log2(fs * _HOP)))
    freqs = (freqs := _block_frequencies(hop, fs))[freqs <= HIGHEST_FREQUENCY]
    multipoles = sky.multipoles(values, int(min(sky.degree, band_limit(detector, freqs[-1]))))

    def drawn(job: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        blocks, white = job
        response = sky_response(detector, start + blocks * hop / fs, freqs, multipoles[None], _MICHELSON_AET)
        return blocks, np.moveaxis(np.asarray(_correlate(response, white)), -1, 0)

    batches = np.arange(-(-(size // hop + 2) // _BLOCKS_AT_ONCE) * _BLOCKS_AT_ONCE).reshape(-1, _BLOCKS_AT_ONCE)
    jobs = ((blocks, _complex_normal(rng, len(blocks), len(freqs), 3)) for blocks in batches)
    return _spliced(in_parallel(drawn, jobs), (3, size), hop, fs)


def _one_by_one(injection: Model, start: float, size: int, fs: float, seed: int) -> Iterator[np.ndarray]:
    """The amplitudes (channel, freq) of a lone detector, with a random stream for each component."""
    (detector,), freqs = injection.detectors, np.maximum(fft.rfftfreq(size, 1 / fs), LOWEST_FREQUENCY)
    total = np.zeros((3, len(freqs)), complex)

    def add(component: Component, values: np.ndarray) -> None:
        rng = np.random.default_rng([seed, zlib.crc32(component.name.encode())])
        if isinstance(component, InstrumentNoise):
            total[:] += _noise_amplitudes(detector, component.levels(values), freqs, rng)
            return
        assert isinstance(component, Background)
        spectral, spatial = component.split(values)
        colour = np.sqrt(component.spectrum.strain_psd(freqs, spectral) * 2 / (size * fs))
        flat = _modulated_series(detector, component.sky, spatial, start, size, fs, rng)
        for amplitudes, channel in zip(total, flat, strict=True):
            amplitudes += colour * fft.rfft(channel)

    for component, values in zip(injection.components, injection.values(np.empty(0)).values(), strict=True):
        add(component, values)
    yield total


def _together(injection: Model, tdi: TDI, start: float, size: int, fs: float, seed: int) -> Iterator[np.ndarray]:
    """The amplitudes (channel, freq) of each detector, from the covariance of all components and channels."""
    network = Network.of(injection.detectors, tdi)
    # Blocks must be short against a spin, and long against the time that light takes between the detectors.
    spins = [0.08 / rate for detector in network.detectors if (rate := detector.orbit.spin_rate)]
    centres = np.array([detector.orbit.centres(np.zeros(1))[0] for detector in network.detectors])
    delay = np.linalg.norm(centres[:, None] - centres, axis=-1).max() / SPEED_OF_LIGHT
    hop = 2 ** max(2, round(np.log2(fs * max(min([_HOP, *spins]), 40 * delay))))
    times, freqs = start + np.arange(size // hop + 2) * hop / fs, _block_frequencies(hop, fs)
    freqs, repeats = np.unique(freqs, return_inverse=True)  # the lowest frequency stands for all below it
    times = np.minimum(times, network.detectors[0].orbit.known[1] + hop / fs)  # beyond the part that is kept
    on = np.transpose(
        [d.orbit.observes(times - hop / fs) | d.orbit.observes(times + hop / fs) for d in network.detectors]
    )
    grid = Grid(network, Epochs.at(times, on), freqs[freqs <= HIGHEST_FREQUENCY])
    draws = JointDraws(injection, grid, sky_tables(injection, grid))

    def drawn(piece: int) -> tuple[np.ndarray, np.ndarray]:
        blocks, rng = draws.pieces[piece], np.random.default_rng([seed, 1, piece])
        only_noise = _complex_normal(rng, network.size, len(blocks), len(freqs) - len(grid.freqs))
        return blocks, np.concatenate([draws.draw(piece, [seed, 0]), only_noise], axis=-1)[..., repeats]

    flat = _spliced(in_parallel(drawn, range(len(draws.pieces))), (network.size, size), hop, fs)
    freqs = np.maximum(fft.rfftfreq(size, 1 / fs), LOWEST_FREQUENCY)
    for k, detector in enumerate(network.detectors):
        own, alone = flat[channels(k)], Network.of([detector], tdi)
        if rate := detector.orbit.spin_rate:
            for chunk in _chunks(size):
                own[:, chunk] = spun(own[:, chunk], rate * (start + np.arange(*chunk.indices(size)) / fs))
        amplitudes, chunks = fft.rfft(own, workers=-1), _chunks(len(freqs))
        scales = in_parallel(partial(amplitude_scales, injection, alone), (freqs[chunk] for chunk in chunks))
        for chunk, scale in zip(chunks, scales, strict=True):
            amplitudes[:, chunk] *= scale.T * np.sqrt(2 / (size * fs))
        yield amplitudes


def _filtered(amplitudes: np.ndarray, detector: Detector, tdi: TDI, size: int, fs: float) -> np.ndarray:
    """Michelson A, E and T (channel, freq) turned into the channels of `tdi`, in place."""
    freqs = fft.rfftfreq(size, 1 / fs)
    for chunk in _chunks(len(freqs)):
        filtered = amplitudes[:, chunk] * tdi.transfer(detector.arm_phase(freqs[chunk]))
        amplitudes[:, chunk] = tdi.rotation @ _MICHELSON_AET.rotation.T @ filtered
    return amplitudes


def simulate(
    injection: Model,
    duration: float,
    fs: float,
    seed: int,
    start: float = 0.0,
    tdi: TDI = XYZ,
    gaps: Gaps | None = None,
) -> list[TimeSeries]:
    """A series for each detector, of `duration` [s] from `start` [s], sampled at `fs` [Hz], with NaN while it is off.

    All parameters of the `injection` must be fixed. For one rigid detector that does not spin, and skies that are
    nowhere negative, each component draws from a stream that depends only on `seed` and its name. Adding one then
    leaves the others as they were. `gaps` always leave the other samples as they were.
    """
    refuse_unless_fixed(injection)
    (first, *others), count = injection.detectors, round(duration * fs)
    refuse_unknown_orbit(first, start, duration)
    present = [observing(detector, start, count, fs, seed, gaps) for detector in injection.detectors]
    size = 2 * fft.next_fast_len(count // 2 + count // 100 + 1, real=True)  # longer, so that the ends do not join up
    flexes, signed = first.orbit.flexes, any(background.sky.is_signed for background in injection.backgrounds)
    drawn = Network.of([first], tdi).tdis[0] if flexes else _MICHELSON_AET
    if others or flexes or signed or first.orbit.spin_rate:
        totals = _together(injection, drawn, start, size, fs, seed)
    else:
        totals = _one_by_one(injection, start, size, fs, seed)
    series = []
    for detector, on, total in zip(injection.detectors, present, totals, strict=True):
        total = total if flexes else _filtered(total, detector, tdi, size, fs)
        values = fft.irfft(total, size, overwrite_x=True, workers=-1)[:, :count]
        values *= np.sqrt(size * fs / 2)
        values[:, ~on] = np.nan
        series.append(recombined(TimeSeries(detector, drawn if flexes else tdi, values, fs, start), tdi))
    return series
