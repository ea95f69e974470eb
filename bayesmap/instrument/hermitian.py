"""Small Hermitian matrices, very many at once, in real arithmetic that compiles to vector instructions.

A *packed* matrix is real, (channel, channel, ...): the real parts on and above the diagonal, and the imaginary parts
below it. Packing is linear, so covariances are summed and scaled in this form.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmap.arrays import Array

PIVOT_FLOOR = 1e-13
"""The least pivot, over its diagonal element. Below it only rounding is left, as in a point source's covariance."""


def pack(matrices: np.ndarray) -> np.ndarray:
    """Hermitian `matrices` (..., channel, channel) in packed form, (channel, channel, ...)."""
    return np.moveaxis(np.triu(matrices.real) + np.tril(matrices.imag, -1), (-2, -1), (0, 1))


def unpack(packed: Array) -> np.ndarray:
    """Packed matrices (channel, channel, ...) as complex ones, (..., channel, channel)."""
    packed = np.moveaxis(np.asarray(packed), (0, 1), (-2, -1))
    real, imaginary = np.triu(packed, 1), np.tril(packed, -1)
    return np.triu(packed) + real.mT + 1j * (imaginary - imaginary.mT)


@dataclass(frozen=True)
class _Complex:
    """A complex array as two real ones. XLA does not vectorise its own complex type."""

    real: Array
    imag: Array

    def __add__(self, other: Self) -> "_Complex":
        return _Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Self) -> "_Complex":
        return _Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def scaled(self, factor: Array) -> "_Complex":
        return _Complex(self.real * factor, self.imag * factor)

    def conj(self) -> "_Complex":
        return _Complex(self.real, -self.imag)


class _Elimination:
    """A Hermitian matrix under symmetric row and column operations: its diagonal, and the elements below it."""

    def __init__(self, packed: Array) -> None:
        xp, size = packed.__array_namespace__(), len(packed)
        # One split has a far cheaper gradient than nine indexings.
        element = [x[0] for x in xp.split(packed.reshape(size**2, *packed.shape[2:]), size**2)]
        self.diagonal = element[:: size + 1]
        self.below = {
            (i, j): _Complex(element[j * size + i], element[i * size + j]) for i in range(size) for j in range(i)
        }

    def add_row(self, k: int, factors: dict[int, _Complex]) -> None:
        """Add ``factors[i]`` times row k to each later row i, and likewise for the columns."""
        column = {i: self.below[i, k] + factor.scaled(self.diagonal[k]) for i, factor in factors.items()}
        for i, factor in factors.items():
            self.diagonal[i] = self.diagonal[i] + (factor * (self.below[i, k] + column[i]).conj()).real
            for j in range(k + 1, i):
                self.below[i, j] += factor * self.below[j, k].conj() + column[i] * factors[j].conj()
            for j in range(k):
                self.below[i, j] += factor * self.below[k, j]
        self.below.update({(i, k): element for i, element in column.items()})


def _factorise(packed: Array) -> tuple[list[Array], list[dict[int, _Complex]]]:
    """C = L diag(pivots) L†, with ones on the diagonal of L. Returns the pivots, and minus each column of L."""
    xp, matrix, pivots, columns = packed.__array_namespace__(), _Elimination(packed), [], []
    for k, floor in enumerate([PIVOT_FLOOR * abs(element) + 1e-100 for element in matrix.diagonal]):
        pivots.append(xp.maximum(matrix.diagonal[k], floor))
        columns.append({i: matrix.below[i, k].scaled(-1 / pivots[k]) for i in range(k + 1, len(packed))})
        matrix.add_row(k, columns[k])
    return pivots, columns


def _decorrelate(covariance: Array, power: Array) -> tuple[list[Array], _Elimination, Array]:
    """With C = L diag(pivots) L†: the pivots, L⁻¹ D L⁻† and ln det C."""
    pivots, columns = _factorise(covariance)
    data = _Elimination(power)
    for k, column in enumerate(columns):
        data.add_row(k, column)
    log = covariance.__array_namespace__().log  # of three pivots at a time: more would underflow
    return pivots, data, sum(log(math.prod(pivots[k : k + 3])) for k in range(0, len(pivots), 3))


def trace_and_logdet(covariance: Array, power: Array) -> tuple[Array, Array]:
    """tr(C⁻¹ D) and ln det C, each (...), of packed matrices C and D (channel, channel, ...)."""
    pivots, data, logdet = _decorrelate(covariance, power)
    return sum(element * (1 / pivot) for element, pivot in zip(data.diagonal, pivots, strict=True)), logdet


def whiten(covariance: np.ndarray, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U⁻¹ D U⁻†, packed, with U the `cholesky` factor of C; and ln det C."""
    pivots, data, logdet = _decorrelate(covariance, power)
    whitened = np.empty(power.shape)
    for i, pivot in enumerate(pivots):
        whitened[i, i] = data.diagonal[i] / pivot
        for j in range(i):
            element = data.below[i, j].scaled((pivot * pivots[j]) ** -0.5)
            whitened[j, i], whitened[i, j] = element.real, element.imag
    return whitened, logdet


def whitened_rows(covariance: np.ndarray, changes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Packed `changes` (channel, channel, change, time, freq) as real columns, (freq, row, change).

    Their products over the rows are Σ_t w tr(C⁻¹ δC_a C⁻¹ δC_b), with the `weights` (time, freq) and the packed C.
    """
    size = len(covariance)
    units = np.broadcast_to(np.eye(size**2).reshape(size, size, -1, 1, 1), (size, size, size**2, *weights.shape))
    operator = whiten(covariance, units)[0] * np.sqrt((2 - np.eye(size))[..., None, None, None] * weights)
    operator, changes = (
        x.reshape(size**2, -1, *weights.shape).transpose(3, 2, 0, 1).copy() for x in (operator, changes)
    )
    return (operator @ changes).reshape(weights.shape[1], -1, changes.shape[-1])


def cholesky(covariance: Array) -> Array:
    """Lower triangular L with L L† = C, complex, (..., channel, channel), of packed C, which may be singular."""
    pivots, columns = _factorise(covariance)
    xp, factor = covariance.__array_namespace__(), []
    for k, (pivot, column) in enumerate(zip(pivots, columns, strict=True)):
        unit = [0 * pivot] * k + [1 + 0 * pivot] + [-(entry.real + 1j * entry.imag) for entry in column.values()]
        factor.append(xp.stack(unit, axis=-1) * xp.sqrt(pivot)[..., None])
    return xp.stack(factor, axis=-1)
