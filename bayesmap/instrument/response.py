"""The response to an unpolarised background, built from single links.

For a sky of power P(n), with ∫P = 1, the covariance of the channels is S_h(f) ∫ γ(t, f, n) P(n) dn, where
γ_IJ = ½ Σ_pol F_I conj(F_J) and n points at the source.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from bayesmap.arrays import Array, pytree
from bayesmap.instrument.constants import SPEED_OF_LIGHT
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.hermitian import pack, unpack
from bayesmap.instrument.interpolation import chebyshev_nodes, wave_degree
from bayesmap.instrument.tdi import LINKS, TDI, XYZ
from bayesmap.sphere.frames import tangents, unit_vector
from bayesmap.sphere.harmonics import complex_harmonics, lmax_of, n_modes
from bayesmap.sphere.quadrature import GaussGrid
from bayesmap.sphere.rotation import seen_from

EXACT = 1e-11
"""The relative size of the multipoles that an exact response leaves out."""

LONG_WAVE_RESPONSE = 9 / 40
"""γ of A or E with itself, in Michelson strain, for an isotropic sky and waves far longer than the arms."""


def phasor(angle: np.ndarray, size: ArrayLike = 1.0) -> np.ndarray:
    """`size` times exp(i `angle`), from the half angle's tangent, which NumPy takes ten times faster than a sine."""
    tangent, result = np.tan(angle / 2), np.empty(angle.shape, complex)
    scale = np.divide(size, 1 + (square := tangent**2))
    result.real, result.imag = scale * (1 - square), 2 * scale * tangent
    return result


def _sinc(angle: np.ndarray) -> np.ndarray:
    """sin x / x, in the same way."""
    tangent = np.tan(half := angle / 2 + 1e-100)
    return tangent / (half * (1 + tangent**2))


