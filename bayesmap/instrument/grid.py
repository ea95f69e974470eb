"""The response of a whole network, on a grid of moments and frequencies."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.arrays import Array, jax
from bayesmap.instrument.baseline import Baseline, Patch
from bayesmap.instrument.bases import Basis, Harmonics, Points, RingResponse
from bayesmap.instrument.detector import Detector
from bayesmap.instrument.flexing import shapes_of
from bayesmap.instrument.hermitian import pack
from bayesmap.instrument.interpolation import time_nodes
from bayesmap.instrument.network import Epochs, Network, Quadrature, channels, gauss_epochs, pairwise
from bayesmap.instrument.response import EXACT, SkyResponse, band_limit, sky_response
from bayesmap.instrument.tdi import AET, EQUAL_ARMS, TDI, XYZ_TO_AET, spun
from bayesmap.parallel import in_parallel
from bayesmap.sphere.harmonics import complex_harmonics, n_modes

Pair = tuple[int, int]
"""The indices of two detectors in a network, the lower first. They are equal for a detector's own channels."""

TABLE_SIZE = 500_000
"""A response of up to this many elements is multiplied out, since one matrix product then beats two."""

_FINEST_BASELINE = 1e-7  # the least tolerance of a baseline on a grid


def assembled(count: int, blocks: Mapping[Pair, Array]) -> Array:
    """Packed matrices (channel, channel, ...) of `count` detectors, from `blocks` that are absent where they vanish.

    A block is packed, (3, 3, ...), or else a tuple of a real and an imaginary part.
    """
    some = next(iter(blocks.values()))
    xp, zeros = (some := some[0] if isinstance(some, tuple) else some).__array_namespace__(), 0 * some
    rows = [[zeros] * count for _ in range(count)]
    for (a, b), block in blocks.items():
        if not isinstance(block, tuple):
            rows[a][a] = block
        elif a == b:
            rows[a][a] = xp.where(np.tri(3, k=-1, dtype=bool).reshape(3, 3, *[1] * (some.ndim - 2)), *block[::-1])
        else:
            rows[a][b], rows[b][a] = block[0], -block[1].swapaxes(0, 1)
    return xp.concat([xp.concat(row, axis=1) for row in rows]) if count > 1 else rows[0][0]


def _of_table(table: Array, multipoles: Array) -> Array:
    return (multipoles[: len(table)] @ table.reshape(len(table), -1)).reshape(table.shape[1:])


def _of_views(response: SkyResponse, multipoles: Array) -> Array:
    return response(multipoles[: len(response.views)])


def _of_rings(
    response: RingResponse, to_times: Array, to_freqs: Array | None, gains: Array, multipoles: Array
) -> Array:
    parts = to_times.T @ response.parts(multipoles)
    real, imaginary = parts if to_freqs is None else parts @ to_freqs
    return real * gains[0] - imaginary * gains[1], real * gains[1] + imaginary * gains[0]


