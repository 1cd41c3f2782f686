"""The weights for and against a decision, and how that is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import indent
from typing import Any, NamedTuple

from framefold._support.markup import Html, boxed, table, tag
from framefold._text import printable, shortened, text_table
from framefold.parts import Label

_SHOWN = 5
_BAR = 16
_FEATURE_WIDTH = 72
_TOKEN_WIDTH = 200
"""A token may be three lines of a log, which differ only in the last."""


class Weight(NamedTuple):
    """What something adds to the margin of a label over its rival."""

    name: Any
    """A token's text, a column's or a feature's name, or the `range` of the rows that some frames belong to."""
    weight: float
    frames: int
    """How many frames it is in."""


@dataclass(frozen=True, repr=False)
class Explanation:
    """Made by `Model.explain`. Each list runs from the most in favour to the most against.

    >>> from framefold.testing.samples import text_model
    >>> why = text_model().explain("win a lunch")
    >>> why.label, why.against, why.tokens[-1].name
    ('spam', 'ham', 'lunch')
    """

    label: Label | None
    """The class that is explained; None if the rows are undecided."""
    against: Label | None = None
    """Its rival; None too for a model with one class, whose own score is explained."""
    confidence: float | None = None
    """The probability of the label."""
    margin: float = 0.0
    """The label's raw score less the rival's."""
    base: float = 0.0
    """The part of the margin that no frame brings: the prior, and a classifier's offsets."""
    exact: bool = True
    """Whether the base and the weights of the frames add up to the margin. If not, a weight is what the margin
    would lose without that one thing."""
    tokens: Sequence[Weight] = ()
    columns: Sequence[Weight] = ()
    """What the margin would lose if the column were missing or, for parts that need it, at its training mean."""
    frames: Sequence[Weight] = ()
    reason: str | None = None
    """Why there is no label: "no_evidence", or "impossible" if the rows rule out every class."""
    features: Sequence[Weight] = ()
    """As `columns`, for each named number that frames such as `statistics` make from them."""
    anomaly: float | None = None
    """For a model with the rule `alarm`: how strange the rows are."""
    causes: Sequence[Weight] = ()
    """The columns or tokens that make them so, each with how far the anomaly falls once it alone is put right.
    A model with one class has no label to explain, so its `columns`, `tokens` and `features` are such causes too."""

    def __repr__(self) -> str:
        lines = [self._headline()]
        for title, weights in self._shown():
            rows = map(partial(_text_row, title), weights, _bar_lengths(weights))
            lines += [title, indent(text_table(None, rows, "<><"), "  ")]
        return "\n".join(lines)

    def _repr_html_(self) -> Html:
        return boxed(tag("p", self._headline()), self.tables())

    def tables(self) -> Html:
        """The largest weights of each list as HTML tables, side by side.

        >>> from framefold.testing.samples import text_model
        >>> "lunch" in text_model().explain("win a lunch").tables()
        True
        """
        tables = (
            table([title, "weight", ""], map(partial(_html_row, title), weights, _bar_lengths(weights)), "<><")
            for title, weights in self._shown()
        )
        return tag("div", *tables, style="display:flex;flex-wrap:wrap;gap:.5em 2em;align-items:flex-start")

    def _headline(self) -> str:
        if self.anomaly is None:
            return self._of_label()
        rarity = f"{10**self.anomaly:,.0f}" if self.anomaly < 6 else "over a million"
        strange = f"Anomaly {self.anomaly:.1f}: one healthy window in {rarity} is as strange."
        return strange if self.against is None else f"{self._of_label()}. {strange}"

    def _of_label(self) -> str:
        if self.label is None:
            cause = "rule out every class" if self.reason == "impossible" else "give no evidence"
            return f"Undecided: these rows {cause}."
        rival = "" if self.against is None else f" rather than {self.against!r}"
        sure = "" if self.confidence is None else f" (confidence {self.confidence:.1%})"
        how = f"of which {self.base:+.4g} is the base" if self.exact else "with leave-one-out weights"
        return f"{self.label!r}{rival}{sure}: a margin of {self.margin:+.4g}, {how}"

    def _shown(self) -> Iterator[tuple[str, list[Weight]]]:
        for title in ("tokens", "columns", "features", "frames", *["causes"] * (self.against is not None)):
            weights: Sequence[Weight] = getattr(self, title)
            most = 3 if title == "frames" else _SHOWN
            chosen = [each for each in weights[:most] if each.weight > 0]
            chosen += [each for each in weights[-most:] if each.weight < 0]
            if chosen and (title != "frames" or len(weights) > 1):
                yield title, chosen


def _name(title: str, weight: Weight) -> str:
    """With no character that a terminal would obey. Quotes show the spaces in a token."""
    name = weight.name
    if isinstance(name, range):
        return f"row {name[0]:,}" if len(name) == 1 else f"rows {name[0]:,} to {name[-1]:,}"
    if title == "tokens":
        return repr(shortened(name, _TOKEN_WIDTH))
    return printable(shortened(name, _FEATURE_WIDTH) if title == "features" else shortened(name))


def _bar_lengths(weights: Sequence[Weight]) -> list[float]:
    """From 0 to 1."""
    sizes = [abs(each.weight) for each in weights]
    longest = max((size for size in sizes if size < float("inf")), default=1.0)
    return [min(size / longest, 1.0) for size in sizes]


def _text_row(title: str, weight: Weight, length: float) -> tuple[str, ...]:
    sign = "+" if weight.weight > 0 else "-"
    return _name(title, weight), f"{weight.weight:+.4g}", sign * round(_BAR * length)


def _html_row(title: str, weight: Weight, length: float) -> tuple[object, ...]:
    style = f"height:.8em;width:{5 * length:.2f}em;background:{'#0072b2' if weight.weight > 0 else '#d55e00'}"
    return _name(title, weight), f"{weight.weight:+.4g}", tag("div", style=style)
