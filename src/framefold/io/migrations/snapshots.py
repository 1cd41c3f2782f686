"""Snapshots of earlier formats. The layouts are written out here, as the engine's own may change again."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from framefold.engine.slots import offsets_of
from framefold.io.row_schema import load_types
from framefold.parts import Array, Arrays, Ragged
from framefold.parts.cell_bytes import binary_array, from_one_row_batches, to_cells

_CLOCK_1 = (
    *("arrival", "known", "running", "newest", "earliest", "floor", "last", "heap"),
    *("lowest", "highest", "released", "seen", "skipped_from", "skipped_to"),
)
_NO_TIME = -(2**63 - 2**59) - 1
_NO_SERIAL = -(2**63)


def from_format_1(header: dict[str, Any], arrays: Arrays) -> None:
    """Change a snapshot in place, so that it decides as it did.

    It does not say whether its recipe has serials or bursts, so it gets their arrays anyway. A stream ignores those
    that it does not need.
    """
    for cell, kind in load_types(header["types"]).items() if header["types"] else ():
        for name in (cell, f"held/{cell}", f"store/{cell}"):
            if f"{name}/bytes" in arrays and pa.types.is_nested(kind):
                _rewrite_nested(arrays, name, kind)
    old = dict(zip(_CLOCK_1, arrays["clocks"].T, strict=True))
    keys = len(old["arrival"])
    header["counts"]["gaps"] = 0
    added = {"clocks": _clocks(old), "serials": _counters(old)}
    for name in ("serials/history", "bursts"):
        added[f"{name}/lengths"] = np.zeros(keys, np.int64)
        added[f"{name}/bytes"] = np.empty(0, np.uint8)
    added |= {f"bursts/{name}": array[:0] for name, array in arrays.items() if name.startswith("store/")}
    arrays.update(added)
    for name in [name for name in arrays if re.fullmatch(r"branch\d+(/earlier)*/history", name)]:
        frames = name.removesuffix("/history")
        arrays[f"{frames}/ring"] = _as_rings(arrays.pop(name), arrays[f"{frames}/seen"])


def _rewrite_nested(arrays: Arrays, name: str, kind: pa.DataType) -> None:
    """Format 1 stored every list and struct as a batch of one row. A key that had no value yet has no bytes."""
    old = binary_array(Ragged(arrays[f"{name}/bytes"], offsets_of(arrays[f"{name}/lengths"])))
    try:
        old.validate(full=True)
        values = from_one_row_batches(old, kind)
        values.validate(full=True)
    except (pa.ArrowException, OSError, EOFError) as error:
        raise ValueError(f'a value in "{name}" is not {kind}: {error}') from None
    new = to_cells(values)
    arrays[f"{name}/lengths"] = np.diff(new.offsets)
    arrays[f"{name}/bytes"] = new.values[new.offsets[0] : new.offsets[-1]]


def _as_rings(history: Array, seen: Array) -> Array:
    """Format 1 kept each key's earlier rows oldest first. Now a row's place is its position in its run, wrapped."""
    _, lookback, _ = history.shape
    rings: Array = history[np.arange(len(history))[:, None], (np.arange(lookback) - seen[:, None]) % max(lookback, 1)]
    return rings


def _clocks(old: dict[str, Array]) -> Array:
    return _records(
        arrival=old["arrival"],
        known=old["known"],
        running=old["running"],
        newest=old["newest"],
        second_newest=old["newest"],  # so that it is not taken for an outlier
        interval=0,
        rows=old["arrival"],  # at most
        before_jump=old["newest"],
        after_jump=old["newest"],
        stragglers=0,
        last_straggler=_NO_TIME,
        floor=old["floor"],
        last_sample=old["last"],
        heap=old["heap"],
    )


def _counters(old: dict[str, Array]) -> Array:
    """Format 1 kept no fingerprints, so each key has forgotten all its rows. Only its first, if timed, is known."""
    first = _fingerprints(old["lowest"], old["earliest"])
    untimed = (old["earliest"] == 0) & (old["newest"] == 0)
    released = np.where(old["released"] == _NO_SERIAL, old["highest"], old["released"])
    most_rows = np.minimum(old["arrival"], old["highest"].astype(float) - old["lowest"] + 1).astype(np.int64)
    passed_on = np.where(old["running"] == 0, _NO_SERIAL, released)
    return _records(
        least=old["lowest"] - untimed,  # or the first row, sent again, would seem to restart the counter
        greatest=old["highest"],
        latest=old["highest"],
        earliest_time=old["earliest"],
        newest_before_restart=_NO_TIME,
        outlier_time=_NO_TIME,
        rows=0,
        thinned=0,
        mask=0,
        unmarked=np.maximum(most_rows, 1),
        first=first,
        last_restart=first,
        resent=_NO_SERIAL,
        doubted=0,
        highest=passed_on,
        unbroken=passed_on,
        missing=0,
        passed_on=0,
        gaps=0,
    )


def _fingerprints(serials: Array, times: Array) -> Array:
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    hashes = np.full(len(serials), multiplier)
    for words in (serials, times):
        hashes ^= words.astype(np.uint64)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * multiplier
    return hashes.view(np.int64)


def _records(**fields: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(*fields.values()), axis=1)
