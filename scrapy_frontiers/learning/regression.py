"""Logistic regression on hashed tokens and a few numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from collections.abc import Generator

Floats = NDArray[np.float64]

_NEWTON_STEPS = 3
_GRADIENT_STEPS = 10


@dataclass(frozen=True)
class Examples:
    """A matrix with a row for each link. The numbers have the first columns."""

    numbers: Floats
    #: The cells that hold 1 for a token.
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]

    def sum_by_row(self, per_cell: Floats) -> Floats:
        return np.bincount(self.rows, per_cell, len(self.numbers)).astype(float, copy=False)

    def times(self, weights: Floats) -> Floats:
        # einsum, because BLAS would start threads that outweigh so small a product.
        of_numbers: Floats = np.einsum("ij,j", self.numbers, weights[: self.numbers.shape[1]])
        return self.sum_by_row(weights[self.columns]) + of_numbers

    def transposed_times(self, per_row: Floats, width: int) -> Floats:
        result = np.bincount(self.columns, per_row[self.rows], width).astype(float, copy=False)
        result[: self.numbers.shape[1]] = np.einsum("ij,i", self.numbers, per_row)
        return result


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def fit(
    examples: Examples, labels: Floats, start: Floats, prior: Floats, variance: Floats
) -> Generator[int, None, Floats]:
    """The most probable weights under a Gaussian prior, yielding the cost of each step.

    A few steps of Newton's method are enough, since each fit starts from the last.
    """
    is_used = np.zeros(len(prior), bool)
    is_used[: examples.numbers.shape[1]] = is_used[examples.columns] = True
    examples = replace(examples, columns=(np.cumsum(is_used) - 1)[examples.columns])
    mean, scale = prior[is_used], np.sqrt(variance[is_used])

    def back(per_row: Floats) -> Floats:
        return scale * examples.transposed_times(per_row, len(scale))

    def loss(point: Floats) -> float:
        logits = examples.times(mean + scale * point)
        return float((np.logaddexp(0, logits) - labels * logits).sum() + _dot(point, point) / 2)

    point = (start[is_used] - mean) / scale  # in these units the prior is a standard normal
    for _ in range(_NEWTON_STEPS):
        predicted = sigmoid(examples.times(mean + scale * point))
        curvature = predicted * (1 - predicted)
        direction = residual = back(labels - predicted) - point
        step = np.zeros_like(point)
        for _ in range(_GRADIENT_STEPS):  # conjugate gradients
            if (size := _dot(residual, residual)) < 1e-4:
                break
            bent = back(curvature * examples.times(scale * direction)) + direction
            length = size / _dot(direction, bent)
            step, residual = step + length * direction, residual - length * bent
            direction = residual + _dot(residual, residual) / size * direction
        before = loss(point)
        shorter_steps = (point + step / 2**n for n in range(8))
        point = next((moved for moved in shorter_steps if loss(moved) <= before), point)
        yield len(labels) // 3
    weights = prior.copy()
    weights[is_used] = mean + scale * point
    return weights


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))
