"""What a model remembers of its training data, to evaluate and explain itself later. It holds no key and no row."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_intdigest

from framefold.io.cells.values import key_column
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Arrays, Ragged, nest, stored
from framefold.parts.cell_bytes import binary_array
from framefold.training.dataset import Dataset

MOST_HASHES = 4096
_HASH_BITS = 22
"""Few enough that thousands of phone numbers share each hash, so that trying them all does not reveal a key."""
_DROPPED_BITS = np.uint64(64 - _HASH_BITS)
_ROWS_FOR_MEANS = 2**14
_NO_HASHES = np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class DataSummary:
    keys: Array = field(default_factory=_NO_HASHES.copy)
    groups: Array = field(default_factory=_NO_HASHES.copy)
    """Like `keys`, the lowest hashes of the names, in order. They are a fair sample, in which any name with so low a
    hash can be looked up."""
    means: Array = field(default_factory=lambda: np.empty(0))
    """Of each number in a row: what an explanation puts in a reading's place."""

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSummary":
        numbers = dataset.rows.numbers[0][:: max(1, len(dataset) // _ROWS_FOR_MEANS)]
        present = np.isfinite(numbers)
        means = (np.where(present, numbers, 0) / np.maximum(present.sum(axis=0), 1)).sum(axis=0)
        keys, groups = np.unique(key_hashes(dataset)), np.unique(group_hashes(dataset))
        return cls(keys[:MOST_HASHES].copy(), groups[:MOST_HASHES].copy(), means)

    def joined(self, later: "DataSummary") -> "DataSummary":
        keys, groups = np.union1d(self.keys, later.keys), np.union1d(self.groups, later.groups)
        return DataSummary(keys[:MOST_HASHES], groups[:MOST_HASHES], self.means)

    def save(self) -> Arrays:
        return nest("memory", vars(self))

    @classmethod
    def taken_from(cls, arrays: Arrays, row_schema: RowSchema) -> "DataSummary":
        """Its arrays are removed from those of a model's file."""
        own = {name: arrays.pop(name) for name in cls().save() if name in arrays}
        keys, groups = (_truncated(stored(own, f"memory/{name}", np.uint64, None)) for name in ("keys", "groups"))
        return cls(keys, groups, stored(own, "memory/means", np.float64, sum(row_schema.frame_widths.values())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataSummary) and all(map(np.array_equal, vars(self).values(), vars(other).values()))


class Overlap(NamedTuple):
    matched: int
    """How many of the hashes are remembered."""
    checked: int
    """How many could be looked up."""
    chance: float
    """The probability that a name which training never had matches all the same."""


def overlap(remembered: Array, hashes: Array) -> Overlap:
    possible = 2**_HASH_BITS
    if len(remembered) >= MOST_HASHES:
        hashes = hashes[hashes <= remembered.max()]
        possible = int(remembered.max() >> _DROPPED_BITS) + 1
    return Overlap(int(np.isin(hashes, remembered).sum()), len(hashes), len(np.unique(remembered)) / possible)


def key_hashes(dataset: Dataset) -> Array:
    if dataset.key_names is None:
        return _NO_HASHES
    if dataset.keys_are_paths:
        return _content_hashes(dataset)
    columns = dataset.key_names.flatten() if dataset.key_names.type.num_fields else [dataset.key_names]
    names = key_column(columns, ["key"] * len(columns)).written_out()
    return _hashes(names.names, names.codes[dataset.keys] if len(names.codes) else dataset.keys)


def _content_hashes(dataset: Dataset) -> Array:
    """A file is known by its rows, so that a model is the same wherever its files lay, and knows them if they move."""
    texts = [column for name, column in dataset.rows.cells.items() if name.startswith("text/")]
    hashers: defaultdict[int, xxh3_64] = defaultdict(xxh3_64)
    for key, (start, stop) in zip(dataset.keys.tolist(), pairwise(dataset.offsets.tolist()), strict=True):
        hashers[key].update(dataset.rows.numbers[0][start:stop].tobytes())
        for column in texts:
            hashers[key].update(_as_json(column[start:stop]))
    return _truncated(np.array([hasher.intdigest() for hasher in hashers.values()], np.uint64))


def _as_json(texts: pa.Array) -> bytes:
    """They are read as bytes, as a piece of a text may be cut inside a character."""
    binary = pa.large_list(pa.large_binary()) if texts.type.num_fields else pa.large_binary()
    return json.dumps(texts.cast(binary).to_pylist(), default=lambda text: text.decode(errors="replace")).encode()


def group_hashes(dataset: Dataset) -> Array:
    return _NO_HASHES if dataset.group_names is None else _hashes(dataset.group_names, dataset.groups)


def _hashes(names: Ragged, used: Array) -> Array:
    chosen = binary_array(names).take(np.flatnonzero(np.bincount(used)))
    return _truncated(np.fromiter(map(xxh3_64_intdigest, chosen.to_pylist()), np.uint64, len(chosen)))


def _truncated(hashes: Array) -> Array:
    return hashes >> _DROPPED_BITS << _DROPPED_BITS


def class_groups(dataset: Dataset) -> dict[str, int]:
    """How many groups each class that has rows comes from."""
    labels, groups = dataset.labels, dataset.groups
    firsts = np.flatnonzero(((np.diff(labels, prepend=-1) != 0) | (np.diff(groups, prepend=-1) != 0)) & (labels >= 0))
    counts = np.bincount(np.unique(labels[firsts].astype(np.int64) << 32 | groups[firsts]) >> 32)
    return {str(label): int(count) for label, count in zip(dataset.classes, counts, strict=False) if count}
