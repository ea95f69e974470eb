"""A cheap stand-in for a likelihood on many nodes, which guides the samplers. They correct for its error.

Thousands of bins share every parameter, so any good fit has a covariance C close to that of the best one, R. There
ln L is nearly -½ Σ w tr[(R⁻¹(C - D/w))²], a sum of squares. C is linear in the noise levels and in each sky's
multipoles, so at each frequency all times and channels collapse into a few rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesmap.arrays import Array, pytree
from bayesmap.inference.likelihood import Likelihood
from bayesmap.instrument.hermitian import whitened_rows
from bayesmap.models.components import Factors
from bayesmap.models.model import Model
from bayesmap.parallel import in_parallel

_LEAST_INFORMATION = 1e-4  # of a row that is kept, about a change as large as the signal
_FAINT, _UNKNOWN = 1e3, 1e5  # the squared ratio at one frequency to allow for at least, and before any fit
_LINEAR = 1e4  # beyond such a change in ln L the sum of squares grows as its logarithm, like the likelihood
_ROW_STEP = 512
_VALUES_AT_ONCE = 4_000_000


@pytree
@dataclass(frozen=True, eq=False)
class Squares:
    """ln L(θ) as a sum of squares: a JAX pytree that can be compiled and differentiated."""

    model: Model
    factors: list[Factors]  # of each component
    rows: list[Array]  # (row, element) of each component
    freq_of: Array  # (row,): the index of its frequency
    data: Array  # (row,)
    centre: Array  # half the sum of squares at the reference
    offset: Array  # ln L there

    def halved(self, theta: Array) -> Array:
        """Half the sum of squares."""
        residuals = -self.data
        for factors, rows, values in zip(self.factors, self.rows, self.model.values(theta).values(), strict=True):
            coefficients, spectrum = factors(values)
            residuals += spectrum[self.freq_of] * (rows @ coefficients)
        return residuals @ residuals / 2

    def __call__(self, theta: Array) -> Array:
        return self.offset - _LINEAR * theta.__array_namespace__().arcsinh((self.halved(theta) - self.centre) / _LINEAR)


def _mean_power(nodes: Likelihood) -> np.ndarray:
    """A reference that needs no fit: each channel's mean power, packed."""
    weights, identity = nodes.grid.mask * nodes.weights, np.eye(len(nodes.power))[..., None, None]
    mean = np.sum(nodes.grid.mask * nodes.power, axis=2) / np.maximum(weights.sum(axis=2), 1e-300)
    return np.broadcast_to(identity * np.abs(mean)[:, :, None], nodes.power.shape)


def _gram(nodes: Likelihood, reference: np.ndarray, sizes: list[int]) -> np.ndarray:
    """The products (freq, column, column) of the whitened elements of all components, and lastly of the data."""
    grid, channels = nodes.grid, len(nodes.power)

    def of_times(rows: np.ndarray) -> np.ndarray:
        few, weights = grid.at(rows), nodes.weights[rows]
        elements = [
            np.broadcast_to(c.elements(few, size), (channels, channels, size, *weights.shape))
            for c, size in zip(nodes.model.components, sizes, strict=True)
        ]
        columns = np.concatenate([*elements, (nodes.power[:, :, rows] / weights)[:, :, None]], axis=2)
        whitened = whitened_rows(reference[:, :, rows], columns * few.mask[:, :, None], weights)
        return whitened.mT @ whitened

    count = min(len(grid.epochs), 1 + nodes.power.size * sum(sizes) // _VALUES_AT_ONCE)
    return sum(in_parallel(of_times, np.array_split(np.arange(len(grid.epochs)), count)), np.zeros(()))


def guide_to(nodes: Likelihood, theta: np.ndarray | None) -> Squares:
    """The guide to a likelihood on few `nodes`, around a fit `theta` or else around the data's mean power."""
    model, factors = nodes.model, [component.factors(nodes.grid) for component in nodes.model.components]
    anywhere = model.prior_transform(np.full(model.ndim, 0.4)) if theta is None else theta
    at_theta = [each(values) for each, values in zip(factors, model.values(anywhere).values(), strict=True)]
    sizes = [len(coefficients) for coefficients, _ in at_theta]
    reference = (
        _mean_power(nodes) if theta is None else np.broadcast_to(nodes.function.covariance(theta), nodes.power.shape)
    )
    gram = _gram(nodes, reference, sizes)

    # Each column is scaled to the size that its component may have: a noise's own, or that of a sky's monopole.
    own, scales = np.split(np.sqrt(np.einsum("fcc->fc", gram[:, :-1, :-1])), np.cumsum(sizes)[:-1], axis=1), []
    for component, norms, (coefficients, spectrum) in zip(model.components, own, at_theta, strict=True):
        lead = slice(1) if component in model.backgrounds else slice(None)
        ratios = np.full(1, _UNKNOWN**0.5) if theta is None else spectrum[:, None] * coefficients[lead] * norms[:, lead]
        scales.append(np.broadcast_to(np.maximum(ratios, _FAINT**0.5) / norms[:, lead], norms.shape))
    scale = np.concatenate(scales, axis=1)
    information, axes = np.linalg.eigh(gram[:, :-1, :-1] * scale[:, None] * scale[..., None])
    useful = information > np.maximum(_LEAST_INFORMATION, 1e-14 * information[:, -1:])
    count = _ROW_STEP * -(-np.count_nonzero(useful) // _ROW_STEP)  # rounded up, so that runs share their compilation
    freq_of, kept = np.unravel_index(np.sort(np.argsort(~useful, axis=None, stable=True)[:count]), useful.shape)
    lengths, axes = np.sqrt(np.where(useful, information, 1)[freq_of, kept]), (axes * useful[:, None])[freq_of, :, kept]
    rows = np.split(lengths[:, None] * axes / scale[freq_of], np.cumsum(sizes)[:-1], axis=1)
    data = np.vecdot(axes, (gram[:, :-1, -1] * scale)[freq_of]) / lengths
    guide = Squares(model, factors, [np.ascontiguousarray(each) for each in rows], freq_of, data, 0.0, 0.0)
    return (
        guide
        if theta is None
        else replace(guide, centre=float(guide.halved(theta)), offset=float(nodes.function(theta)))
    )
