"""A copy of a part that notes what its methods and steps are given, and whether they change it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from framefold.parts import Array, Decisions, Part, Ragged, Rows, Rule
from framefold.parts.calling import is_compiled, is_default
from framefold.parts.compiled import BagBuffers, Buffer, DecisionBuffers, RowBuffers, StepTable, TextBuffers
from framefold.parts.faults import contract_methods
from framefold.parts.step_faults import AddSteps, around_steps, buffers_in


class Sample(NamedTuple):
    """A way to add a part's steps, and what they were once run on."""

    add_steps: AddSteps
    given: list[Any]

    def buffers(self) -> list[Any]:
        return list(map(_copy, self.given))


@dataclass
class Watch:
    changes: list[str] = field(default_factory=list)
    """The name of each method that has written to an argument's arrays."""
    samples: dict[str, Sample] = field(default_factory=dict)
    """For each `*_steps` method, the latest that had rows."""


def compiled_methods(part: Part) -> list[str]:
    """The `*_steps` methods that it has written, and that are in use."""
    methods = [name.removesuffix("_steps") for name in contract_methods(type(part)) if name.endswith("_steps")]
    return [f"{name}_steps" for name in methods if is_compiled(part, name) and not is_default(part, name)]


def watched(part: Part, watch: Watch) -> Part:
    kind, compiled = type(part), compiled_methods(part)
    methods = {name: _watching_steps(name, getattr(kind, name), watch) for name in compiled}
    for name in contract_methods(kind):
        if not name.endswith("_steps") and not is_compiled(part, name):
            methods[name] = _watching(name, getattr(kind, name), watch)
    watcher: Any = type(kind.__name__, (kind,), {"__module__": kind.__module__, **methods})
    copy: Part = watcher.model_construct(**dict(part))
    return copy


def _watching(name: str, method: Callable[..., Any], watch: Watch) -> Callable[..., Any]:
    def call(self: Part, *arguments: Any) -> Any:
        # Decisions and the state that goes with them are a rule's to change.
        given = arguments[:1] if any(isinstance(each, Decisions) for each in arguments) else arguments
        before = _contents(given)
        result = method(self, *arguments)
        if _contents(given) != before:
            watch.changes.append(name)
        return result

    return call


def _watching_steps(name: str, method: Callable[..., Any], watch: Watch) -> Callable[..., Any]:
    def add_watched(part: Part, fitted: Any, add_steps: AddSteps, steps: StepTable, *given: Any) -> Any:
        as_given = [each.as_now() if isinstance(each, DecisionBuffers) else each for each in given]
        fixed = [fitted, *(() if isinstance(part, Rule) else buffers_in(given, "state"))]
        before: list[bytes] = []

        def note() -> None:
            before[:] = _contents(fixed)
            # Only the part knows how the rows that it has carried can be copied or emptied.
            is_carried = isinstance(given[0], RowBuffers) and type(given[0]) is not RowBuffers
            if not is_carried and len(getattr(given[0], "each_frame", given[0])):
                watch.samples[name] = Sample(add_steps, list(map(_copy, as_given)))

        def compare() -> None:
            if _contents(fixed) != before:
                watch.changes.append(name)

        steps.add(note)
        result = add_steps(steps, *given)
        steps.add(compare)
        return result

    def call(self: Part, fitted: Any, *arguments: Any) -> Any:
        def wrap(add_steps: AddSteps) -> AddSteps:
            return partial(add_watched, self, fitted, add_steps)

        return around_steps(name, partial(method, self), wrap, fitted, *arguments)

    return call


def _copy(given: Any) -> Any:
    """The same structure, in buffers of its own."""
    if isinstance(given, Buffer):
        return Buffer(given.copy())
    if isinstance(given, DecisionBuffers):
        return DecisionBuffers.of(given.get())
    if isinstance(given, RowBuffers | TextBuffers | BagBuffers):
        return replace(given, **{each.name: _copy(getattr(given, each.name)) for each in fields(given)})
    return tuple(map(_copy, given)) if isinstance(given, tuple) else given


def _contents(value: Any) -> list[bytes]:
    return [array.tobytes() for array in _arrays(value)]


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Buffer):
        yield value.rows
    elif isinstance(value, Rows):
        yield from _arrays(list(value._replace(state=None)))  # the state is the part's to change
    elif isinstance(value, Ragged):
        yield from (value.values, value.offsets)
    elif hasattr(value, "indptr"):
        yield from (value.data, value.indices, value.indptr)
    elif isinstance(value, Mapping) or (is_dataclass(value) and hasattr(value, "__dict__")):
        yield from _arrays(list((value if isinstance(value, Mapping) else vars(value)).values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _arrays(item)
