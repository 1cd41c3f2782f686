"""Cutting a text that comes in pieces again, into segments that can each be normalised and masked alone.

A segment ends at a *break*: after a space, unless a number may go on past it, or before a character that stands apart.
Each key holds back the raw text since its last break. Where the breaks are depends only on the text.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Flags, Ints, Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, prefetch, set_word, word_at
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold.methods.text.origins import count_characters
from framefold.methods.text.traits import (
    BLANK,
    ENDS_NUMBER,
    HAS_DIGIT,
    INVISIBLE,
    STANDS_APART,
    TRAITS,
    learn_traits,
    traits_at,
)
from framefold.parts import Array
from framefold.parts.buffers import SLACK, RowBuffers, TextBuffers, longs

LONGEST_UNBROKEN = 512
"""After so many bytes with no break, the text is read as if a space came next."""
_MOST_READ = LONGEST_UNBROKEN + 4  # with a last character
_MOST_HELD = _MOST_READ + 4  # and part of another
_LENGTH, _SCAN, _HELD = 0, 8, 16
HELD_BYTES = _HELD + _MOST_HELD
"""A key's state starts with the length of the text that it holds back, how far that is read, and then the text."""
_IN_NUMBER, _AFTER_TEXT, _READ = 1, 2, 4
"""The word at `_SCAN` has two flags, and `_READ` for each byte that has been read."""
_AHEAD = 8
_SPACE, _A, _Z = b" az"
_ZEROS = np.zeros(1024, np.uint8)  # as many as any text that a key keeps

SPACE_FOLLOWS, MORE_FOLLOWS, NOTHING_FOLLOWS = range(3)
"""How a segment ends."""
SEGMENT = np.dtype([("run", np.int64), ("ending", np.int64)])
Segments = Annotated[Array, Of(SEGMENT)]
_PROGRESS = np.dtype([(name, np.int64) for name in ("row", "segments", "bytes")])


@dataclass(slots=True)
class SegmentBuffers:
    text: TextBuffers = field(default_factory=TextBuffers)
    """Each row has a list of the segments that it completes."""
    about: Buffer = field(default_factory=lambda: Buffer.empty(SEGMENT))
    firsts: Buffer = field(default_factory=longs)
    """If the rows have `positions`: for each row, the place of the first character of its segments."""


def add_segments(steps: StepTable, rows: RowBuffers, masks: bool) -> SegmentBuffers:
    segments, progress = SegmentBuffers(), np.zeros(1, _PROGRESS)
    data, none = segments.text.data, Buffer.empty(np.bool_)
    given = SimpleNamespace(
        run=rows.run, ticks=rows.ticks or none, positions=rows.positions or longs(), may_wait=rows.may_wait or none
    )
    with steps.loop(_cut, TRAITS, rows.text[0], given, rows.state, masks, progress, segments):
        steps.add(lambda: learn_traits(data.rows[progress["bytes"][0] :].tobytes()))
    return segments


class _Pieces(NamedTuple):
    data: Bytes
    starts: Longs
    ends: Longs
    lists: Longs


class _Rows(NamedTuple):
    run: Longs
    ticks: Flags
    positions: Longs
    may_wait: Flags


class _TextRoom(NamedTuple):
    data: Grows[Bytes]
    starts: Grows[Longs]
    ends: Grows[Longs]
    lists: Grows[Longs]


class _Room(NamedTuple):
    text: _TextRoom
    about: Grows[Segments]
    firsts: Grows[Longs]


class _Written(NamedTuple):
    starts: Longs
    ends: Longs
    about: Segments


@inline
def _write(out: _Written, count: int, start: int, end: int, run: int, ending: int) -> int:
    at = np.uint64(count)
    out.starts[at] = start
    out.ends[at] = end
    out.about[at].run = run
    out.about[at].ending = ending
    return count + 1


