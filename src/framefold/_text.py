"""Showing a user's text, which may be long or hold characters that a terminal obeys."""

import re
from collections.abc import Iterable, Sequence

_BEYOND_C0 = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
"""Delete, the C1 controls, line separators, and the marks that change the direction of text."""
_ANY_CONTROL = re.compile(f"[\x00-\x1f{_BEYOND_C0}]")
_CONTROL_BEYOND_C0 = re.compile(f"[{_BEYOND_C0}]")


def printable(value: object) -> str:
    """The value on one line, with each control character written as Python would escape it."""
    return _ANY_CONTROL.sub(lambda control: ascii(control[0])[1:-1], str(value))


def printable_lines(text: str) -> str:
    """As `printable`, but line breaks stay."""
    return "\n".join(map(printable, text.split("\n")))


def printable_document(document: str) -> str:
    """JSON or TOML with the same meaning and no control character. Their writers escape only the C0 controls."""
    return _CONTROL_BEYOND_C0.sub(lambda control: f"\\u{ord(control[0]):04x}", document)


def shortened(value: object, width: int = 40) -> str:
    text = str(value)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def shortened_key(key: object) -> str:
    """As `shortened`, but a path loses its start, since its end is what tells it from others."""
    text = str(key)
    return shortened(text[::-1])[::-1] if "/" in text else shortened(text)


def first_few(names: Sequence[str], count: int) -> str:
    """The first `count` names with commas between, and how many more there are."""
    more = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(names[:count]) + more


def repeats_and_gaps(repeated: int, gaps: int) -> list[str]:
    """A sentence for each thing that a log's serials have shown."""
    sentences = []
    if repeated:
        sentences.append(f"Left out {repeated:,} repeated row{'s' * (repeated > 1)}.")
    if gaps:
        sentences.append(f"Gaps in the serials show {gaps:,} missing row{'s' * (gaps > 1)}.")
    return sentences


def text_table(names: Sequence[str] | None, rows: Iterable[Sequence[object]], align: str) -> str:
    """Printable cells in columns. `align` has "<" (left) or ">" (right) for each column."""
    from tabulate import tabulate  # takes a tenth of a second, which only a table should cost

    sides = [{"<": "left", ">": "right"}[side] for side in align]
    cells = [list(map(printable, row)) for row in ([names, *rows] if names else rows)]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)
