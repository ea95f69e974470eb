"""The likelihood on a few nodes in time and frequency, in place of every segment and bin.

Relative to a reference covariance R = U U† near the best fit, U† C⁻¹ U and ln det(C/R) are almost constant, and smooth.
Interpolating them from nodes with polynomials φ_k turns the Whittle sum into one of the same form over the nodes, with
D_k = U_k [Σ φ_k U⁻¹ d d† U⁻†] U_k† and w_k = Σ φ_k. The nodes are those of Gaussian quadrature for the data's own times
and frequencies. So every w_k is positive, and the error comes only from the data's scatter about R, not from their sum.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import wrightomega

from bayesmap.inference.likelihood import Likelihood, row_blocks
from bayesmap.instrument.grid import Grid
from bayesmap.instrument.hermitian import cholesky, pack, unpack, whiten
from bayesmap.instrument.interpolation import MOST_NODES, gauss_nodes
from bayesmap.models.spectra import PowerLaw

Reference = Callable[[Grid], np.ndarray]
"""A packed covariance near that of the data, on any grid."""

FINEST_LEVEL = 10
"""Of `rough_likelihood`."""


class Nodes(NamedTuple):
    """How finely the likelihood is resolved."""

    times: float  # a fifth of them go to each stretch of data, and the rest to each year of its length
    freqs: int
    digits: int  # of the response
    spins: int  # the harmonics of a detector's spin


def _stretched(grid: Grid) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The frequencies on a scale on which the covariance bends evenly, and the way back from that scale.

    Spectra bend evenly in ln f, and the fringes of a baseline in f.
    """
    rate = np.pi / 2 * max((grid.baseline(pair).delay for pair in grid.network.pairs.values()), default=0)
    if not rate:
        return np.log(grid.freqs), np.exp
    return np.log(grid.freqs) + rate * grid.freqs, lambda x: wrightomega(x + np.log(rate)) / rate