def _of_blocks(detectors: list[None], blocks: Mapping[Pair, Callable[[Array], Array]], multipoles: Array) -> Array:
    """The `detectors` are only counted. A list's length stays a constant in compiled code, where a number would not."""
    return assembled(len(detectors), {pair: block(multipoles) for pair, block in blocks.items()})


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a covariance is wanted: in the channels of a `network`, at every pair of a moment and a frequency.

    Responses are packed, (channel, channel, time, freq). They mean nothing for a detector that is off: see `mask`.
    """

    network: Network
    epochs: Epochs
    freqs: np.ndarray  # (freq,) [Hz], rising
    span: float = 0.0  # of the segments [s], over which the response is averaged
    tolerance: float = EXACT  # the relative size of what the response may leave out
    spans: np.ndarray | None = None  # (time,) [s], where gaps make them differ. Any other moment has `span`

    @property
    def mask(self) -> np.ndarray:
        """Whether the detectors of both channels are on, (channel, channel, time, 1)."""
        on = np.repeat(self.epochs.on.T, 3, axis=0)
        return (on[:, None] & on)[..., None]

    def at(self, rows: np.ndarray | slice) -> "Grid":
        """The same grid at some of its moments."""
        return replace(self, epochs=self.epochs[rows], spans=None if self.spans is None else self.spans[rows])

    @property
    def shares(self) -> np.ndarray:
        """What each moment counts for, (time,), against a segment of `span`."""
        return np.ones(len(self.epochs)) if self.spans is None else self.spans / self.span

    @property
    def own_spans(self) -> ArrayLike:
        """That of each moment [s], or one for all."""
        return self.span if self.spans is None else self.spans

    def on_nodes(self, least: float, yearly: float, harmonics: int) -> tuple["Grid", Quadrature]:
        """The grid at the nodes of `gauss_epochs`, and that rule."""
        rule = gauss_epochs(self.network.detectors, self.epochs, self.shares, least, yearly, harmonics)
        if self.spans is None:
            return replace(self, epochs=rule.nodes), rule
        spans = [self.spans[rows] if own is None else np.full(len(own), self.span) for rows, own in rule.stretches]
        return replace(self, epochs=rule.nodes, spans=np.concatenate(spans)), rule

    def few_times(self, count: int, tolerance: float = 1e-5) -> tuple["Grid", np.ndarray]:
        """The grid at about `count` moments a year, and their weights (time,) that stand for a sum of all `shares`."""
        grid, rule = self.on_nodes(count / 3, 2 * count / 3, 0)
        return replace(grid, tolerance=tolerance), rule.project(self.shares[:, None])[:, 0]

    def baseline(self, pair: Pair) -> Baseline:
        """Of a pair."""
        detectors = self.network.detectors
        return Baseline((detectors[pair[0]], detectors[pair[1]]), self.span, max(self.tolerance, _FINEST_BASELINE))

    def gains(self, pair: Pair) -> np.ndarray:
        """The factors (channel, channel, 1, freq) that the `baseline` of a pair leaves out."""
        return pairwise(self.network.gains(self.freqs), pair)[:, :, None]

    def _epochs_of(self, pair: Pair) -> Epochs:
        return Epochs(self.epochs.times, self.epochs.clocks[:, pair], self.epochs.on[:, pair])

    def patches(self, pair: Pair, degree: float) -> Iterator[Patch]:
        """Those of a pair's `baseline`, for skies up to `degree`."""
        return self.baseline(pair).patches(self._epochs_of(pair), self.freqs, degree)

    @cached_property
    def plain(self) -> list[int]:
        """The detectors whose own response needs no baseline: those that do not spin."""
        return [k for k, detector in enumerate(self.network.detectors) if not detector.orbit.spin_rate]

    @cached_property
    def baselines(self) -> list[Pair]:
        """The pairs whose response comes from a baseline, and is not zero throughout."""
        own = [(k, k) for k in range(len(self.network.detectors)) if k not in self.plain]
        return [pair for pair in (*own, *self.network.pairs.values()) if self.epochs.on[:, pair].all(axis=1).any()]

    def own_degree(self, k: int, degree: float) -> int:
        """`degree` for the own response of one of the `plain` detectors."""
        return int(min(degree, band_limit(self.network.detectors[k], self.freqs.max(), self.tolerance)))

    def degree(self, degree: float) -> int:
        """The highest multipole to which the network responds, of a sky that reaches `degree`."""
        own = [self.own_degree(k, degree) for k in self.plain]
        return int(max([0, *own, *(min(degree, self.baseline(p).degree(self.freqs.max())) for p in self.baselines)]))

    def own_response(self, k: int, skies: np.ndarray) -> SkyResponse:
        """That of one of the `plain` detectors, to skies with the real multipoles (sky, mode)."""
        detector, tdi = self.network.detectors[k], self.network.tdis[k]
        return sky_response(detector, self.epochs.times, self.freqs, skies, tdi, self.own_spans)

    @cached_property
    def shapes(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Arms (shape, arm) that stand for all, and their weights (shape, time). Equal arms need none."""
        if not self.network.flexes:
            return EQUAL_ARMS, None
        (detector,), fmax = self.network.detectors, self.freqs.max()
        shapes, orbit = shapes_of(detector, fmax), detector.orbit
        rate = shapes.harmonics * 2 * np.pi / orbit.period
        nodes, to_times = time_nodes(orbit.fold(self.epochs.times), self.own_spans, rate)
        return detector.arms(shapes.times), shapes.weights(nodes) @ to_times

    def own_noise(self, k: int, levels: np.ndarray) -> np.ndarray:
        """One detector's `noise_templates` for each of the `shapes`, packed, (2, channel, channel, shape, freq)."""
        detector, tdi, size = self.network.detectors[k], self.network.tdis[k], self.network.size
        own = detector.noise_templates(self.freqs, tdi, self.shapes[0], levels).reshape(2, -1, len(self.freqs), 3, 3)
        templates = np.zeros((2, size, size, *own.shape[1:3]))
        templates[:, channels(k), channels(k)] = np.moveaxis(pack(own), 2, 0)
        return templates

    def _ring_block(self, pair: Pair, lmax: int) -> Callable[[Array], Array]:
        baseline, epochs, fmax = self.baseline(pair), self._epochs_of(pair), self.freqs.max()
        parts, to_times = [], []
        for rows, panel in baseline.panels(epochs, fmax, lmax):
            nodes, weights = baseline.time_nodes(panel, fmax, lmax)
            parts.append(nodes)
            to_times.append(np.zeros((len(nodes), len(epochs))))
            to_times[-1][:, rows] = weights
        freqs, to_freqs = baseline.frequency_nodes(self.freqs, fringed=True)
        response, gains = RingResponse.at(baseline, Epochs.joined(parts), freqs, lmax), self.gains(pair)
        spread = np.concatenate(to_times), None if freqs is self.freqs else to_freqs, np.stack([gains.real, gains.imag])
        return jax.tree_util.Partial(_of_rings, response, *spread)

    def response(self, lmax: int) -> Callable[[Array], Array]:
        """The response as a function of a sky's real multipoles up to `lmax`: a JAX pytree that holds its tables."""
        rings = in_parallel(lambda pair: self._ring_block(pair, lmax), self.baselines)
        blocks = dict(zip(self.baselines, rings, strict=True))
        for k in self.plain:
            response = self.own_response(k, skies := np.eye(n_modes(self.own_degree(k, lmax))))
            small = 9 * len(skies) * len(self.epochs) * len(self.freqs) <= TABLE_SIZE
            form = (_of_table, response(skies)) if small else (_of_views, response)
            blocks[k, k] = jax.tree_util.Partial(*form)
        return jax.tree_util.Partial(_of_blocks, [None] * len(self.network.detectors), blocks)

    def bare_responses(self, pair: Pair, basis: Basis) -> np.ndarray:
        """γ of a pair, without the `gains`, for each element of a `basis`: (element, channel, channel, time, freq)."""
        responses = np.zeros((basis.size, 3, 3, len(self.epochs), len(self.freqs)), complex)
        for patch in self.patches(pair, basis.degree):
            of_pair = basis.response(patch.baseline, patch.nodes, patch.freqs).rows()
            for i, j in np.ndindex(3, 3):
                parts = patch.to_times.T @ of_pair(i, j).mT @ patch.to_freqs
                responses[: len(parts), i, j, patch.rows, patch.band] = parts[:, 0] + 1j * parts[:, 1]
        return responses

    def responses(self, lmax: int) -> np.ndarray:
        """The response to each real harmonic up to `lmax`, (channel, channel, mode, time, freq)."""
        blocks: dict[Pair, Array] = {}
        for k in self.plain:
            skies = np.eye(n_modes(lmax), n_modes(self.own_degree(k, lmax)))
            blocks[k, k] = np.moveaxis(self.own_response(k, np.eye(skies.shape[1]))(skies), 0, 2)
        for pair in self.baselines:
            values = np.moveaxis(self.bare_responses(pair, Harmonics(lmax)) * self.gains(pair), 0, 2)
            blocks[pair] = values.real, values.imag
        return assembled(len(self.network.detectors), blocks)


def cross_response(
    first: Detector, second: Detector, times: ArrayLike, freqs: ArrayLike, basis: Basis, tdi: TDI = AET
) -> np.ndarray:
    """γ between the channels of two detectors, complex, (time, freq, channel of first, channel of second, element).

    At `times` [s] and `freqs` [Hz]. For `Points` it is γ(n) times their area. For `Harmonics` it is ∫ γ Y_lm dn, with
    the complex harmonics in the order of `harmonic_response`.
    """
    times, (freqs, order) = np.atleast_1d(times).astype(float), np.unique(freqs, return_inverse=True)
    network, pair = Network.of([first, replace(second, name=f"{first.name}'")], tdi), (0, 1)  # they may share a name
    grid = Grid(network, Epochs.at(times, np.ones((len(times), 2), bool)), freqs)
    gamma = (grid.bare_responses(pair, basis) * grid.gains(pair))[..., np.ravel(order)]
    for axis, detector in enumerate((first, second), 1):
        own = spun(np.moveaxis(gamma, axis, 0), detector.orbit.spin_rate * times[:, None])
        gamma = np.moveaxis(np.tensordot(tdi.rotation @ XYZ_TO_AET.T, own, axes=1), 0, axis)
    gamma = gamma.transpose(3, 4, 1, 2, 0)
    return gamma if isinstance(basis, Points) else gamma @ complex_harmonics(basis.degree)
