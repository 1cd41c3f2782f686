"""Opening a transport's source or sink, so that a plugin's fault is an error that names it and holds no secret."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from framefold.connectors.serving.stopping import Stopped
from framefold.errors import PluginError
from framefold.parts import Incoming, Sink, Source, Transport
from framefold.parts.faults import blame, is_built_in, name_failure


def open_source(transport: Transport, name: str, position: Any) -> Source:
    source: Source = _opened(transport, "source", Source, name, position)
    return source


def open_sink(transport: Transport, name: str) -> Sink:
    sink: Sink = _opened(transport, "sink", Sink, name)
    return sink


def _opened(transport: Transport, method: str, contract: type, *arguments: Any) -> Any:
    if is_built_in(type(transport)):
        return getattr(transport, method)(*arguments)
    opened = _guarded(transport, transport, method)(*arguments)
    if not isinstance(opened, contract):
        raise blame(transport, method, f"should return a {contract.__name__}, and returned {type(opened).__name__}")
    for name, member in vars(contract).items():
        if inspect.isfunction(member):
            setattr(opened, name, _guarded(transport, opened, name))
    return opened


def _guarded(transport: Transport, owner: Any, name: str) -> Callable[..., Any]:
    method = getattr(owner, name)
    code = getattr(method, "__code__", None)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except Stopped:
            raise
        except Exception as error:
            name_failure(transport, name, error, code and code.co_filename)
            raise

    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            result = call(*arguments, **options)
        except PluginError as error:
            raise PluginError(transport.address.redacted(error)) from error.__cause__
        if problem := _problem_with(owner, name, result):
            raise blame(transport, name, problem)
        return result

    return guarded


def _problem_with(owner: Any, method: str, result: Any) -> str | None:
    if method == "send" and not isinstance(result, Mapping):
        return f"should return a dict, which is empty if no message was refused, and returned {type(result).__name__}"
    if method == "poll" and not (isinstance(result, Sequence) and all(map(_is_message, result[:1]))):
        return "should return a list of Incoming, each with its payload and key as bytes and its origin as text"
    if method in ("source", "poll"):
        try:
            json.dumps(getattr(result if method == "source" else owner, "position", None))
        except (TypeError, ValueError) as error:
            return f"set a position that is not JSON: {error}"
    return None


def _is_message(message: Any) -> bool:
    return (
        isinstance(message, Incoming)
        and isinstance(message.payload, bytes | None)
        and isinstance(message.origin, str)
        and isinstance(message.key, bytes | None)
    )