@inline
def _after_last_word(data: Bytes, first: int, end: int) -> int:
    """The last place that follows a small ASCII letter and a space, which is a break whatever came before; or -1."""
    for at in range(end, first + 1, -1):
        if data[np.uint64(at - 1)] == _SPACE and _A <= data[np.uint64(at - 2)] <= _Z:
            return at
    return -1


@inline
def _write_segments(
    traits: Ints, data: Bytes, start: int, end: int, scan: int, masks: bool, run: int, out: _Written, count: int
) -> tuple[int, int, int]:
    """Gives the last break, or -1 at a character that is not in the table; the new `scan`; and the new count."""
    last_break = start
    at = start + scan // _READ
    ending = SPACE_FOLLOWS
    in_number = scan & _IN_NUMBER != 0
    after_space = scan & _AFTER_TEXT == 0
    # No break is forced within the first `LONGEST_UNBROKEN` bytes, so those before a sure one need not be read.
    sure = _after_last_word(data, at, min(end, start + LONGEST_UNBROKEN))
    if sure >= 0:
        last_break = at = sure
        in_number = False
        after_space = True
    while at < end:
        lead = data[np.uint64(at)]
        if lead >= 0xC2 and at + 2 + (lead >= 0xE0) + (lead >= 0xF0) > end:
            break  # the next piece has the rest of the character
        found, following = traits_at(traits, data, at, end)
        if not found:
            return -1, scan, count
        if found & STANDS_APART and at > last_break:
            last_break = at
            ending = SPACE_FOLLOWS if after_space else MORE_FOLLOWS
        elif at - last_break >= LONGEST_UNBROKEN:
            count = _write(out, count, start, at, run, SPACE_FOLLOWS)
            start = last_break = at
            in_number = False
            after_space = True
        at = following
        is_blank = found & BLANK != 0
        in_number = (masks & (found & HAS_DIGIT != 0)) | (in_number & (found & ENDS_NUMBER == 0))
        after_space = is_blank | (after_space & (found & INVISIBLE != 0))
        is_break = is_blank & (not in_number)
        last_break = at if is_break else last_break
        ending = SPACE_FOLLOWS if is_break else ending
    if last_break > start:
        count = _write(out, count, start, last_break, run, ending)
    return last_break, _READ * (at - last_break) + _IN_NUMBER * in_number + _AFTER_TEXT * (not after_space), count


@inline
def count_at(state: RowBytes, at: int, most: int) -> int:
    """Read a count from the state, clipped to between 0 and `most`, as a damaged snapshot may hold any number."""
    count: int = np.int64(word_at(state, at))  # type: ignore[assignment]
    return min(max(count, 0), most)


@inline
def copy_short(target: Array, to: int, source: Array, start: int, length: int) -> None:
    """Copy bytes. A short copy always moves `SLACK` bytes, which is quicker, so both arrays need that many spare."""
    if length <= SLACK:
        move_bytes(target, to, source, start, SLACK)
    else:
        move_bytes(target, to, source, start, length)


@inline
def store(state: RowBytes, to: int, replaced: int, source: Bytes, start: int, length: int) -> None:
    """Write some bytes in the place of `replaced` others, and leave zeros after them. Eight must fit at least."""
    if length < 8:  # what follows them in the source may be another key's
        set_word(state, to, word_at(source, start) & ((np.uint64(1) << np.uint64(8 * length)) - np.uint64(1)))
    else:
        move_bytes(state, to, source, start, length)
    if replaced > max(length, 8):
        move_bytes(state, to + length, _ZEROS, 0, replaced - length)


@inline
def _starts_with_two_tails(pieces: _Pieces, piece: int) -> bool:
    """As the second half of a UTF-16 pair does; see `cut_characters`."""
    at = pieces.starts[piece]
    return bool(pieces.ends[piece] - at >= 2 and word_at(pieces.data, at) & np.uint64(0xC0C0) == np.uint64(0x8080))


