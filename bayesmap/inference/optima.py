"""The local maxima of a posterior, from many starts at once."""

from collections import deque

import numpy as np

from bayesmap.inference.target import BATCH, Target

_MEMORY, _PATIENCE = 12, 20
_SETTLED = 0.2  # a climb ends when `_PATIENCE` steps gain less than this
_DEPTH = 40  # a maximum further below the highest cannot make up for it in width
_BARRIER = 5  # a dip this deep between two maxima makes them distinct, however near they are
_APART = 0.15  # in prior standard deviations; a root mean square for the coordinates on which mirrors act


def common_shape(target: Target, z: np.ndarray) -> np.ndarray:
    """A guess of the covariance (dimension, dimension) that suits all modes, from the curvature at `z` (dimension,).

    The coordinates on which the mirrors act differ from mode to mode, so they only get a common size.
    """
    curvature, mirrored = target.curvature(z[None]), np.flatnonzero(target.mirrored)
    size = np.abs(curvature.diagonal()[mirrored]).sum() / max(1, mirrored.size)
    curvature[mirrored] = curvature[:, mirrored] = 0
    curvature[mirrored, mirrored] = size
    curvatures, axes = np.linalg.eigh(curvature)
    return axes / np.maximum(np.abs(curvatures), 1) @ axes.T


def climb(target: Target, z: np.ndarray, shape: np.ndarray, steps: int, anchors: np.ndarray) -> np.ndarray:
    """The maxima above the starts `z` (start, dimension), by up to `steps` of L-BFGS from the covariance `shape`.

    For each start the prior is moved to its row of `anchors`. Anchors drawn from the prior give rough posterior draws.
    SciPy's optimisers take one start at a time, and would spend far longer in Python than in the likelihood.
    """

    def height(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = target.with_gradient(z)
        return values + np.vecdot(z - anchors / 2, anchors), gradients + anchors

    values, gradients = height(z)
    history = deque[tuple[np.ndarray, np.ndarray, np.ndarray]](maxlen=_MEMORY)
    scale, trust = 1 / np.sqrt(1 + np.vecdot(gradients @ shape, gradients)), np.ones(len(z))
    earlier = values
    for iteration in range(1, steps):
        direction, shares = gradients.copy(), []
        for step, change, inverse in reversed(history):
            shares.append(inverse * np.vecdot(step, direction))
            direction -= shares[-1][:, None] * change
        direction = scale[:, None] * direction @ shape
        for step, change, inverse in history:
            direction += (shares.pop() - inverse * np.vecdot(change, direction))[:, None] * step
        step = direction * (trust / np.maximum(1, np.abs(direction).max(axis=1)))[:, None]

        new_values, new_gradients = height(z + step)
        better, change = new_values > values, gradients - new_gradients
        bend = np.vecdot(step, change)
        useful = better & (bend > 1e-30)
        history.append((step, change, useful / np.where(useful, bend, 1)))
        scale = np.where(
            useful, bend / (np.vecdot(change @ shape, change) + 1e-300), np.where(better, 2 * scale, scale)
        )
        trust = np.where(better, np.minimum(1, 4 * trust), trust / 4)
        z, gradients = z + better[:, None] * step, np.where(better[:, None], new_gradients, gradients)
        values = np.maximum(values, new_values)
        if iteration % _PATIENCE == 0:
            gain = np.nan_to_num(values - earlier)
            hopeless = values + gain * (steps - iteration) / _PATIENCE < values.max() - _DEPTH
            if np.all((gain < _SETTLED) | hopeless):
                break
            earlier = values
    return z


def distinct(target: Target, z: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` of the high points among `z` (point, dimension): the highest, and then those farthest apart."""
    values = target.with_gradient(z)[0]
    if not np.isfinite(values.max()):
        raise FloatingPointError("the likelihood or its gradient is not finite anywhere, so it is not usable")
    high = np.argsort(-values)[: np.count_nonzero(values > values.max() - _DEPTH)]
    z, values, chosen, distances = z[high], values[high], [0], np.full(len(high), np.inf)
    scale = np.where(target.mirrored, max(1, target.mirrored.sum()) ** -0.5, 1)
    while len(chosen) < most:
        images = target.symmetries * z[chosen[-1]]
        to_images = np.linalg.norm(scale * (z[:, None] - images), axis=-1)
        between = target.with_gradient((z + images[to_images.argmin(axis=1)]) / 2)[0]
        walled = between < np.minimum(values, values[chosen[-1]]) - _BARRIER
        distances = np.minimum(distances, np.maximum(to_images.min(axis=1), _APART * walled))
        if distances.max() < _APART:
            break
        chosen.append(int(np.argmax(distances >= max(_APART, distances.max() - _APART / 2))))
    return z[chosen]


def plateaus(target: Target, z: np.ndarray, anchors: np.ndarray) -> list[np.ndarray]:
    """Those of the maxima `z` (point, dimension) that left some coordinates at their `anchors`, grouped by which.

    There the likelihood is flat, as where a background is too faint to see. Such a region has no maximum of the
    posterior, but may hold much of its mass.
    """
    values = target.with_gradient(z)[0] + np.vecdot(z, z) / 2
    idle = (np.abs(z - anchors) < 0.01) & ~target.mirrored
    usable = idle.any(axis=1) & (values > values.max() - _DEPTH)
    patterns, counts = np.unique(idle[usable], axis=0, return_counts=True)
    return [z[usable & (idle == pattern).all(axis=1)] for pattern in patterns[counts > 1]]


def starts_near(target: Target, optima: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Two batches of starts: the `optima`, their mirror images, and the best with all that mirrors act on redrawn."""
    images = (target.mirrors[1:, None] * optima).swapaxes(0, 1).reshape(-1, target.ndim)
    known = np.concatenate([optima, images])[:BATCH]
    mirrored, fresh = target.mirrored, rng.standard_normal((2 * BATCH - len(known), target.ndim))
    return np.concatenate([known, np.where(mirrored, fresh, optima[0]) if mirrored.any() else fresh])