def whitened_power(exact: Likelihood, covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """U⁻¹ D U⁻†, packed like ``exact.power``, for the packed `covariance` U U†; and Σ w ln det of the covariance."""
    covariance, whitened = np.broadcast_to(covariance, exact.power.shape), np.empty_like(exact.power)

    def fill(rows: slice) -> float:
        whitened[:, :, rows], logdet = whiten(covariance[:, :, rows], exact.power[:, :, rows])
        return np.vdot(exact.weights[rows], logdet)

    return whitened, sum(map(fill, row_blocks(exact.weights)))


class Compressor:
    """Makes compressed versions of an `exact` likelihood around a `reference` covariance, at which they are exact."""

    def __init__(self, exact: Likelihood, reference: Reference) -> None:
        self.exact, self.reference = exact, reference
        self._whitened, self._logdet = whitened_power(exact, reference(exact.grid))

    def __call__(self, nodes: Nodes) -> Likelihood:
        """The likelihood on these `nodes`."""
        exact, full = self.exact, self.exact.grid
        detectors, (scale, to_freqs) = full.network.detectors, _stretched(full)
        rigid = len(detectors) == 1 and not full.network.flexes
        steady = rigid and all(component.is_steady for component in exact.model.components)
        counts = (1, 0, 0) if steady else (max(1, nodes.times / 5), nodes.times * 4 / 5, nodes.spins)
        grid, in_time = full.on_nodes(*counts)
        on_scale, in_freq = gauss_nodes(scale, nodes.freqs)

        def project(values: np.ndarray) -> np.ndarray:
            values = in_time.project(values)
            return values if in_freq is None else values @ in_freq.T

        grid = replace(grid, freqs=to_freqs(on_scale), tolerance=max(10.0**-nodes.digits, full.tolerance))
        root, weights = cholesky(self.reference(grid)), project(exact.weights)
        power = pack(root @ unpack(project(self._whitened)) @ root.conj().mT)
        logdet = 2 * np.log(np.diagonal(root, axis1=-2, axis2=-1).real).sum(axis=-1)
        offset = exact.offset - self._logdet + np.sum(weights * logdet)
        return Likelihood(exact.model, grid, np.ascontiguousarray(power), weights, offset)


def _smooth_power(exact: Likelihood) -> Reference:
    """A reference that needs no fit: a smooth curve through each channel's mean power."""
    full, diagonal = exact.grid, np.arange(exact.grid.network.size)
    on = full.mask[diagonal, diagonal]
    mean = np.sum(on * exact.power[diagonal, diagonal], axis=1) / np.sum(on * exact.weights, axis=1)
    excess = mean / full.network.noise_spectra(full.freqs).T
    log_freqs = np.log(full.freqs)
    domain, degree = [log_freqs[0] - 1e-3, log_freqs[-1] + 1e-3], min(8, full.freqs.size // 20)
    curves = [Chebyshev.fit(log_freqs, np.log(channel), degree, domain) for channel in excess]

    def reference(grid: Grid) -> np.ndarray:
        excess = np.exp([curve(np.log(grid.freqs)) for curve in curves])[:, None] ** grid.mask[diagonal, diagonal]
        return np.eye(len(diagonal))[:, :, None, None] * (excess * grid.network.noise_spectra(grid.freqs).T[:, None])

    return reference


def _model_at(exact: Likelihood, theta: np.ndarray) -> Reference:
    return lambda grid: exact.model.covariance(grid)(theta)


def rough_likelihood(
    exact: Likelihood, theta: np.ndarray | None = None, level: int = 0, detail: float = 1
) -> Likelihood:
    """A compression around a first fit `theta`, or else the data, whose nodes depend only on the grid and the `level`.

    Level 0 is good enough to find the posterior, and level 1 to sample it unless the signal is loud. A spectrum with
    narrow features needs `detail` times as many frequencies.
    """
    full = exact.grid
    bends = np.ptp(_stretched(full)[0]) + max(d.arm_phase(full.freqs[-1]) for d in full.network.detectors)
    # A cut is far sharper than the noise, and each parameter beyond a power law's two lets a spectrum bend once more.
    if spectra := [b.spectrum for b in exact.model.backgrounds if not isinstance(b.spectrum, PowerLaw)]:
        bends = max(bends + 2.5 * np.ptp(np.log(full.freqs)), *(2 * (len(s.parameters) - 2) for s in spectra))
    reference = _smooth_power(exact) if theta is None else _model_at(exact, theta)
    # A baseline sweeps across the sky once a year, and sees all of its multipoles.
    swept = full.degree(max((b.sky.degree for b in exact.model.backgrounds), default=0)) if full.network.pairs else 0
    times, freqs = (20 + 1.25 * swept) * 1.4**level, int((3 + 2 * bends) * 1.15**level * detail)
    return Compressor(exact, reference)(Nodes(times, freqs, 3 + level // 2 * 2, level // 2))


def compression_error(compressed: Likelihood, draws: np.ndarray, exact_values: np.ndarray) -> float:
    """The range of compressed minus exact ln L over `draws` (draw, parameter), with zero counted in."""
    differences = [compressed.function(theta) for theta in draws] - exact_values
    return float(np.ptp(np.append(differences, 0)))


def compress(exact: Likelihood, draws: np.ndarray, exact_values: np.ndarray, tolerance: float = 0.04) -> Likelihood:
    """A small version of `exact` whose `compression_error` over the posterior `draws` is within `tolerance`."""
    compressor = Compressor(exact, _model_at(exact, draws[exact_values.argmax()]))

    def suffices(nodes: Nodes) -> bool:
        return compression_error(compressor(nodes), draws, exact_values) <= tolerance

    nodes = Nodes(10, 6, 4, 0)
    while not suffices(nodes):
        if min(nodes.times / 5, nodes.freqs) > MOST_NODES:
            return exact
        nodes = Nodes(nodes.times * 3 // 2, nodes.freqs * 3 // 2, nodes.digits + 1, min(3, nodes.digits - 4))
    spins = any(detector.orbit.spin_rate for detector in exact.grid.network.detectors)
    for axis, least in {"spins": 0 if spins else nodes.spins, "times": 1, "freqs": 1, "digits": 1}.items():
        while (count := getattr(nodes, axis)) > least and suffices(fewer := nodes._replace(**{axis: count * 7 // 8})):
            nodes = fewer
    return compressor(nodes)
