"""Errors that name the part at fault."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import PurePath
from types import GeneratorType
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from framefold.errors import FramefoldError, PluginError

_MEANT = {"read": (ValueError, OSError), "check": (ValueError,), "settled": (ValueError,)}
"""What a contract tells a method to raise: a reader's for a damaged file, and others' for the wrong recipe."""
_SHARING = ("score", "code", "lift", "reduce")
"""The methods whose blocks other branches, or later windows, also read."""


def blame(part: Any, method: str, problem: str) -> PluginError:
    """The error for a method that broke its contract. Plugins' parts inside it are named too, as it may be theirs."""
    named = [part, *(inner for inner in parts_in(part) if not is_built_in(type(inner)))]
    who = " with ".join(f'the {each.role} "{each.kind}"' for each in named)
    return PluginError(f"{who}: `{method}` {problem}. Mend it, or tell its author.")


def parts_in(settings: BaseModel) -> Iterator[Any]:
    """The parts that some settings hold, however deep."""
    for value in vars(settings).values():
        for inner in value if isinstance(value, tuple | list) else (value,):
            if isinstance(inner, BaseModel):
                if hasattr(inner, "role"):
                    yield inner
                yield from parts_in(inner)


def is_built_in(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("framefold.")


def described(error: BaseException, within: str | None = None) -> str:
    """An exception on one line, with its last place in the file `within`, if it passed through that."""
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == within]
    place = f" ({PurePath(places[-1].filename).name}, line {places[-1].lineno})" if places else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}".removesuffix(": ") + place


def contract_methods(part: type) -> list[str]:
    """The methods that framefold calls."""
    contracts = [base for base in part.__mro__ if base.__module__.startswith("framefold.parts.")]
    members = (each for base in contracts if base.__module__ != "framefold.parts.base" for each in vars(base).items())
    return list({name: 0 for name, member in members if inspect.isfunction(member) and not name.startswith("_")})


def name_failures(part: type) -> None:
    """Make what a plugin's methods raise a `PluginError`, wherever they are called from."""
    for name in contract_methods(part):
        method = inspect.getattr_static(part, name)
        if inspect.isfunction(method) and not is_built_in(method) and not hasattr(method, "names_failures"):
            setattr(part, name, _naming(name, method))


def _read_only(argument: Any) -> Any:
    if type(argument) is np.ndarray:
        argument = argument.view()
        argument.setflags(write=False)
    elif getattr(argument, "__slots__", ()) == ("offsets", "values"):  # a Ragged, which is defined above this module
        argument = type(argument)(_read_only(argument.values), _read_only(argument.offsets))
    return argument


def name_failure(part: Any, name: str, error: Exception, file: str | None, subject: str = "") -> None:
    """Raise a `PluginError` for what a method in some file raised, unless that was meant."""
    if isinstance(error, (FramefoldError, MemoryError, *_MEANT.get(name, ()))):
        return
    problem = f"{subject}raised {described(error, file)}"
    if name in _SHARING and isinstance(error, ValueError) and "read-only" in str(error):
        problem = f"changed an array that it was given, rather than a copy, and {problem}"
    elif isinstance(error, ValidationError) and error.errors()[0]["type"] == "frozen_instance":
        problem = f"set `self.{error.errors()[0]['loc'][0]}`, but a part is frozen: `fit` returns what it learns"
    raise blame(part, name, problem) from error


def _naming(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, with its failures named."""
    shares, file = name in _SHARING, method.__code__.co_filename

    def yielding(part: Any, items: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from items
        except Exception as error:
            name_failure(part, name, error, file)
            raise

    @wraps(method)
    def named(part: Any, /, *arguments: Any, **options: Any) -> Any:
        try:
            result = method(part, *(map(_read_only, arguments) if shares else arguments), **options)
        except Exception as error:
            name_failure(part, name, error, file)
            raise
        return yielding(part, result) if isinstance(result, GeneratorType) else result

    named.names_failures = True  # type: ignore[attr-defined]
    return named