def link_response(positions: np.ndarray, freqs: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """δL/L of each link for a wave of unit strain, (..., freq, link, polarisation, direction).

    The spacecraft are at `positions` [m], (..., craft, xyz), and the sources in `directions`, (direction, xyz).
    """
    receiver, sender = (positions[..., None, ends, :] for ends in np.transpose(LINKS))
    length = np.linalg.norm(receiver - sender, axis=-1, keepdims=True)
    along = (receiver - sender) / length
    south, east = (along @ tangent.T for tangent in tangents(directions))
    projection = np.stack([(south**2 - east**2) / 2, south * east], axis=-2)

    half_k = np.pi * freqs[:, None, None] / SPEED_OF_LIGHT
    envelope = _sinc(half_k * (length * (1 + along @ directions.T)))
    return projection * phasor(half_k * ((receiver + sender) @ directions.T - length), envelope)[..., None, :]


def antenna_patterns(mixing: np.ndarray, spokes: np.ndarray, freqs: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """F, (..., freq, channel, polarisation, direction), of the channels with this `mixing` (freq, channel, link).

    The phase is that at the centre of the triangle, from which `spokes` [m], (..., craft, xyz), lead to the spacecraft.
    """
    links = link_response(spokes, freqs, directions)
    patterns = mixing / 2 @ links.reshape(*links.shape[:-2], -1)  # strain is δL / 2L
    return patterns.reshape(*patterns.shape[:-1], 2, -1)


def _antenna_products(
    detector: Detector, tdi: TDI, spokes: np.ndarray, freqs: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """γ, (freq, direction, channel, channel), with the spacecraft at `spokes` [m], (craft, xyz)."""
    patterns = np.moveaxis(antenna_patterns(tdi.mixing(detector.arm_phase(freqs)), spokes, freqs, directions), -1, 1)
    return 0.5 * patterns @ patterns.conj().mT


def point_response(
    detector: Detector, times: ArrayLike, freqs: ArrayLike, theta: ArrayLike, phi: ArrayLike, tdi: TDI = XYZ
) -> np.ndarray:
    """γ, complex, (time, freq, direction, channel, channel).

    At `times` [s] and `freqs` [Hz], for sources at ecliptic colatitudes `theta` and longitudes `phi` [rad].
    """
    directions = unit_vector(theta, phi).reshape(-1, 3)
    orbit = detector.orbit.spokes(np.atleast_1d(times))
    return np.stack([_antenna_products(detector, tdi, at, np.atleast_1d(freqs), directions) for at in orbit])


def band_limit(detector: Detector, fmax: float, tolerance: float = EXACT) -> int:
    """The degree beyond which the multipoles of γ are below `tolerance` of its size, up to `fmax` [Hz].

    γ is a polynomial of degree 4 in n, times plane waves across at most one arm.
    """
    return 3 + max(2, wave_degree(float(detector.arm_phase(np.asarray(fmax))), tolerance))


@lru_cache(maxsize=8)
def _multipole_table(detector: Detector, tdi: TDI, freqs: tuple[float, ...], lmax: int) -> np.ndarray:
    """Real multipoles of γ in the triangle's own axes, packed, (mode, channel, channel, freq)."""
    grid, triangle = GaussGrid(lmax + band_limit(detector, max(freqs))), detector.orbit.triangle()
    directions, table = grid.directions, []
    for batch in np.array_split(freqs, 1 + len(freqs) * directions.size // 1_000_000):
        gamma = pack(_antenna_products(detector, tdi, triangle, batch, directions.reshape(-1, 3)))
        table.append(grid.analyse(gamma.reshape(3, 3, len(batch), *directions.shape[:2]), lmax))
    return np.ascontiguousarray(np.moveaxis(np.concatenate(table, axis=2), -1, 0))


def _node_count(points: np.ndarray, phase_rate: float) -> int:
    """How many nodes fix, to rounding, a function of the `points` whose phase turns no faster than `phase_rate`."""
    return 24 + int(1.5 * phase_rate * np.ptp(points) / 2)


def _frequency_nodes(freqs: np.ndarray, phase_rate: float) -> tuple[np.ndarray, np.ndarray | None]:
    """Nodes [Hz], and the matrix (node, freq) that interpolates; or the `freqs` and None where those are fewer."""
    count = _node_count(freqs, phase_rate)
    return (freqs, None) if len(freqs) <= count else chebyshev_nodes(freqs, count)


def segment_moments(times: np.ndarray, span: ArrayLike, phase_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Moments (offset, time) [s] and shares (offset,) that average over `span` [s] around each of the `times`."""
    offsets, shares = legendre.leggauss(int(np.ceil(1 + phase_rate * np.max(span))))
    return times + offsets[:, None] * np.divide(span, 2), shares / 2


def _time_nodes(times: np.ndarray, span: ArrayLike, phase_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes [s], and the matrix (node, time) from there to the mean over `span` [s] around each of the `times`."""
    moments, shares = segment_moments(times, span, phase_rate)
    if moments.size <= (count := _node_count(moments, phase_rate)):
        return moments.ravel(), np.kron(shares[:, None], np.eye(len(times)))
    nodes, polynomials = chebyshev_nodes(moments, count)
    return nodes, shares @ polynomials


@pytree
@dataclass(frozen=True, eq=False)
class SkyResponse:
    """∫ γ P dn at a set of times and frequencies, as a linear function of the weights of some basis skies.

    A rigid constellation only rotates, so each sky is turned into its axes and meets one table that is fixed in time.
    Both are smooth, and are held at no more nodes than they need.
    """

    views: Array  # (sky, time node, mode): the multipoles of each basis sky, in the triangle's axes
    table: Array  # (mode, channel, channel, freq node)
    to_times: Array | None  # (time node, time), unless the nodes are the times
    to_freqs: Array | None  # (freq node, freq), likewise
    gain: Array  # (freq,): the channels' power over that of their Michelson strains

    def __call__(self, weights: Array) -> Array:
        """The packed response (..., channel, channel, time, freq) to the sum of the skies with `weights` (..., sky)."""
        xp = weights.__array_namespace__()
        view = xp.tensordot(weights, self.views, axes=1)
        response = xp.einsum("...tm,mijf->...ijtf", view, self.table, optimize="greedy")
        if self.to_times is not None:
            response = self.to_times.T @ response
        if self.to_freqs is not None:
            response = response @ self.to_freqs
        return self.gain * response

    @property
    def size(self) -> int:
        """The number of elements in the responses to all basis skies."""
        return 9 * len(self.views) * self.gain.size * (self.views if self.to_times is None else self.to_times).shape[1]


def sky_response(
    detector: Detector, times: np.ndarray, freqs: np.ndarray, skies: np.ndarray, tdi: TDI = XYZ, span: ArrayLike = 0.0
) -> SkyResponse:
    """The response to `skies` (sky, mode), real ecliptic multipoles, averaged over `span` [s] around each time."""
    lmax, orbit = lmax_of(skies.shape[-1]), detector.orbit
    turn_rate = 2 * lmax * 2 * np.pi / orbit.period  # the triangle's normal goes round, and it spins about that
    time_nodes, to_times = _time_nodes(orbit.fold(times), span, turn_rate)
    views = seen_from(orbit.axes(time_nodes), skies)
    if len(times) <= len(time_nodes):
        views, to_times = np.tensordot(to_times.T, views, axes=1), None
    freq_nodes, to_freqs = _frequency_nodes(freqs, 3 * detector.arm_phase(np.ones(1))[0])
    table = _multipole_table(detector, tdi.as_michelson(), tuple(freq_nodes), lmax)
    gain = np.abs(tdi.transfer(detector.arm_phase(freqs))) ** 2
    return SkyResponse(np.ascontiguousarray(np.swapaxes(views, 0, 1)), table, to_times, to_freqs, gain)


def harmonic_response(
    detector: Detector, times: ArrayLike, freqs: ArrayLike, lmax: int, tdi: TDI = XYZ, span: float = 0.0
) -> np.ndarray:
    """γ_lm = ∫ γ Y_lm dn for the complex ecliptic harmonics, (time, freq, channel, channel, mode).

    (l, m) is at index l² + l + m, and the sky Σ a_lm Y_lm has the response Σ a_lm γ_lm. The result is averaged over
    `span` [s] around each of the `times` [s]. It is large: for a given sky, `sky_response` needs far less.
    """
    basis = np.eye(n_modes(lmax))
    response = sky_response(detector, np.atleast_1d(times), np.atleast_1d(freqs), basis, tdi, span)
    return np.stack([unpack(packed) for packed in response(basis)], axis=-1) @ complex_harmonics(lmax)
