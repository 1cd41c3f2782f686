"""The built-in scorers, one to a file."""

from framefold.parts import Part, hookimpl
from framefold.scorers.linear import Linear


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Linear]
