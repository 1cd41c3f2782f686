"""The built-in accumulators, one to a file."""

from framefold.accumulators.bow import Bow
from framefold.accumulators.mean import Mean
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Bow, Mean]
