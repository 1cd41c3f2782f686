"""N-grams of a run's consecutive tokens, across its rows. They are known by their hashes alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Flags, Hashes, Longs, Out, inline
from framefold._support.kernels.memory import set_word, word_at
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold.methods.text.hashing import hash_after, hash_of
from framefold.methods.text.strings import Strings, strings_by_run
from framefold.methods.text.tokenising import WHOLE
from framefold.parts import Rows
from framefold.parts.buffers import FrameBuffers, RowBuffers, TextBuffers, longs

# What stands for the start and the end of a run. Models store hashes that are made from these.
_START, _END = np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707345)
_NONE = np.uint64(0)
_LEARNING_TOKENS = 2**15


def add_ngram_hashes(
    steps: StepTable, tokens: TextBuffers, rows: RowBuffers, shortest: int, longest: int
) -> FrameBuffers:
    """The hashes of the n-grams that end in each row, by their last token and then by length.

    A run's state has the hash of its last token, that of its last two, and so on. Each is 0 until there are so many.
    """
    hashes = FrameBuffers(Buffer.empty(np.uint64))
    ticks = rows.ticks or Buffer.empty(np.bool_)
    steps.add(_hash_ngrams, tokens, rows.text[0].lists, rows.run, ticks, rows.state, shortest, longest, hashes)
    return hashes


def learning_rows(longest: int) -> RowBuffers:
    """Empty buffers for training tokens, which `each_stretch` fills."""
    state = Buffer(np.zeros((1, longest - 1)))
    return RowBuffers(Buffer.empty(np.float64, 0), (TextBuffers(),), None, None, state, longs(), Buffer.empty(np.bool_))


def each_stretch(rows: Rows, buffers: RowBuffers) -> Iterator[None]:
    """Put some training tokens at a time in the buffers, with a tick at the end of each run."""
    assert buffers.run and buffers.ticks
    tokens, runs = strings_by_run(rows)
    for first, stop in pairwise([*range(0, len(tokens), _LEARNING_TOKENS), len(tokens)]):
        ends = runs[runs.searchsorted(first, "right") : runs.searchsorted(stop, "right")]
        places = np.insert(np.arange(first, stop), ends - first, -1)
        buffers.text[0].set(tokens.take(pa.array(places, mask=places < 0)))
        buffers.run.rows = np.zeros(len(places), np.int64)
        buffers.ticks.rows = places < 0
        yield


def ngram_names(tokens: Sequence[str], shortest: int, longest: int) -> list[str]:
    """How the n-grams of two tokens or more in one run are shown, in the order of their hashes."""
    marked = ["<start>", *tokens, "<end>"] if tokens else []
    return [
        " → ".join(marked[stop - size : stop])
        for stop in range(2, len(marked) + 1)
        for size in range(max(shortest, 2), min(longest, stop) + 1)
    ]


class _Room(NamedTuple):
    values: Grows[Hashes]
    offsets: Grows[Longs]


@inline
def _follow(state: RowBytes, start: int, token: np.uint64, shortest: int, hashes: Hashes, count: int) -> int:
    """Write the n-grams of two or more that end with a token, and move the state on. Gives the new count."""
    ngram = token | np.uint64(1)
    for size in range(2, state.shape[1] // 8 + 2):
        at = start + 8 * (size - 2)
        earlier = word_at(state, at)
        set_word(state, at, ngram)
        ngram = hash_after(earlier, token) if earlier else _NONE
        hashes[np.uint64(count)] = ngram
        count += (ngram != _NONE) & (size >= shortest)
    return count


@step
def _hash_ngrams(
    tokens: Strings,
    lists: Longs,
    run: Longs,
    ticks: Flags,
    state: Out[RowBytes],
    shortest: int,
    longest: int,
    room: _Room,
) -> None:
    """A null token is an unknown one by itself, and longer n-grams pass over it."""
    hashes = resized(room.values, (len(tokens.starts) + len(ticks)) * (longest - shortest + 1) + 1)
    offsets = resized(room.offsets, len(run) + 1)
    count = 0
    for row in range(len(run)):
        offsets[row] = count
        start = run[row] * state.shape[1]
        if len(ticks) and ticks[row]:
            if word_at(state, start):
                count = _follow(state, start, _END, shortest, hashes, count)
            state[run[row]] = 0
            continue
        for index in range(lists[row] if len(lists) else row, lists[row + 1] if len(lists) else row + 1):
            is_null = tokens.ends[index] < 0
            token = _NONE if is_null else hash_of(tokens.data, tokens.starts[index], tokens.ends[index], WHOLE)
            hashes[np.uint64(count)] = token
            count += shortest == 1
            if not is_null:
                set_word(state, start, word_at(state, start) or _START)
                count = _follow(state, start, token, shortest, hashes, count)
    offsets[len(run)] = count
    resized(room.values, count)