@inline
def _gather(pieces: _Pieces, first: int, stop: int, data: Bytes, start: int, to: int) -> int:
    """Add some pieces to the text that lies from `start` to `to`. Gives its new end."""
    for piece in range(first, stop):
        at = pieces.starts[piece]
        if _starts_with_two_tails(pieces, piece) and to - start >= 3 and data[to - 3] >= 0xF0 and data[to - 1] >= 0x80:
            data[to - 1] |= pieces.data[at]
            at += 1
        if pieces.ends[piece] > at:
            copy_short(data, to, pieces.data, at, pieces.ends[piece] - at)
            to += pieces.ends[piece] - at
    return to


@step
def _cut(
    traits: Ints,
    pieces: _Pieces,
    rows: _Rows,
    state: Out[RowBytes],
    masks: bool,
    progresses: Out[Annotated[Array, Of(_PROGRESS)]],
    room: _Room,
) -> bool:
    """Add each row's pieces to the text that its key holds back, and write out the segments that are complete.

    It returns True if it has stopped at a character that is not yet in `traits`. It is then run again, as it is when a
    buffer has to grow, and goes on from the row in `progresses`.
    """
    run, ticks, positions, may_wait = rows
    progress = progresses[0]
    lists = resized(room.text.lists, len(run) + 1)
    firsts = resized(room.firsts, len(positions))
    most = 3 * len(run) + len(pieces.data) // LONGEST_UNBROKEN  # a row may also end what its key held back
    out = _Written(resized(room.text.starts, most), resized(room.text.ends, most), resized(room.about, most))
    are_lists = len(pieces.lists) > 0
    for row in range(progress.row, len(run)):
        progress.row = row
        lists[row] = progress.segments
        key = run[row]
        home = key * state.shape[1]
        prefetch(state, run[min(row + _AHEAD, len(run) - 1)] * state.shape[1])
        held = count_at(state, home + _LENGTH, _MOST_HELD)
        first = pieces.lists[row] if are_lists else row
        stop = pieces.lists[row + 1] if are_lists else row + 1
        size = 0
        for piece in range(first, stop):
            size += max(pieces.ends[piece] - pieces.starts[piece], 0)
        is_tick = len(ticks) > 0 and ticks[row]
        # One long segment costs less than many short ones.
        if (
            len(may_wait)
            and may_wait[row]
            and not is_tick
            and stop == first + 1
            and 0 < size <= LONGEST_UNBROKEN - held
            and not _starts_with_two_tails(pieces, first)
        ):
            store(state, home + _HELD + held, 0, pieces.data, pieces.starts[first], size)
            set_word(state, home + _LENGTH, held + size)
            continue

        start = progress.bytes
        data = resized(room.text.data, start + held + size + SLACK)
        copy_short(data, start, state, home + _HELD, held)
        end = _gather(pieces, first, stop, data, start, start + held)
        if len(positions):
            firsts[row] = positions[row] - count_characters(data, start, start + held)
        if is_tick:
            progress.segments = _write(out, progress.segments, start, end, key, NOTHING_FOLLOWS)
            progress.bytes = end
            move_bytes(state, home, _ZEROS, 0, HELD_BYTES)
            continue
        scan = count_at(state, home + _SCAN, _READ * (min(held, _MOST_READ) + 1) - 1)
        taken, scan, count = _write_segments(traits, data, start, end, scan, masks, key, out, progress.segments)
        if taken < 0:
            return True
        set_word(state, home + _LENGTH, end - taken)
        set_word(state, home + _SCAN, scan)
        store(state, home + _HELD, held, data, taken, end - taken)
        progress.segments = count
        progress.bytes = taken
    lists[len(run)] = progress.segments
    resized(room.text.data, progress.bytes + SLACK)
    resized(room.text.starts, progress.segments)
    resized(room.text.ends, progress.segments)
    resized(room.about, progress.segments)
    progress.row = 0
    progress.segments = 0
    progress.bytes = 0
    return False
