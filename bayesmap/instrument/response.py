"""The response to an unpolarised background, built from single links.

For a sky of power P(n), with ∫P = 1, the covariance of the channels is S_h(f) ∫ γ(t, f, n) P(n) dn, where
γ_IJ = ½ Σ_pol F_I conj(F_J) and n points at the source.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.arrays import Array, pytree
from bayesmap.instrument.constants import SPEED_OF_LIGHT
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.flexing import shapes_of
from bayesmap.instrument.hermitian import pack, unpack
from bayesmap.instrument.interpolation import frequency_nodes, time_nodes, wave_degree
from bayesmap.instrument.orbits import arm_lengths
from bayesmap.instrument.tdi import ARM_OF, EQUAL_ARMS, LINKS, TDI, XYZ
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
    arms = arm_lengths(spokes) / detector.arm_length if detector.orbit.flexes else EQUAL_ARMS
    mixing = tdi.mixing(detector.arm_phase(freqs), arms) * arms[ARM_OF]
    patterns = np.moveaxis(antenna_patterns(mixing, spokes, freqs, directions), -1, 1)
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
def _multipole_tables(
    detector: Detector, tdi: TDI, times: tuple[float, ...], freqs: tuple[float, ...], lmax: int
) -> np.ndarray:
    """Real multipoles of γ in the triangle's own axes at `times`, packed, (time, mode, channel, channel, freq)."""
    grid = GaussGrid(lmax + band_limit(detector, max(freqs)))
    directions, tables = grid.directions, np.empty((len(times), n_modes(lmax), 3, 3, len(freqs)))
    for table, triangle in zip(tables, detector.orbit.triangles(np.array(times)), strict=True):
        for batch in np.array_split(np.arange(len(freqs)), 1 + len(freqs) * directions.size // 1_000_000):
            gamma = pack(_antenna_products(detector, tdi, triangle, np.take(freqs, batch), directions.reshape(-1, 3)))
            multipoles = grid.analyse(gamma.reshape(3, 3, len(batch), *directions.shape[:2]), lmax)
            table[..., batch] = np.moveaxis(multipoles, -1, 0)
    return tables


@pytree
@dataclass(frozen=True, eq=False)
class Spread:
    """The way from values at nodes, (..., time node, freq node), to those on a grid, (..., time, freq)."""

    to_times: Array | None  # (time node, time), unless the nodes are the times
    to_freqs: Array | None  # (freq node, freq), likewise
    gain: Array  # (freq,): the steep factor that the values leave out

    def __call__(self, values: Array) -> Array:
        if self.to_times is not None:
            values = self.to_times.T @ values
        return self.gain * (values if self.to_freqs is None else values @ self.to_freqs)

    def at(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The same for some `rows` of the times."""
        if self.to_times is None:
            return self(values[..., rows, :])
        return replace(self, to_times=self.to_times[:, rows])(values)


@pytree
@dataclass(frozen=True, eq=False)
class SkyResponse:
    """∫ γ P dn at a set of times and frequencies, as a linear function of the weights of some basis skies.

    A rigid constellation only rotates, so each sky is turned into its axes and meets one table that is fixed in time.
    Both are smooth, and are held at no more nodes than they need. Where the arms flex, the `views` hold their product.
    """

    views: Array  # (sky, time node, mode): the multipoles of each basis sky, in the triangle's axes
    table: Array | None  # (mode, channel, channel, freq node), or None with views (sky, channel, channel, nodes...)
    spread: Spread

    def at_nodes(self, weights: Array) -> Array:
        """The values that are to be `spread`, for the sum of the skies with `weights` (..., sky)."""
        xp = weights.__array_namespace__()
        view = xp.tensordot(weights, self.views, axes=1)
        return view if self.table is None else xp.einsum("...tm,mijf->...ijtf", view, self.table, optimize="greedy")

    def __call__(self, weights: Array) -> Array:
        """The packed response (..., channel, channel, time, freq) to the sum of the skies with `weights` (..., sky)."""
        return self.spread(self.at_nodes(weights))


def _flexed(views: np.ndarray, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """`views` (node, sky, mode) times `tables` with `weights` (shape, node), (node, sky, channel, channel, freq)."""
    nodes, skies, modes = views.shape
    if skies < len(tables):
        both = (weights.T[:, None, :, None] * views[:, :, None]).reshape(nodes, skies, -1)
        return np.tensordot(both, tables.reshape(-1, *tables.shape[2:]), axes=1)
    at_nodes = (np.tensordot(own, tables, axes=1).reshape(modes, -1) for own in weights.T)
    return np.reshape([view @ table for view, table in zip(views, at_nodes, strict=True)], (nodes, skies, 3, 3, -1))


def sky_response(
    detector: Detector, times: np.ndarray, freqs: np.ndarray, skies: np.ndarray, tdi: TDI = XYZ, span: ArrayLike = 0.0
) -> SkyResponse:
    """The response to `skies` (sky, mode), real ecliptic multipoles, averaged over `span` [s] around each time."""
    lmax, orbit, u = lmax_of(skies.shape[-1]), detector.orbit, detector.arm_phase
    shapes = shapes_of(detector, freqs.max()) if orbit.flexes else None
    harmonics = 2 * lmax + (shapes.harmonics if shapes else 0)  # the normal goes round, and the triangle spins about it
    nodes, to_times = time_nodes(orbit.fold(times), span, harmonics * 2 * np.pi / orbit.period)
    views = seen_from(orbit.axes(nodes), skies)
    # TDI's echoes are a factor of their own only if the arms are equal.
    few, to_freqs = frequency_nodes(freqs, (9 if shapes else 3) * u(np.ones(1))[0])
    if shapes:
        order, tables = tdi.generation + (tdi.units == "doppler"), (tuple(shapes.times), tuple(few), lmax)
        views = _flexed(views, shapes.weights(nodes), _multipole_tables(detector, tdi, *tables)) / u(few) ** (2 * order)
        table, gain = None, u(freqs) ** (2 * order)
    else:
        (table,) = _multipole_tables(detector, tdi.as_michelson(), (0.0,), tuple(few), lmax)
        gain = np.abs(tdi.transfer(u(freqs))) ** 2
    spread = Spread(to_times if len(times) > len(nodes) else None, to_freqs, gain)
    views = np.tensordot(to_times.T, views, axes=1) if spread.to_times is None else views
    return SkyResponse(np.ascontiguousarray(np.moveaxis(views, 0, -2)), table, spread)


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
