"""A card for one decision: where it is, what its rows say, and why it was made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold._support.markup import Html, tag
from framefold._text import shortened
from framefold.evaluation.places import key_name, quotation
from framefold.evaluation.predictions import Predictions


def card(fold: Predictions, outcome: Any, heading: Sequence[str], reasons: Html | None) -> Html:
    """`viewer.js` takes the buttons of a page's cards to be in the order of its featured decisions."""
    quoted = quotation(fold.pipeline.recipe, fold.dataset, outcome["start"], outcome["end"])
    button = None if fold.independent_rows else tag("button", "Show it in the data", type="button", class_="featured")
    return tag(
        "article",
        tag("h3", *heading),
        tag("p", _location(fold, outcome), " ", button),
        tag("blockquote", shortened(quoted, 400), dir="auto") if quoted else None,
        reasons,
    )


def _location(fold: Predictions, outcome: Any) -> str:
    dataset = fold.dataset
    first, last = dataset.positions[[outcome["start"], outcome["end"] - 1]]
    rows = f"row {first:,}" if first == last else f"rows {first:,} to {last:,}"
    location = f"{shortened(key_name(dataset, outcome['key']))}, {rows}"
    if not fold.pipeline.recipe.input.time:
        return location
    time = np.datetime_as_string(np.datetime64(int(dataset.times[outcome["start"]]), "ns"), "s").replace("T", " ")
    zone = " UTC" if getattr(dataset.row_schema.types["time"], "tz", None) else ""
    return f"{location}, from {time}{zone}"
