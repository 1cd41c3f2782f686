"""What a recipe needs of each column of a log."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa


class Selection(NamedTuple):
    """The rows that have one of some names in a text column, where spaces around a name do not count."""

    column: str
    names: frozenset[str]


class Need(NamedTuple):
    """How a column is used, which decides what its cells are converted to."""

    holds: Literal["numbers", "text", "key", "category", "label", "time", "half", "whole", "flag", "any"]
    """numbers: a number or a list of them. text: documents and tokens, taken exactly as they are. key, category and
    label: names, where spaces around one do not count and 007 is not 7. time: instants, or bare numbers if the
    recipe has a `time_unit`. half: the date or the time of day that the time lacks. any: copied as it is."""
    setting: str
    """The setting that names the column, for messages: "input.key"."""
    trained: pa.DataType | None = None
    """The column's type in training, where that is known and matters."""
    default: str | None = None
    """What rows have that lack the column or are null in it, if they may."""
    is_channel: bool = False
    """Whether the column is one of several that arrive in separate rows, to be merged. A row without it has null."""
    selected: frozenset[str] | None = None
    """For a column of names, those whose rows are read, if not all are."""
    is_selective: bool = False
    """Whether the column is read only in those rows, so that its cell in any other may hold anything."""
    may_be_absent: bool = False
    """Whether a log may lack the column, as one that nobody has labelled does. It is then null."""
    is_piece: bool = False
    """Whether frames read each cell as a piece of a longer text."""
    is_shared: bool = False
    """Whether a piece has another use too, which takes it alone and so needs whole characters."""

    @property
    def may_cut_characters(self) -> bool:
        return self.is_piece and not self.is_shared

    @property
    def is_optional(self) -> bool:
        return self.is_channel or self.may_be_absent or self.default is not None

    @property
    def is_feature(self) -> bool:
        """Whether frames or a transform read the column."""
        return self.holds in ("numbers", "text", "category")


def for_both(first: Mapping[str, Need], second: Mapping[str, Need]) -> dict[str, Need]:
    """What to read of a log that two models share. The first's needs win, but a row is read if either reads it."""
    needs = {**second, **first}
    for name in first.keys() & second.keys():
        own, other = first[name], second[name]
        selected = own.selected | other.selected if own.selected and other.selected else None
        needs[name] = own._replace(
            selected=selected,
            is_selective=own.is_selective and other.is_selective,
            is_piece=own.is_piece or other.is_piece,
            is_shared=not (own.may_cut_characters and other.may_cut_characters),
        )
    return needs


def without_channels(needs: Mapping[str, Need]) -> dict[str, Need]:
    """The same needs, for a source that must have every channel."""
    return {name: need._replace(is_channel=False) for name, need in needs.items()}
