"""Mixtures, and how their parameters are laid out for the kernels."""

import math
from typing import NamedTuple

import numpy as np

from framefold.kernels.lanes import WIDTH
from framefold.mixtures.marginals import GROUP
from framefold.mixtures.moments import products
from framefold.mixtures.spread import diagonals
from framefold.mixtures.steps import HALF_BIT, LN2
from framefold.parts import Array

_NARROWEST = 1e5  # a component this much narrower than another could overflow float32


class Mixtures(NamedTuple):
    """Gaussian mixtures, in the data's own units. One mixture alone has no axis of classes."""

    weights: Array
    """(classes, components). A component of weight 0 is left out, and a class that has no other is impossible."""
    means: Array
    """(classes, components, dims)."""
    covariances: Array
    """(classes, components, dims), or (classes, components, dims, dims) if `full`."""
    used: Array
    """(dims,): which columns are scored."""

    @property
    def full(self) -> bool:
        return self.covariances.ndim > self.means.ndim


class Packed(NamedTuple):
    """The components that have weight, in the units of a tile."""

    columns: Array
    """(3, dims): each column's centre, its scale, and the log of its unit."""
    offset: float
    """What to add to the log density of a frame with every reading."""
    terms: Array
    """(components, terms), in float32 or float64. The modules of the kernels say what the terms are."""
    precisions: tuple[Array, ...]
    """For full covariances, the one array that missing readings need."""

    @property
    def across(self) -> Array:
        """The terms with two registers' worth of components side by side."""
        return side_by_side(self.terms, 8 * WIDTH // self.terms.itemsize)


def side_by_side(rows: Array, group: int) -> Array:
    """Flat (groups, terms, group) from (components, ...), with the last component repeated to fill its group."""
    filled = rows[np.arange(-(-len(rows) // group) * group).clip(max=len(rows) - 1)]
    return np.ravel(filled.reshape(-1, group, math.prod(rows.shape[1:])).mT)


def pack(mixtures: Mixtures, reach: float) -> Packed:
    """Float32 serves while no component lies more than `reach` of its own standard deviations from the centre."""
    live, used, full = mixtures.weights > 0, mixtures.used, mixtures.full
    weights, means, covariances = mixtures.weights[live], mixtures.means[live], mixtures.covariances[live]
    deviations = np.sqrt(diagonals(covariances) if full else covariances)
    centre = np.where(used, _weighted_medians(means, weights[:, None] / deviations), 0)
    # In these units no column's density exceeds that of an unused one, which is always read as its mean, of 1.
    units = np.where(used, deviations.max(0) * math.sqrt(math.tau), 1)
    scale = used / units
    means, deviations = (means - centre) * scale, np.where(used, deviations / units, math.tau**-0.5)
    precisions: tuple[Array, ...] = ()
    if full:
        covariances = covariances * products(scale, scale, full) + np.diag(~used / math.tau)
        heights, terms, precisions = _full_terms(means, covariances, deviations, reach)
    else:
        heights, terms = _diagonal_terms(means, deviations, reach)
    biases = -np.log2(weights) - heights
    typical = float(np.median(biases))  # taken out, so that it costs float32 none of its digits
    terms = np.column_stack([biases - typical, terms]).astype(terms.dtype)
    columns = np.stack([centre, scale, np.log(units)])
    return Packed(columns, -typical * LN2 - float(columns[2].sum()), np.ascontiguousarray(terms), precisions)


def _weighted_medians(values: Array, weights: Array) -> Array:
    order, columns = values.argsort(0), np.arange(values.shape[1])
    running = weights[order, columns].cumsum(0)
    medians: Array = values[order[(running >= running[-1] / 2).argmax(0), columns], columns]
    return medians


def _precision(factors: Array, distances: Array, reach: float) -> type:
    near = (distances.clip(max=1e100) ** 2).sum(1).max() < HALF_BIT * reach**2
    return np.float32 if near and np.abs(factors).max() < _NARROWEST else np.float64


def _diagonal_terms(means: Array, deviations: Array, reach: float) -> tuple[Array, Array]:
    """The log2 of each component's peak density, and its terms after the bias."""
    scales = math.sqrt(HALF_BIT) / deviations
    dtype = _precision(scales, scales * np.abs(means), reach)
    heights = np.maximum(-np.log2(deviations * math.sqrt(math.tau)), 0)
    scales = scales.astype(dtype)
    shifts: Array = (-means * scales).astype(dtype)
    pairs = np.stack([scales, shifts], axis=2).reshape(len(means), -1)
    return heights.sum(1), np.hstack([pairs, np.sqrt(heights) - shifts]).astype(dtype)


def _full_terms(means: Array, covariances: Array, deviations: Array, reach: float) -> tuple[Array, Array, tuple[Array]]:
    """As `_diagonal_terms`, and the precisions."""
    count, dims = means.shape
    correlations = covariances / products(deviations, deviations, full=True)
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) / deviations[:, None, :]
    factors = np.pad(whitening * math.sqrt(HALF_BIT), [(0, 0), (0, dims % 2), (0, dims % 2)])
    distances = (np.abs(factors[:, :, :dims]) @ (np.abs(means) + 3 * deviations)[..., None])[..., 0]
    rows = [factors[:, i : i + 2, : i + 2].mT.reshape(count, -1) for i in range(0, dims, 2)]
    terms: Array = np.hstack([means, np.zeros((count, dims % 2)), *rows]).astype(_precision(factors, distances, reach))
    precisions = whitening.mT @ whitening
    extended = np.concatenate([precisions, precisions @ means[..., None]], axis=2)
    return np.log2(diagonals(whitening) / math.sqrt(math.tau)).sum(1), terms, (side_by_side(extended, GROUP),)
