"""Matching a pattern to each of many lines, with RE2's results.

RE2 is slow to find groups. So a backtracking matcher goes first, and RE2 takes the patterns that it does not know and
the batches on which it would take more than linear time.
"""

from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold._support.kernels import Bytes, Flags, Longs, Longs2, Of, Out, inline, kernel, preload
from framefold._support.kernels.memory import move_bytes
from framefold._support.pattern_programs import (
    BEGIN,
    END,
    FIXED,
    GREEDY,
    JUMP,
    LAZY,
    MATCH,
    SAVE,
    SET_SIZE,
    SPLIT,
    Program,
    program_of,
)
from framefold._support.pattern_syntax import WORD, Uncommon, group_names, parsed

_FAILED, _MATCHED, _TOO_HARD = range(3)
_WORK_FOR_A_BYTE, _WORK_FOR_A_LINE = 32, 512
_MOST_CHOICES = 1024
_CHOICE = np.dtype([("instruction", np.int64), ("at", np.int64), ("least", np.int64)])
"""What an instruction may try instead: another place, down to `least` for a greedy run. SAVE has an old value."""
_IS_WORD = np.isin(np.arange(256), list(WORD))
Choices = Annotated[np.ndarray[Any, Any], Of(_CHOICE)]


class Matches(NamedTuple):
    found: np.ndarray[Any, Any]
    """Whether each line matches. A null one does not."""
    groups: tuple[pa.Array, ...]
    """A column for each group, which is null where that has no text."""


class Pattern:
    """In RE2's syntax. It may match anywhere in a line."""

    def __init__(self, text: str) -> None:
        self.names = group_names(text)
        self._text = text
        self._program = None
        with suppress(Uncommon):
            self._program = program_of(parsed(text), self.names)
            preload(_match_all)
            preload(_gather)

    def found_in(self, lines: pa.Array) -> np.ndarray[Any, Any]:
        if matched := self._spans(lines):
            return matched[0]
        return _flags(pc.match_substring_regex(lines, self._text).fill_null(False))

    def matches(self, lines: pa.Array) -> Matches:
        if matched := self._spans(lines):
            found, data, spans = matched
            return Matches(found, tuple(_column(data, spans, group) for group in range(len(self.names))))
        matches = pc.extract_regex(lines.cast(pa.large_string()), self._text)
        groups = tuple(pc.if_else(pc.equal(group, ""), None, group) for group in matches.flatten())
        return Matches(_flags(matches.is_valid()), groups)

    def _spans(self, lines: pa.Array) -> tuple[Flags, Bytes, Longs2] | None:
        """Which lines match, their bytes, and where among those each group starts and ends. None if RE2 must tell."""
        if self._program is None or not len(lines):
            return None
        lines = lines.cast(pa.large_string())
        _, offset_buffer, data_buffer = lines.buffers()
        offsets = np.require(np.frombuffer(offset_buffer, np.int64, len(lines) + 1, 8 * lines.offset), requirements="A")
        data = np.frombuffer(data_buffer or b"", np.uint8)
        found = _flags(lines.is_valid()) if lines.null_count else np.ones(len(lines), np.bool_)
        spans = np.empty((len(lines), 2 * len(self.names)), np.int64)
        is_done = _match_all(self._program, data, offsets, np.empty(_MOST_CHOICES, _CHOICE), found, spans)
        return (found, data, spans) if is_done else None


def _flags(column: pa.Array) -> np.ndarray[Any, Any]:
    return np.array(column.to_numpy(zero_copy_only=False), np.bool_)


def _column(data: Bytes, spans: Longs2, group: int) -> pa.Array:
    lengths = spans[:, 2 * group + 1] - spans[:, 2 * group]
    text = np.empty(lengths.sum(), np.uint8)
    offsets = np.empty(len(spans) + 1, np.int64)
    _gather(data, spans, group, text, offsets)
    valid = None if lengths.all() else pa.py_buffer(np.packbits(lengths > 0, bitorder="little"))
    return pa.Array.from_buffers(pa.large_string(), len(spans), [valid, pa.py_buffer(offsets), pa.py_buffer(text)])


