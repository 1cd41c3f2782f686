"""The registry of all the parts that a recipe may name."""

from collections.abc import Iterable

from framefold import accumulators, frames, rules, scorers, topics
from framefold.logs import readers
from framefold.parts.registry import Registry


def installed(plugins: Iterable[object] = ()) -> Registry:
    """The built-in parts, and those of these plugins."""
    return Registry([frames, scorers, accumulators, rules, topics, readers, *plugins])
