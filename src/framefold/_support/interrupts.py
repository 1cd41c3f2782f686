"""Ctrl-C, or another signal whose handler ends the program, while a kernel runs."""

from collections.abc import Callable
from typing import Any


def interruptible(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same compiled function, from which an interrupt comes as itself."""

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except SystemError as error:
            raise_if_interrupt(error)
            raise

    return call


def raise_if_interrupt(error: BaseException) -> None:
    """Raise the KeyboardInterrupt or SystemExit that an error hides, if it hides one.

    Numba runs Python code to return an array, and does not check whether a signal's handler raised there. Python then
    raises a SystemError in its place, which `except Exception` would swallow.
    """
    cause: BaseException | None = error
    while isinstance(cause, SystemError):
        cause = cause.__cause__
    if cause is not error and isinstance(cause, KeyboardInterrupt | SystemExit):
        raise cause from None
