"""The built-in rules, one to a file."""

from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return []
