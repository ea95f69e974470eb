"""Nodes from which a smooth function can be interpolated, and how many it takes."""

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import ArrayLike
from scipy.linalg import eigh_tridiagonal
from scipy.special import spherical_jn

MOST_NODES = 300
"""Of `gauss_nodes`. Beyond this the points themselves serve."""


def wave_degree(phase: float, tolerance: float) -> int:
    """The terms of the Legendre series of exp(i `phase` x), for |x| <= 1, before they fall below `tolerance`."""
    order = np.arange(int(phase) + 1, 2 * int(phase) + 40)
    return int(order[np.argmax(spherical_jn(order, phase) < tolerance)])


def chebyshev_nodes(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` nodes across the range of `points` (...), and the Lagrange polynomials (node, ...) at those points."""
    centre, half_width = (points.max() + points.min()) / 2, np.ptp(points) / 2
    if half_width == 0:
        return np.array([centre]), np.ones((1, *points.shape))
    nodes = chebyshev.chebpts1(count)
    at_nodes, at_points = (
        chebyshev.chebvander(x, count - 1).T for x in (nodes, (points.ravel() - centre) / half_width)
    )
    return centre + half_width * nodes, np.linalg.solve(at_nodes, at_points).reshape(count, *points.shape)


def _node_count(points: np.ndarray, phase_rate: float) -> int:
    """How many nodes fix, to rounding, a function of the `points` whose phase turns no faster than `phase_rate`."""
    return 24 + int(1.5 * phase_rate * np.ptp(points) / 2)


def frequency_nodes(freqs: np.ndarray, phase_rate: float) -> tuple[np.ndarray, np.ndarray | None]:
    """Nodes [Hz], and the matrix (node, freq) that interpolates; or the `freqs` and None where those are fewer."""
    count = _node_count(freqs, phase_rate)
    return (freqs, None) if len(freqs) <= count else chebyshev_nodes(freqs, count)


def time_nodes(times: np.ndarray, span: ArrayLike, phase_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes [s], and the matrix (node, time) from there to the mean over `span` [s] around each of the `times`."""
    offsets, shares = legendre.leggauss(int(np.ceil(1 + phase_rate * np.max(span))))
    moments, shares = times + offsets[:, None] * np.divide(span, 2), shares / 2
    if moments.size <= (count := _node_count(moments, phase_rate)):
        return moments.ravel(), np.kron(shares[:, None], np.eye(len(times)))
    nodes, polynomials = chebyshev_nodes(moments, count)
    return nodes, shares @ polynomials


def circle_nodes(angles: np.ndarray, harmonics: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes [rad] that fix a periodic function with so many `harmonics`, and their weights (node, ...) at `angles`."""
    nodes = np.linspace(0, 2 * np.pi, 2 * harmonics + 1, endpoint=False)
    apart = np.subtract.outer(nodes, angles)
    return nodes, np.mean([np.cos(h * apart) for h in range(-harmonics, harmonics + 1)], axis=0)


def gauss_nodes(points: np.ndarray, count: int, shares: ArrayLike = 1.0) -> tuple[np.ndarray, np.ndarray | None]:
    """The `count` nodes of Gaussian quadrature for a sum over `points`, and their Lagrange polynomials (node, point).

    The terms of the sum have the positive `shares` (point,). With that many distinct points or fewer, the nodes are
    those points. The polynomials are None for the identity.
    """
    distinct, which = np.unique(points, return_inverse=True)
    if count > MOST_NODES or count >= points.size:
        return points, None
    if count >= distinct.size:
        return distinct, (which == np.arange(distinct.size)[:, None]).astype(float)
    centre, scale = points.mean(), np.ptp(points)
    x = (points - centre) / scale
    basis = np.ones((count, x.size)) * np.sqrt(shares)
    basis /= np.linalg.norm(basis[0])
    for k in range(1, count):  # the orthonormal polynomials, by the Lanczos recurrence
        basis[k] = x * basis[k - 1]
        for _ in range(2):
            basis[k] -= basis[:k] @ basis[k] @ basis[:k]
        basis[k] /= np.linalg.norm(basis[k])
    nodes, vectors = eigh_tridiagonal(basis**2 @ x, (basis[:-1] * basis[1:]) @ x)
    return centre + scale * nodes, (vectors * vectors[0]).T @ basis / basis[0]
