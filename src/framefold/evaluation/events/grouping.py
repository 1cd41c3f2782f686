"""Rows in groups, as NumPy arrays."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.parts import Array


def ranks(column: pa.ChunkedArray) -> Array:
    """Whole numbers that order and tie as the values do, with nulls last."""
    if pa.types.is_struct(column.type):
        return joint_ranks(map(ranks, column.flatten()), len(column))
    if pa.types.is_null(column.type):
        return np.zeros(len(column), np.int64)
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    found: Array = pc.rank(encoded.dictionary).to_numpy().astype(np.int64)[encoded.indices.to_numpy()]
    return found


def joint_ranks(columns: Iterable[Array], rows: int) -> Array:
    """From 0, by the first of some ranks, then by the second, and so on."""
    joint = np.zeros(rows, np.int64)
    for column in columns:
        joint = np.unique(joint * (column.max(initial=0) + 1) + column, return_inverse=True)[1]
    return joint


def differs(values: Array) -> Array:
    """Whether each value is the first, or is not the one before it."""
    flags = np.ones(len(values), np.bool_)
    flags[1:] = values[1:] != values[:-1]
    return flags


def firsts_and_lasts(begins: Array) -> tuple[Array, Array]:
    """The places of the first and last rows of consecutive groups, from a flag on each first."""
    return np.flatnonzero(begins), np.flatnonzero(np.roll(begins, -1))


def repeated(counts: Array) -> tuple[Array, Array]:
    """Each place as often as its count says, and the number of each repeat, from 0."""
    places = np.repeat(np.arange(len(counts)), counts)
    return places, np.arange(len(places)) - (np.cumsum(counts) - counts)[places]


def medians(values: Array, weights: Array, groups: Array, count: int) -> Array:
    """The weighted median of each of `count` groups, or 0 for one that is empty. Weights are whole and positive."""
    order = np.lexsort((values, groups))
    totals = np.bincount(groups, weights, count)
    middles = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    found = np.zeros(count)
    found[totals > 0] = values[order[middles[totals > 0]]]
    return found
