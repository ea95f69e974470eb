"""Bases of the sky, and the response of a baseline to them at the nodes of a patch.

A response is linear in the sky's coefficients. It can be applied, transposed, or written out for one pair of channels.
Its values have the axes (channel, channel, node, freq node).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from bayesmap.arrays import Array, pytree, stored
from bayesmap.instrument.baseline import Baseline
from bayesmap.instrument.network import Epochs
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, unit_vector
from bayesmap.sphere.harmonics import (
    by_order,
    degrees_and_orders,
    legendre_table,
    lmax_of,
    n_modes,
    real_harmonics,
    resized,
)
from bayesmap.sphere.quadrature import GaussGrid
from bayesmap.sphere.rotation import quarter_tilt


def _envelope(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of one channel of each detector, from their `Baseline.patterns`."""
    return first[0] * second[0] + first[1] * second[1]


def _planes(values: np.ndarray, axis: int) -> np.ndarray:
    """The real and the imaginary part, along a new `axis`."""
    return np.stack([values.real, values.imag], axis)


@lru_cache(maxsize=8)
def _tilts(lmax: int, orders: int) -> np.ndarray:
    """`quarter_tilt` as a table (order, l, new order), padded with zeros."""
    table = np.zeros((2 * lmax + 1, lmax + 1, 2 * orders + 1))
    for l in range(lmax + 1):
        table[lmax - l : lmax + l + 1, l, orders - min(l, orders) : orders + min(l, orders) + 1] = quarter_tilt(
            l, orders
        )
    return table


