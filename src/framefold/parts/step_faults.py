"""Errors that name the plugin whose steps are at fault, whether that shows as they are added or as they run."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache, partial, wraps
from pathlib import PurePath
from types import UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin, get_type_hints

from numba.core.errors import NumbaError

from framefold._support.steps import Buffer, StepTable
from framefold.parts.faults import blame, contract_methods, is_built_in, name_failure

AddSteps: TypeAlias = Callable[..., Any]
"""Takes a table and some buffers, and gives those that its steps fill."""
_MOST_CHARACTERS = 300
_SIGNS_OF_ALLOCATING = ("NRT required", "Only accept returning of array")
"""What Numba says where code that counts no references makes an array."""


def guard_steps(part: type) -> None:
    """Wrap each `*_steps` method that a plugin has written."""
    for name in contract_methods(part):
        method = inspect.getattr_static(part, name)
        is_own = inspect.isfunction(method) and not is_built_in(method) and not hasattr(method, "names_failures")
        if name.endswith("_steps") and is_own:
            contract = next(vars(base)[name] for base in reversed(part.__mro__) if name in vars(base))
            setattr(part, name, _guarded(name, method, _hints(contract)["return"]))


def around_steps(
    name: str, method: Callable[..., Any], wrap: Callable[[AddSteps], AddSteps], fitted: Any, *arguments: Any
) -> Any:
    """Call a part's `*_steps` method, with `wrap` around the function that adds the steps.

    That is the method itself, except for `fuse_steps` and `nested_steps`, which return such a function.
    """
    if name == "fuse_steps":
        fused = method(fitted, *arguments)
        return fused and wrap(fused)
    if name == "nested_steps":
        nested = method(fitted, *arguments)
        return nested and nested._replace(make_steps=wrap(nested.make_steps))
    return wrap(partial(method, fitted))(*arguments)


def buffers_in(value: Any, *ignored: str) -> Iterator[Buffer]:
    """However deep, but for the fields with the ignored names."""
    if isinstance(value, Buffer):
        yield value
    elif is_dataclass(value) or hasattr(value, "_fields"):
        for name in _field_names(type(value)):
            if name not in ignored:
                yield from buffers_in(getattr(value, name), *ignored)
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from buffers_in(item, *ignored)


def _guarded(name: str, method: Callable[..., Any], returns: Any) -> Callable[..., Any]:
    def checked(part: Any, hint: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = function(*arguments)
        except Exception as error:
            _explain(part, name, method, error)
            raise
        if not _is_of(result, hint):
            raise blame(part, name, f"should return {_written(hint)}, and returned {_found(result)}")
        return result

    def add_guarded(part: Any, add_steps: AddSteps, steps: StepTable, *given: Any) -> Any:
        first = steps.size
        with steps.explaining(lambda error, action: _explain(part, name, action, error, in_step=True)):
            result = checked(part, _steps_result(name, returns), add_steps, steps, *given)
        if part.role != "rule" and not steps.written_from(first).isdisjoint(buffers_in(given, "state")):
            raise blame(part, name, "passed a buffer that it was given to an argument that is `Out` or `Grows`")
        return result

    @wraps(method)
    def guarded(part: Any, /, *arguments: Any, **options: Any) -> Any:
        if options:  # the plugin's own call, within one that is guarded
            return method(part, *arguments, **options)
        own = partial(method, part)
        if name in ("fuse_steps", "nested_steps"):
            own = partial(checked, part, returns, own)
        return around_steps(name, own, lambda add_steps: partial(add_guarded, part, add_steps), *arguments)

    guarded.names_failures = True  # type: ignore[attr-defined]
    return guarded


def _steps_result(name: str, returns: Any) -> Any:
    """The type of what is returned once the steps have been added."""
    if name == "fuse_steps":
        return Buffer
    if name == "nested_steps":
        return get_args(_hints(get_args(returns)[0])["make_steps"])[-1]
    return returns


def _explain(part: Any, name: str, source: Any, error: Exception, in_step: bool = False) -> None:
    if isinstance(error, NumbaError):
        raise blame(part, name, f"added a step that does not compile: {_complaint(error)}") from error
    function = getattr(source, "py_func", source)
    code = getattr(function, "__code__", None)
    step = f"added the step {getattr(function, '__name__', function)}, which " if in_step else ""
    name_failure(part, name, error, code and code.co_filename, step)


def _complaint(error: NumbaError) -> str:
    """The start of Numba's long message, and the first place outside Numba that it names."""
    text = re.sub(r"\x1b\[\d*m|Failed in \w+ mode pipeline.*", "", str(error))
    cause = " ".join(text.strip().split("\n\n")[0].split())[:_MOST_CHARACTERS].rstrip(".:")
    if any(sign in text for sign in _SIGNS_OF_ALLOCATING):
        cause = "it makes an array, which needs `@step(allocates=True)`"
    places = [(PurePath(path), line) for path, line in re.findall(r'File "([^"]+)", line (\d+)', text)]
    return cause + next((f" ({path.name}, line {line})" for path, line in places if "numba" not in path.parts), "")


@cache
def _hints(annotated: Any) -> dict[str, Any]:
    return get_type_hints(annotated)


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(getattr(kind, "_fields", ()))


def _is_of(value: Any, hint: Any) -> bool:
    """Whether a value, and each of its fields, has the type that a contract is annotated with."""
    origin, members = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, UnionType):
        return any(_is_of(value, member) for member in members)
    if origin is tuple and isinstance(value, tuple):
        members = members[:1] * len(value) if Ellipsis in members else members
        return len(value) == len(members) and all(map(_is_of, value, members))
    kind = origin or hint
    if not isinstance(kind, type):  # an alias, such as that of an array, which is checked where it is used
        return True
    return isinstance(value, kind) and all(_is_of(getattr(value, n), _hints(kind)[n]) for n in _field_names(kind))


def _written(hint: Any) -> str:
    return re.sub(r"\b(\w+\.)+|<class '|'>", "", str(hint)).replace("NoneType", "None")


def _found(value: Any) -> str:
    parts = ", ".join(f"{name}: {type(getattr(value, name)).__name__}" for name in _field_names(type(value)))
    return f"{type(value).__name__}({parts})" if parts else _written(type(value))
