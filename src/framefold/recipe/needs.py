"""What a recipe needs of a log, worked out backwards from its frames to the rows that arrive."""

from collections.abc import Mapping, Sequence

from framefold.parts import Columns, Frames, Transform
from framefold.parts.columns import Need
from framefold.parts.transform import columns_at
from framefold.recipe.input import Input

UNNAMED = "unnamed"
"""The value of a column that training took from the paths of files, in a row that comes from no file."""


def feature_needs(frames: Sequence[Frames], transforms: Sequence[Transform], wanted: Columns) -> dict[str, Need]:
    """The columns from which `transforms` make those that are `wanted` by the frames."""
    features, *wanted_after = columns_at(transforms, wanted)
    first_readers: dict[str, str] = {}
    for transform, after in zip(transforms, wanted_after, strict=True):
        for name in transform.reads(after):
            first_readers.setdefault(name, _called(transform))
    # Text that any frames read as such must stay as it is.
    categories = set(wanted) - {name for each in frames if each.makes != "categories" for name in each.inputs}
    needs = {
        name: Need("category" if holds == "text" and name in categories else holds, first_readers.get(name, "frames"))
        for name, holds in features.items()
    }
    pieces = {name for each in frames if vars(each).get("continues") for name in each.inputs}
    alone = {name for each in frames if not vars(each).get("continues") for name in each.inputs} | first_readers.keys()
    needs |= {name: needs[name]._replace(is_piece=True, is_shared=name in alone) for name in pieces & needs.keys()}
    return _with_selection(needs, transforms[0], wanted_after[0]) if transforms else needs


def _with_selection(needs: Mapping[str, Need], first: Transform, wanted: Columns) -> dict[str, Need]:
    """Mark the columns that the first transform reads only in the rows that it selects.

    A column that later parts also read as it came is not marked, as they read it in every row.
    """
    marked = dict(needs)
    if selection := first.selects(wanted):
        marked[selection.column] = needs[selection.column]._replace(selected=selection.names)
        passing = wanted.keys() - first.makes(wanted).keys()
        for name, holds in first.reads(wanted).items():
            marked[name] = marked[name]._replace(is_selective=holds == "numbers" and name not in passing)
    return marked


def ordering_needs(given: Input, kept: Sequence[str], features: Mapping[str, Need], labelled: bool) -> dict[str, Need]:
    """The columns that rows need when they are put in order. If a column has two uses, the one set last here wins."""
    needs = {name: Need("any", "input.keep" if name in given.keep else "decision.rules") for name in kept}
    if labelled:
        needs |= {name: Need("key", "input.group") for name in given.group}
        needs |= {given.label: Need("label", "input.label")} if given.label else {}
    needs |= {name: Need("key", "input.key") for name in given.key}
    needs |= {name: _shared(need) if name in needs else need for name, need in features.items()}
    needs |= {given.serial: Need("whole", "input.serial")} if given.serial else {}
    needs |= {given.end: Need("flag", "input.end")} if given.end else {}
    return needs | ({given.time: Need("time", "input.time")} if given.time else {})


def with_defaults(needs: Mapping[str, Need], path_columns: Sequence[str]) -> dict[str, Need]:
    """The needs of a model that took these columns from the paths of its training files."""
    return {name: need._replace(default=UNNAMED) if name in path_columns else need for name, need in needs.items()}


def needs_before(transforms: Sequence[Transform], needs: dict[str, Need], wanted: Columns) -> dict[str, Need]:
    """What the transforms that run before ordering need, to give rows that meet `needs`."""
    for transform in reversed(transforms):
        made = transform.makes(wanted)
        needs = {name: need for name, need in needs.items() if name not in made}
        for name, holds in transform.reads(wanted).items():
            if name not in needs or needs[name].holds == "any":
                needs[name] = Need(holds, _called(transform))
            else:
                needs[name] = _shared(needs[name])
    return needs


def _shared(need: Need) -> Need:
    """The same need, marked as having a second use if its cells are pieces of a longer text."""
    return need._replace(is_shared=need.is_piece)


def _called(transform: Transform) -> str:
    return f'the transform "{transform.kind}"'
