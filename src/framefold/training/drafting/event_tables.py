"""The tables that the drafts for a program's logs share, whether it wrote lines of text or fields."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from framefold._support.patterns import Pattern
from framefold.parts import Rows, Transformed
from framefold.recipe import Recipe
from framefold.training.drafting.document import Choice, Table
from framefold.training.drafting.line_fields import phrases_before_variables
from framefold.training.drafting.line_formats import MESSAGE

KEYLESS = {"default": Choice("-", "the lines that have none are a stream of their own")}
"""For the `extract` that makes a key."""
_MOST_TEMPLATES = 20_000


def input_table(keys: Sequence[str], time: str | None, time_unit: str | None, label: str | None) -> Table:
    table: Table = {}
    if keys:
        table["key"] = Choice(keys if len(keys) > 1 else keys[0], "tells sessions apart; --key names another field")
    if time:
        table["time"] = Choice(time)
    if time_unit:
        table["time_unit"] = Choice(time_unit, "a guess: s, ms, us or ns")
    if label:
        table["label"] = Choice(label)
    return table


def extract_table(column: str, pattern: str) -> Table:
    return {"kind": Choice("extract"), "column": Choice(column), "pattern": Choice(pattern)}


def extracted(pattern: str, lines: pa.Array) -> dict[str, pa.Array]:
    matcher = Pattern(pattern)
    return dict(zip(matcher.names, matcher.matches(lines).groups, strict=True))


def mask_table(column: str, messages: pa.Array, known_phrases: Sequence[str] = ()) -> Table:
    """What follows each of `known_phrases` is masked too."""
    phrases = list(known_phrases)
    for _ in range(2):  # one variable may hide the next
        phrases += phrases_before_variables(dict(_templates(messages, phrases).most_common(_MOST_TEMPLATES)))
    kind = Choice("mask", f"takes out what varies, which leaves {len(_templates(messages, phrases)):,} kinds of event")
    table = {"kind": kind, "column": Choice(column)}
    if phrases:
        table["after"] = Choice(list(dict.fromkeys(phrases)), "what follows these varies too")
    return table


def _templates(messages: pa.Array, phrases: Sequence[str]) -> Counter[str]:
    masking = {"kind": "mask", "column": MESSAGE, "after": phrases}
    (mask,) = Recipe(transforms=[masking], frames={"kind": "tokens", "column": MESSAGE}).transforms
    masked = mask.apply(mask.prepare({}, {}), Rows(np.empty((len(messages), 0)), (messages,)))
    assert isinstance(masked, Transformed)
    return Counter(masked.text[0].to_pylist())
