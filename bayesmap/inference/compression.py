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
from scipy.linalg import eigh_tridiagonal

from bayesmap.inference.likelihood import Likelihood
from bayesmap.instrument.hermitian import cholesky, pack, unpack, whiten
from bayesmap.models.components import Grid

Reference = Callable[[Grid], np.ndarray]
"""A packed covariance near that of the data, on any grid."""

FINEST_LEVEL = 10
"""Of `rough_likelihood`."""

_MOST_NODES = 300  # along one axis; beyond this the axis is left uncompressed


class Nodes(NamedTuple):
    """How finely the likelihood is resolved."""

    times: int
    freqs: int
    digits: int  # of the response's multipoles


def gauss_nodes(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The `count` nodes of Gaussian quadrature for a sum over `points`, and their Lagrange polynomials (node, point).

    With that many distinct points or fewer, the nodes are those points. The polynomials are None for the identity.
    """
    distinct, which = np.unique(points, return_inverse=True)
    if count > _MOST_NODES or count >= points.size:
        return points, None
    if count >= distinct.size:
        return distinct, (which == np.arange(distinct.size)[:, None]).astype(float)
    centre, scale = points.mean(), np.ptp(points)
    x = (points - centre) / scale
    basis = np.ones((count, x.size)) / np.sqrt(x.size)
    for k in range(1, count):  # the orthonormal polynomials, by the Lanczos recurrence
        basis[k] = x * basis[k - 1]
        for _ in range(2):
            basis[k] -= basis[:k] @ basis[k] @ basis[:k]
        basis[k] /= np.linalg.norm(basis[k])
    nodes, vectors = eigh_tridiagonal(basis**2 @ x, (basis[:-1] * basis[1:]) @ x)
    return centre + scale * nodes, np.sqrt(x.size) * (vectors * vectors[0]).T @ basis


def whitened_power(exact: Likelihood, covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """U⁻¹ D U⁻†, packed like ``exact.power``, for the packed `covariance` U U†; and Σ w ln det of the covariance."""
    covariance, whitened, logdet = np.broadcast_to(covariance, exact.power.shape), np.empty_like(exact.power), 0.0
    for row, weights in enumerate(exact.weights):
        whitened[:, :, row], row_logdet = whiten(covariance[:, :, row], exact.power[:, :, row])
        logdet += weights @ row_logdet
    return whitened, logdet


class Compressor:
    """Makes compressed versions of an `exact` likelihood around a `reference` covariance, at which they are exact."""

    def __init__(self, exact: Likelihood, reference: Reference) -> None:
        self.exact, self.reference = exact, reference
        self._whitened, self._logdet = whitened_power(exact, reference(exact.grid))

    def __call__(self, nodes: Nodes) -> Likelihood:
        """The likelihood on these `nodes`."""
        exact, full = self.exact, self.exact.grid
        steady = all(component.is_steady for component in exact.model.components)
        times, in_time = gauss_nodes(0 * full.times if steady else full.detector.orbit.fold(full.times), nodes.times)
        log_freqs, in_freq = gauss_nodes(np.log(full.freqs), nodes.freqs)

        def project(values: np.ndarray) -> np.ndarray:
            values = values if in_time is None else in_time @ values
            return values if in_freq is None else values @ in_freq.T

        grid = replace(full, times=times, freqs=np.exp(log_freqs), tolerance=max(10.0**-nodes.digits, full.tolerance))
        root, weights = cholesky(self.reference(grid)), project(exact.weights)
        power = pack(root @ unpack(project(self._whitened)) @ root.conj().mT)
        logdet = 2 * np.log(np.diagonal(root, axis1=-2, axis2=-1).real).sum(axis=-1)
        offset = exact.offset - self._logdet + np.sum(weights * logdet)
        return Likelihood(exact.model, grid, np.ascontiguousarray(power), weights, offset)


def _smooth_power(exact: Likelihood) -> Reference:
    """A reference that needs no fit: a smooth curve through each channel's mean power."""
    full, diagonal = exact.grid, np.arange(3)

    def nominal(freqs: np.ndarray) -> np.ndarray:
        return pack(full.detector.noise_covariance(freqs, full.tdi))[diagonal, diagonal]

    excess = exact.power[diagonal, diagonal].sum(axis=1) / exact.weights.sum(axis=0) / nominal(full.freqs)
    log_freqs = np.log(full.freqs)
    domain, degree = [log_freqs[0] - 1e-3, log_freqs[-1] + 1e-3], min(8, full.freqs.size // 20)
    curves = [Chebyshev.fit(log_freqs, np.log(channel), degree, domain) for channel in excess]

    def reference(grid: Grid) -> np.ndarray:
        levels = np.exp([curve(np.log(grid.freqs)) for curve in curves]) * nominal(grid.freqs)
        return np.eye(3)[:, :, None, None] * levels[:, None, None]

    return reference


def _model_at(exact: Likelihood, theta: np.ndarray) -> Reference:
    return lambda grid: exact.model.covariance(grid)(theta)


def rough_likelihood(exact: Likelihood, theta: np.ndarray | None = None, level: int = 0) -> Likelihood:
    """A compression around a first fit `theta`, or else the data, whose nodes depend only on the grid and the `level`.

    Level 0 is good enough to find the posterior, and level 1 to sample it unless the signal is loud.
    """
    full = exact.grid
    turns = np.ptp(full.detector.orbit.fold(full.times)) / full.detector.orbit.period
    bends = np.log(full.freqs[-1] / full.freqs[0]) + full.detector.arm_phase(full.freqs[-1])
    reference = _smooth_power(exact) if theta is None else _model_at(exact, theta)
    return Compressor(exact, reference)(
        Nodes(int((4 + 16 * turns) * 1.4**level), int((3 + 2 * bends) * 1.15**level), 3 + level // 2 * 2)
    )


def compression_error(compressed: Likelihood, draws: np.ndarray, exact_values: np.ndarray) -> float:
    """The range of compressed minus exact ln L over `draws` (draw, parameter), with zero counted in."""
    differences = [compressed.function(theta) for theta in draws] - exact_values
    return float(np.ptp(np.append(differences, 0)))


def compress(exact: Likelihood, draws: np.ndarray, exact_values: np.ndarray, tolerance: float = 0.04) -> Likelihood:
    """A small version of `exact` whose `compression_error` over the posterior `draws` is within `tolerance`."""
    compressor = Compressor(exact, _model_at(exact, draws[exact_values.argmax()]))

    def suffices(nodes: Nodes) -> bool:
        return compression_error(compressor(nodes), draws, exact_values) <= tolerance

    nodes = Nodes(4, 6, 4)
    while not suffices(nodes):
        if min(nodes.times, nodes.freqs) > _MOST_NODES:
            return exact
        nodes = Nodes(nodes.times * 3 // 2, nodes.freqs * 3 // 2, nodes.digits + 1)
    for axis in Nodes._fields:
        while (count := getattr(nodes, axis) * 7 // 8) > 0 and suffices(fewer := nodes._replace(**{axis: count})):
            nodes = fewer
    return compressor(nodes)