@kernel
def _gather(data: Bytes, spans: Longs2, group: int, text: Out[Bytes], offsets: Out[Longs]) -> None:
    offsets[0] = 0
    for row in range(len(spans)):
        length = spans[row, 2 * group + 1] - spans[row, 2 * group]
        move_bytes(text, offsets[row], data, spans[row, 2 * group], length)
        offsets[row + 1] = offsets[row] + length


@inline
def _has(sets: Flags, first: int, data: Bytes, at: int) -> bool:
    """Whether a byte is in the set that starts at `first`. Unsigned indices spare a check for negative ones."""
    return bool(sets[np.uint64(first + data[np.uint64(at)])])


@inline
def _is_at_boundary(data: Bytes, start: int, at: int, end: int) -> bool:
    follows_word = at > start and _IS_WORD[data[at - 1]]
    starts_word = at < end and _IS_WORD[data[at]]
    return bool(follows_word != starts_word)


@inline
def _note(choices: Choices, depth: int, instruction: int, at: int, least: int) -> int:
    choice = choices[np.uint64(depth)]
    choice.instruction = instruction
    choice.at = at
    choice.least = least
    return depth + 1


@inline
def _match(program: Program, data: Bytes, start: int, end: int, choices: Choices, slots: Longs) -> int:
    """Run the instructions in turn. Where one fails, go back to the latest choice that is still open."""
    instructions, sets = program
    work_left = _WORK_FOR_A_BYTE * (end - start) + _WORK_FOR_A_LINE
    place = depth = 0
    at = start
    while work_left > 0 and depth < _MOST_CHOICES:
        kind = instructions[np.uint64(place)].kind
        value = instructions[np.uint64(place)].value
        members = instructions[np.uint64(place)].members
        followers = instructions[np.uint64(place)].followers
        before = at
        fits = True
        if kind == FIXED:
            fits = at + value <= end
            for step in range(value if fits else 0):
                fits &= _has(sets, members + SET_SIZE * step, data, at + step)
            at += value
        elif kind == SAVE:
            depth = _note(choices, depth, place, slots[value], 0) if depth else 0
            slots[value] = at
        elif kind == GREEDY:
            while at < end and _has(sets, members, data, at):
                at += 1
            depth = _note(choices, depth, place, at - 1, before) if at > before else depth
        elif kind == SPLIT:
            if at == end or _has(sets, followers, data, at):
                depth = _note(choices, depth, place, at, 0)
            else:
                place = value - 1
        elif kind == LAZY:
            while at < end and not _has(sets, followers, data, at) and _has(sets, members, data, at):
                at += 1
            if at < end and _has(sets, members, data, at):
                depth = _note(choices, depth, place, at + 1, 0)
        elif kind == JUMP:
            place = value - 1
        elif kind == MATCH:
            return _MATCHED
        elif kind == BEGIN:
            fits = at == start
        elif kind == END:
            fits = at == end
        else:
            fits = _is_at_boundary(data, start, at, end)
        work_left -= 1 + at - before
        place += 1

        while not fits:
            if not depth:
                return _FAILED
            depth -= 1
            place, at, least = choices[depth].instruction, choices[depth].at, choices[depth].least
            chosen = instructions[place]
            fits = chosen.kind != SAVE
            if chosen.kind == SAVE:
                slots[chosen.value] = at
            elif chosen.kind == SPLIT:
                place = chosen.value
            elif chosen.kind == GREEDY:
                while at >= least and not _has(sets, chosen.followers, data, at):
                    at -= 1
                fits = at >= least
                depth = _note(choices, depth, place, at - 1, least) if fits else depth
                place += 1
    return _TOO_HARD


@kernel
def _match_all(
    program: Program, data: Bytes, offsets: Longs, choices: Out[Choices], found: Out[Flags], spans: Out[Longs2]
) -> bool:
    """Try the lines for which `found` is true. False if one is too hard."""
    for row in range(len(found)):
        slots = spans[row]
        slots[:] = 0
        if found[row]:
            outcome = _match(program, data, offsets[row], offsets[row + 1], choices, slots)
            if outcome == _TOO_HARD:
                return False
            if outcome == _FAILED:
                found[row] = False
                slots[:] = 0
    return True