def _ring_weights(baseline: Baseline, rings: int, freqs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colatitudes (ring,) about the baseline, and weights (ring, freq) that integrate a polynomial times the fringe.

    That is exact below the degree `rings`, however fast the fringe is: only its lower Legendre moments count.
    """
    cosines, weights = legendre.leggauss(rings)
    fine, shares = legendre.leggauss(20 + rings // 2 + int(np.pi * freqs.max() * baseline.delay))
    fine, shares = np.concatenate([fine - 1, fine + 1]) / 2, np.tile(shares, 2) / 2  # the fringe has a kink at 0
    moments = (legendre.legvander(fine, rings - 1).T * shares) @ baseline.fringes(fine, freqs)
    series = legendre.legvander(cosines, rings - 1) * (np.arange(rings) + 0.5)
    return np.arccos(cosines), 2 * np.pi * weights[:, None] * series @ moments


@pytree
@dataclass(frozen=True, eq=False)
class RingResponse:
    """The response to real ecliptic harmonics, integrated on rings about the baseline, where the fringe is constant.

    The sky is turned by the baseline's heading and tilted onto it. It then meets the envelope order by order.
    """

    waves: Array  # (node, 2, order): cos and sin of m times the heading
    tilts: Array  # (order, l, ring order)
    of_sky: Array  # (ring order, l, ring): the harmonics on the rings
    of_envelope: Array  # (envelope mode, ring): likewise
    order_of: Array  # (envelope mode,): the index of its ring order
    envelope: Array  # (node, channel pair · part · envelope freq, envelope mode): multipoles, real and imaginary
    to_freqs: Array  # (envelope freq, freq node)
    fringes: Array  # (part, ring, freq node): with the weights of the rings

    @classmethod
    def at(cls, baseline: Baseline, nodes: Epochs, freqs: np.ndarray, lmax: int) -> Self:
        """The response at these `nodes` and `freqs` [Hz], up to `lmax` or the degree that the baseline sees."""
        lmax, degree = min(lmax, baseline.degree(freqs.max())), baseline.envelope_degree(freqs.max())
        orders, headings = min(lmax, degree), baseline.headings(nodes.times)
        theta, fringes = _ring_weights(baseline, (lmax + degree) // (1 if baseline.delay else 2) + 1, freqs)
        l, m = degrees_and_orders(degree)
        seen = np.abs(m) <= orders

        grid, (few_freqs, to_freqs) = GaussGrid(2 * degree), baseline.frequency_nodes(freqs, fringed=False)
        directions = grid.directions.reshape(-1, 3)
        axes = unit_vector([np.pi, np.pi / 2, np.pi / 2], headings[:, None] + [0, np.pi / 2, 0]).mT
        first, second = baseline.patterns(nodes, few_freqs, directions, axes)
        envelope = np.empty((len(nodes), 9, 2, len(few_freqs), np.count_nonzero(seen)))
        for pair in range(9):
            field = _planes(_envelope(first[pair // 3], second[pair % 3]), 1)
            envelope[:, pair] = grid.analyse(field.reshape(*field.shape[:-1], degree + 1, -1), degree)[..., seen]

        phases = headings[:, None] * np.arange(-lmax, lmax + 1)
        return cls(
            np.stack([np.cos(phases), np.sin(phases)], axis=1),
            _tilts(lmax, orders),
            legendre_table(lmax, theta, orders),
            legendre_table(degree, theta, orders)[m[seen] + orders, l[seen]],
            m[seen] + orders,
            envelope.reshape(len(nodes), -1, envelope.shape[-1]),
            to_freqs,
            _planes(fringes, 0),
        )

    @property
    def _size(self) -> int:
        return n_modes(self.tilts.shape[1] - 1)

    @property
    def _kernel(self) -> Array:
        """The matrix (part · envelope freq · ring, part · freq node) that interpolates, and integrates the fringe."""
        xp, (real, imaginary) = self.fringes.__array_namespace__(), self.fringes
        product = xp.stack([xp.stack([real, imaginary], axis=1), xp.stack([-imaginary, real], axis=1)])
        return (product[:, None] * self.to_freqs[:, None, None]).reshape(-1, 2 * real.shape[-1])

    def parts(self, multipoles: Array) -> Array:
        """The response to one sky, (part, channel, channel, node, freq node). It takes JAX arrays too."""
        xp, nodes = multipoles.__array_namespace__(), len(self.waves)
        sky = by_order(multipoles[: self._size])
        tilted = xp.stack([sky, sky[::-1]]).reshape(2, *sky.shape, 1) * self.tilts
        on_rings = xp.moveaxis(tilted.reshape(-1, *tilted.shape[2:]), 2, 0) @ self.of_sky
        view = self.waves.reshape(nodes, -1) @ xp.moveaxis(on_rings, 0, 1).reshape(on_rings.shape[1], -1)
        weighted = stored(view.reshape(nodes, len(self.of_sky), -1)[:, self.order_of] * self.of_envelope)
        values = (self.envelope @ weighted).reshape(9 * nodes, -1) @ self._kernel
        return values.reshape(nodes, 3, 3, 2, -1).transpose(3, 1, 2, 0, 4)

    def __call__(self, multipoles: np.ndarray) -> np.ndarray:
        """The complex response to one sky."""
        real, imaginary = self.parts(multipoles)
        return real + 1j * imaginary

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """Re Σ conj(γ) `values` for each harmonic, (mode,), as far as the baseline sees."""
        nodes, (lmax, orders) = len(self.waves), (self.tilts.shape[1] - 1, len(self.of_sky))
        on_rings = _planes(values, 0).transpose(3, 1, 2, 0, 4).reshape(9 * nodes, -1) @ self._kernel.T
        weighted = self.envelope.mT @ on_rings.reshape(nodes, self.envelope.shape[1], -1) * self.of_envelope
        view = (self.order_of == np.arange(orders)[:, None]).astype(float) @ weighted
        turned = (self.waves.reshape(nodes, -1).T @ view.reshape(nodes, -1)).reshape(-1, orders, view.shape[-1])
        tilted = np.moveaxis(turned.swapaxes(0, 1) @ self.of_sky.mT, 0, 2).reshape(2, *self.tilts.shape)
        cosine, sine = np.einsum("smlo,mlo->sml", tilted, self.tilts)
        l, m = degrees_and_orders(lmax)
        return cosine[lmax + m, l] + sine[lmax - m, l]

    def rows(self) -> Callable[[int, int], np.ndarray]:
        """From two channels to γ of each harmonic that the baseline sees, (mode, part, freq node, node)."""
        nodes, lmax, orders = len(self.waves), self.tilts.shape[1] - 1, len(self.of_sky) // 2
        fringes, modes = self.fringes[0] + 1j * self.fringes[1], self.envelope.shape[-1]
        members = [np.flatnonzero(self.order_of == index) for index in range(2 * orders + 1)]
        couplings = [
            (self.of_sky[index, abs(index - orders) :] * fringes.T[:, None]) @ self.of_envelope[own].T
            for index, own in enumerate(members)
        ]

        def of_pair(i: int, j: int) -> np.ndarray:
            real, imaginary = self.envelope.reshape(nodes, 3, 3, 2, -1, modes)[:, i, j].transpose(1, 2, 3, 0)
            few = np.ascontiguousarray(real + 1j * imaginary).view(float)
            envelope = np.tensordot(self.to_freqs.T, few, axes=1).view(complex)
            rows = np.empty((self._size, 2, len(envelope), nodes))
            for m, own, coupling in zip(range(-orders, orders + 1), members, couplings, strict=True):
                degrees, values = np.arange(abs(m), lmax + 1), (coupling @ envelope[:, own]).swapaxes(0, 1)
                rows[degrees * (degrees + 1) + m] = _planes(values, 1)
            for l in range(lmax + 1):
                centre, reach = l * (l + 1), min(l, orders)
                block = np.tensordot(quarter_tilt(l, orders), rows[centre - reach : centre + reach + 1], axes=1)
                cosine, sine = self.waves[:, :, lmax - l : lmax + l + 1].transpose(1, 2, 0)[:, :, None, None].copy()
                rows[l**2 : (l + 1) ** 2] = block * cosine - block[::-1] * sine
            return rows

        return of_pair


@dataclass(frozen=True, eq=False)
class PointResponse:
    """The response to point sources."""

    first: np.ndarray  # `Baseline.patterns` at a few frequencies
    second: np.ndarray
    to_freqs: np.ndarray  # (envelope freq, freq node)
    fringes: np.ndarray  # (node, point, freq node)

    def __call__(self, powers: np.ndarray) -> np.ndarray:
        """The complex response to sources with these `powers` (point,)."""
        fringes = self.fringes * powers[:, None]
        values = [[_envelope(first, second) @ fringes for second in self.second] for first in self.first]
        return np.sum(np.array(values) * self.to_freqs, axis=-2)

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """Re Σ conj(γ) `values` for each source, (point,)."""
        total = np.zeros(self.fringes.shape[1])
        for i, j in np.ndindex(3, 3):
            gathered = (values[i, j].conj()[:, None] * self.to_freqs) @ self.fringes.mT
            total += np.einsum("kvn,kvn->n", _envelope(self.first[i], self.second[j]), gathered).real
        return total

    def rows(self) -> Callable[[int, int], np.ndarray]:
        """From two channels to γ of each source, (point, part, freq node, node)."""
        fringes = np.ascontiguousarray(self.fringes.transpose(1, 2, 0))

        def of_pair(i: int, j: int) -> np.ndarray:
            few = np.ascontiguousarray(_envelope(self.first[i], self.second[j]).T).view(float)
            return _planes((self.to_freqs.T @ few).view(complex) * fringes, 1)

        return of_pair


@dataclass(frozen=True)
class Harmonics:
    """The real ecliptic harmonics up to the `degree`, integrated exactly."""

    degree: int

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return n_modes(self.degree)

    def multipoles(self, coefficients: np.ndarray, lmax: int) -> np.ndarray:
        """Those of the sky with these `coefficients`, (mode,), up to `lmax` at most."""
        return resized(coefficients, min(lmax, lmax_of(coefficients.size)))

    def response(self, baseline: Baseline, nodes: Epochs, freqs: np.ndarray) -> RingResponse:
        """At `nodes` and `freqs` [Hz]."""
        return RingResponse.at(baseline, nodes, freqs, self.degree)


@dataclass(frozen=True, eq=False)
class Points:
    """Point sources in `directions` (point, xyz), each with the power `area` times its coefficient."""

    directions: np.ndarray
    area: float = 1.0

    degree = np.inf

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.directions)

    def multipoles(self, coefficients: np.ndarray, lmax: int) -> np.ndarray:
        """Those of the sky with these `coefficients`, (..., mode), up to `lmax`."""
        return self.area * coefficients @ real_harmonics(lmax, *angles(self.directions))

    def response(self, baseline: Baseline, nodes: Epochs, freqs: np.ndarray) -> PointResponse:
        """At `nodes` and `freqs` [Hz]."""
        few_freqs, to_freqs = baseline.frequency_nodes(freqs, fringed=False)
        first, second = baseline.patterns(nodes, few_freqs, self.directions)
        headings, which = np.unique(baseline.headings(nodes.times), return_inverse=True)
        fringes = self.area * baseline.fringes(unit_vector(np.pi / 2, headings) @ self.directions.T, freqs)
        return PointResponse(first, second, to_freqs, fringes[which])


def pixel_basis(nside: int) -> Points:
    """The network paper's Eq. 42: a point source at the centre of each HEALPix pixel, with the power of its area."""
    return Points(healpix.pixel_directions(nside), 4 * np.pi / healpix.n_pixels(nside))


Basis = Harmonics | Points
