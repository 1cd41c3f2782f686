"""N-grams that run from one segment of a text into the next.

A key keeps the end of its normalised text, where n-grams start that the next segment completes. That *overlap* is put
before the next segment. Each n-gram is made once, from the first string in which it starts before the overlap.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Longs, Of, Out, inline
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, resized, step
from framefold.methods.text.normalising import MARGIN, GrowingText, Normalised, NormalisedBuffers
from framefold.methods.text.segments import (
    HELD_BYTES,
    MORE_FOLLOWS,
    NOTHING_FOLLOWS,
    Segments,
    copy_short,
    count_at,
    store,
)
from framefold.methods.text.unicode import DIGIT, GAP, LETTER, TAIL
from framefold.parts import Array
from framefold.parts.buffers import SLACK, longs

WORD_BYTES = 64
"""In a text that continues, an n-gram of words may have up to this many bytes for each word of the longest."""
_PROGRESS = np.dtype([("segment", np.int64)])
# After the text that it holds back, a key's state has these. The overlap's roles and origins follow its bytes.
_HAS_BEGUN, _LENGTH, _OVERLAP = HELD_BYTES, HELD_BYTES + 8, HELD_BYTES + 16


class Reach(NamedTuple):
    """The most words, and the most characters, in a token; 0 where there are no such tokens."""

    words: int
    characters: int

    @property
    def most_bytes(self) -> int:
        """The most bytes that an overlap may have."""
        return WORD_BYTES * self.words if self.words else 4 * (self.characters + 1)

    @property
    def state_size(self) -> int:
        """Each byte of an overlap also has a role, and an origin of eight bytes."""
        return (_OVERLAP + 10 * self.most_bytes + SLACK) // 8


def add_overlaps(
    steps: StepTable, text: NormalisedBuffers, segments: Buffer, state: Buffer, reach: Reach
) -> NormalisedBuffers:
    """Each segment after its overlap, with `limits`, and with `origins` if it has them."""
    joined = NormalisedBuffers(limits=longs(), origins=text.origins and longs())
    given = text, text.origins or longs(), segments, state, reach, reach.most_bytes, np.zeros(1, _PROGRESS)
    steps.add(_overlap, *given, joined, joined.limits, joined.origins or longs())
    return joined


@inline
def _head_before(text: Normalised, start: int, at: int) -> int:
    """The last byte before `at` that is no tail, or the one before `start`."""
    at -= 1
    while at >= start and text.roles[np.uint64(at)] == TAIL:
        at -= 1
    return at


@inline
def _is_letter(text: Normalised, start: int, at: int) -> bool:
    return at >= start and bool(text.roles[np.uint64(at)] == LETTER or text.roles[np.uint64(at)] == DIGIT)


@inline
def _word_before(text: Normalised, start: int, at: int) -> int:
    """Where the last word before `at` starts, or -1."""
    word = _head_before(text, start, at)
    while word >= start and text.roles[np.uint64(word)] == GAP:
        word = _head_before(text, start, word)
    while _is_letter(text, start, word) and _is_letter(text, start, _head_before(text, start, word)):
        word = _head_before(text, start, word)
    return word if word >= start else -1


@inline
def _overlap_start(text: Normalised, start: int, end: int, words: int, characters: int, most_bytes: int) -> int:
    """Where the last so many words and characters begin, as far as they fit."""
    earliest = max(start, end - most_bytes)
    character = word = end
    while characters > 0 and character > earliest:
        character -= 1
        characters -= text.data[np.uint64(character)] & 0xC0 != 0x80
    for _ in range(words):
        found = _word_before(text, start, word)
        if found < earliest:
            break
        word = found
    return min(character, word)


@inline
def _hide_cut_word(text: Normalised, start: int, limit: int, end: int, state: RowBytes, key: int, roles: int) -> None:
    """Where an overlap starts inside a word, the rest of that must not be taken for another."""
    if not _is_letter(text, start, _head_before(text, start, limit)):
        return
    for at in range(limit, end):
        if not (_is_letter(text, start, at) or text.roles[at] == TAIL):
            break
        state[key, roles + at - limit] = GAP


@step
def _overlap(
    text: Normalised,
    origins: Longs,
    segments: Segments,
    state: Out[RowBytes],
    reach: Reach,
    most_bytes: int,
    progresses: Out[Annotated[Array, Of(_PROGRESS)]],
    room: GrowingText,
    limit_room: Grows[Longs],
    origin_room: Grows[Longs],
) -> None:
    """Put its key's overlap before each segment, and store the next overlap.

    The step is run again whenever a buffer has to grow. `progresses` lets it skip the segments that it has done, whose
    state has already changed.
    """
    offsets = resized(room.offsets, len(segments) + 1)
    limits = resized(limit_room, len(segments))
    offsets[0] = 0
    roles_at = _OVERLAP + most_bytes
    origins_at = roles_at + most_bytes
    for index in range(progresses[0].segment, len(segments)):
        key = segments[index].run
        home = key * state.shape[1]
        kept = count_at(state, home + _LENGTH, most_bytes)
        first = text.offsets[index] + (word_at(state, home + _HAS_BEGUN) != 0)  # only a text starts with a space
        size = text.offsets[index + 1] - first
        start = offsets[index]
        end = start + kept + size
        out = Normalised(resized(room.data, end + MARGIN), resized(room.roles, end + MARGIN), offsets)
        out_origins = resized(origin_room, end + 1 if len(origins) else 0)

        copy_short(out.data, start, state, home + _OVERLAP, kept)
        copy_short(out.roles, start, state, home + roles_at, kept)
        copy_short(out.data, start + kept, text.data, first, size)
        copy_short(out.roles, start + kept, text.roles, first, size)
        if len(origins):
            move_bytes(out_origins, start, state, home + origins_at, 8 * kept)
            move_bytes(out_origins, start + kept, origins, first, 8 * size)
        if end > start:
            out.roles[end - 1] = GAP  # as words must end, even if the state was damaged
        offsets[index + 1] = limits[index] = end
        progresses[0].segment = index + 1
        if segments[index].ending == NOTHING_FOLLOWS:
            state[key, _HAS_BEGUN : origins_at + (8 * most_bytes if len(origins) else 0)] = 0
            continue

        joins = segments[index].ending == MORE_FOLLOWS
        end = max(start, end - joins)  # the space that normalising put there is none of the text's
        words = max(reach.words - 1, 1 if joins else 0) if reach.words else 0  # unspaced words come in pairs too
        limit = limits[index] = _overlap_start(out, start, end, words, reach.characters - 1, most_bytes)
        set_word(state, home + _HAS_BEGUN, 1)
        set_word(state, home + _LENGTH, end - limit)
        store(state, home + _OVERLAP, kept, out.data, limit, end - limit)
        store(state, home + roles_at, kept, out.roles, limit, end - limit)
        if reach.words and reach.characters:
            _hide_cut_word(out, start, limit, end, state, key, roles_at)
        if len(origins):
            move_bytes(state, home + origins_at, out_origins, limit, 8 * (end - limit))
    resized(room.data, offsets[-1] + MARGIN)
    resized(room.roles, offsets[-1] + MARGIN)
    progresses[0].segment = 0
