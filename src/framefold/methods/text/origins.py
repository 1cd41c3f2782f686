"""Where normalised text came from. A byte's *origin* is the place of its character in the run's raw text."""

from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Longs2, inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.methods.text.byte_lanes import first_in, load_bytes, mask_between
from framefold.methods.text.identifiers import CODE, Spans
from framefold.methods.text.normalising import SPACE, Normalised, NormalisedBuffers
from framefold.methods.text.strings import Strings
from framefold.methods.text.traits import BLANK, INVISIBLE, SPACED, STARTER, TRAITS, add_learning, traits_at
from framefold.parts.buffers import TextBuffers, longs

_SHAPE_END, _TILDE = b">~"


def add_origins(steps: StepTable, strings: TextBuffers, firsts: Buffer, text: NormalisedBuffers) -> Buffer:
    """Find the origin of each normalised byte, before any masking. `firsts` has each string's first origin."""
    origins = longs()
    add_learning(steps, strings.data)
    add_learning(steps, text.data)
    steps.add(_align, TRAITS, strings, firsts, text, origins)
    return origins


def add_masked_origins(steps: StepTable, origins: Buffer, spans: Buffer, masked: NormalisedBuffers) -> Buffer:
    """The origins once the spans have become shapes. All of a shape comes from the start of what it stands for."""
    moved = longs()
    steps.add(_follow_masking, origins, spans, masked, moved)
    return moved


def add_first_characters(steps: StepTable, strings: TextBuffers, positions: Buffer) -> Buffer:
    """The place of each string's first character, from that of each row's."""
    firsts = longs()
    steps.add(_place_strings, strings, strings.lists, positions, firsts)
    return firsts


def add_character_spans(steps: StepTable, text: NormalisedBuffers, starts: Buffer, ends: Buffer) -> Buffer:
    """Where some tokens lie in the raw text, less any space at their ends, from where they lie in this."""
    spans = Buffer.empty(np.int64, 2)
    steps.add(_look_up_origins, text.data, text.origins, starts, ends, spans)
    return spans


@inline
def count_characters(data: Bytes, start: int, end: int) -> int:
    count = 0
    for at in range(start, end):
        count += data[np.uint64(at)] & 0xC0 != 0x80
    return count


class _Raw(NamedTuple):
    traits: Ints
    data: Bytes
    end: int


@inline
def _pass_any(raw: _Raw, at: int, place: int, flags: int) -> tuple[int, int]:
    """Move on over the characters that have any of these traits. `at` is a byte, and `place` its character's."""
    while at < raw.end:
        found, following = traits_at(raw.traits, raw.data, at, raw.end)
        if not found & flags:
            break
        at = following
        place += 1
    return at, place


@inline
def _seek(raw: _Raw, at: int, place: int, flags: int) -> tuple[int, int]:
    """Move on to a character that gives a starter, or has any of these traits."""
    while at < raw.end:
        found, following = traits_at(raw.traits, raw.data, at, raw.end)
        if found >= STARTER or found & flags:
            break
        at = following
        place += 1
    return at, place


@inline
def _plain_bytes(raw: _Raw, at: int, text: Bytes, to: int, stop: int) -> int:
    """How many bytes, up to `LANES`, are ASCII on both sides with spaces in the same places. The last is no space."""
    given = load_bytes(raw.data, at)
    made = load_bytes(text, to)
    visible = mask_between(given, SPACE + 1, _TILDE) & mask_between(made, SPACE + 1, _TILDE)
    spaces = mask_between(given, SPACE, SPACE) & mask_between(made, SPACE, SPACE)
    count = min(first_in(~(visible | spaces)), raw.end - at, stop - to)
    return max(count - (count > 0 and text[to + count - 1] == SPACE), 0)  # more raw spaces may belong to that one


@inline
def _align_string(raw: _Raw, at: int, place: int, text: Bytes, first: int, stop: int, origins: Longs) -> None:
    """Write the origins of `text[first:stop]`, by walking along it and the raw string together, starter by starter."""
    origins[first] = place
    at, place = _pass_any(raw, at, place, BLANK | INVISIBLE)
    origin = place
    owed = 0  # how many more starters the latest raw character becomes
    to = first + 1
    while to < stop:
        count = 0 if owed or at >= raw.end else _plain_bytes(raw, at, text, to, stop)
        if count:
            for each in range(count):
                origins[np.uint64(to + each)] = place + each
            at += count
            to += count
            origin = place + count - 1
            place += count
            continue
        made, following = traits_at(raw.traits, text, to, stop)
        if owed:
            owed -= made >= STARTER
        elif made & BLANK:
            at, place = _seek(raw, at, place, SPACED)
            origins[to] = place
            to += 1
            at, place = _pass_any(raw, at, place, BLANK | INVISIBLE)
            origin = place
        else:
            at, place = _seek(raw, at, place, 0) if made >= STARTER else _pass_any(raw, at, place, INVISIBLE)
            found, after = traits_at(raw.traits, raw.data, at, raw.end) if at < raw.end else (BLANK, at)
            if (found >= STARTER) == (made >= STARTER) and not found & BLANK:  # else it is part of the one before
                origin = place
                owed = max(found // STARTER - 1, 0)
                at = after
                place += 1
        while to < following:
            origins[np.uint64(to)] = origin
            to += 1


@step
def _align(traits: Ints, strings: Strings, firsts: Longs, text: Normalised, results: Grows[Longs]) -> None:
    origins = resized(results, text.offsets[-1] + 1)
    for index in range(len(firsts)):
        raw = _Raw(traits, strings.data, strings.ends[index])
        first = text.offsets[index]
        _align_string(raw, strings.starts[index], firsts[index], text.data, first, text.offsets[index + 1], origins)


@step
def _follow_masking(origins: Longs, spans: Spans, masked: Normalised, results: Grows[Longs]) -> None:
    size = masked.offsets[-1]
    moved = resized(results, size + 1)
    at = 0
    to = 0
    for index in range(len(spans) + 1):
        if index < len(spans) and spans[index].kind == CODE:
            continue
        stop = spans[index].start if index < len(spans) else len(origins) - 1
        count = max(min(stop - at, size - to), 0)
        move_bytes(moved, to, origins, at, origins.itemsize * count)
        to += count
        if index < len(spans):
            while to < size:
                moved[to] = origins[stop]
                to += 1
                if masked.data[to - 1] == _SHAPE_END:
                    break
            at = spans[index].end


@step
def _place_strings(strings: Strings, lists: Longs, positions: Longs, results: Grows[Longs]) -> None:
    firsts = resized(results, len(strings.starts))
    for row in range(len(positions)):
        place = positions[row]
        for index in range(lists[row] if len(lists) else row, lists[row + 1] if len(lists) else row + 1):
            firsts[index] = place
            place += count_characters(strings.data, strings.starts[index], strings.ends[index])


@step
def _look_up_origins(data: Bytes, origins: Longs, starts: Longs, ends: Longs, results: Grows[Longs2]) -> None:
    spans = resized(results, len(starts))
    for token in range(len(starts)):
        start = np.uint64(starts[token])
        end = np.uint64(ends[token])
        spans[token, 0] = origins[start + np.uint64(data[start] == SPACE)]
        spans[token, 1] = origins[end - np.uint64(data[end - np.uint64(1)] == SPACE)]
