"""Replacing the long numbers, addresses and ids of normalised text with their shapes, such as `<number>`."""

import numpy as np

from framefold._support.kernels import inline
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, StepTable, resized, step
from framefold._support.steps.moving import copy_rows
from framefold.methods.text.chunks import add_one_chunk
from framefold.methods.text.identifiers import CODE, EMAIL, ID, IP, NUMBER, URL, Spans, find_identifiers, span_buffer
from framefold.methods.text.normalising import MARGIN, GrowingText, Normalised, NormalisedBuffers, add_normalised
from framefold.methods.text.strings import Strings, buffers_of
from framefold.methods.text.unicode import DIGIT, SYMBOL, TAIL
from framefold.parts import Array

_SHAPES = {CODE: b"", NUMBER: b"<number>", ID: b"<id>", IP: b"<ip>", EMAIL: b"<email>", URL: b"<url>"}
_LONGEST_SHAPE = 8
_SHAPE_BYTES = np.array([list(_SHAPES[kind].ljust(_LONGEST_SHAPE)) for kind in range(len(_SHAPES))], np.uint8)
_SHAPE_LENGTHS = np.array([len(_SHAPES[kind]) for kind in range(len(_SHAPES))])
_LEAST_PERSONAL_LENGTH = 7
_LEAST_PERSONAL_DIGITS = 4


def add_masking(steps: StepTable, text: NormalisedBuffers) -> Buffer:
    """Put shapes in the text. Each is a word of its own. Gives the spans that were found."""
    spans = span_buffer()
    masked = NormalisedBuffers()
    with steps.when(find_identifiers, text, spans):
        steps.add(_replace, text, spans, masked)
        steps.add(copy_rows, masked.data, text.data)
        steps.add(copy_rows, masked.roles, text.roles)
        steps.add(copy_rows, masked.offsets, text.offsets)
    return spans


def _identifiers(strings: Strings) -> tuple[Normalised, Spans]:
    steps = StepTable()
    given = buffers_of(strings)
    text = add_normalised(steps, given, add_one_chunk(steps, given))
    spans = span_buffer()
    steps.add(find_identifiers, text, spans)
    steps.run()
    return Normalised(text.data.rows, text.roles.rows, text.offsets.rows), spans.rows


def masked_share(strings: Strings) -> float:
    """The share of the normalised text's bytes that masking would replace."""
    text, spans = _identifiers(strings)
    spans = spans[spans["kind"] != CODE]
    return float((spans["end"] - spans["start"]).sum() / max(text.offsets[-1], 1))


def may_identify(strings: Strings) -> Array:
    """Which strings hold an address, or a number or an id that is too long to be just the code of an event."""
    text, spans = _identifiers(strings)
    digits_before = np.concatenate([[0], np.cumsum(text.roles[: text.offsets[-1]] == DIGIT)])
    digits = digits_before[spans["end"]] - digits_before[spans["start"]]
    is_long = (spans["end"] - spans["start"] >= _LEAST_PERSONAL_LENGTH) & (digits >= _LEAST_PERSONAL_DIGITS)
    personal = spans[is_long | np.isin(spans["kind"], (IP, EMAIL, URL))]
    found = np.zeros(len(strings.starts), np.bool_)
    found[np.searchsorted(text.offsets, personal["start"], side="right") - 1] = True
    return found


@inline
def _copy(text: Normalised, start: int, end: int, out: Normalised, to: int) -> int:
    move_bytes(out.data, to, text.data, start, end - start)
    move_bytes(out.roles, to, text.roles, start, end - start)
    return to + end - start


@step
def _replace(text: Normalised, spans: Spans, masked: GrowingText) -> None:
    room = text.offsets[-1] + _LONGEST_SHAPE * len(spans) + MARGIN
    out = Normalised(
        resized(masked.data, room), resized(masked.roles, room), resized(masked.offsets, len(text.offsets))
    )
    copied = to = next_span = 0
    for index in range(len(text.offsets)):
        while next_span < len(spans) and spans[next_span].start < text.offsets[index]:
            span = spans[next_span]
            next_span += 1
            if span.kind == CODE:
                continue
            to = _copy(text, copied, span.start, out, to)
            for place in range(_SHAPE_LENGTHS[span.kind]):
                out.data[to] = _SHAPE_BYTES[span.kind, place]
                out.roles[to] = TAIL if place else SYMBOL
                to += 1
            copied = span.end
        out.offsets[index] = text.offsets[index] + to - copied
    _copy(text, copied, text.offsets[-1], out, to)
