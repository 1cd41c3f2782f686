"""The built-in rules, one to a file."""

from framefold.parts import Part, hookimpl
from framefold.rules.changes import Changes
from framefold.rules.confidence import Confidence
from framefold.rules.early import Early
from framefold.rules.smooth import Smooth
from framefold.rules.unknown import Unknown
from framefold.rules.verify import Verify


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Changes, Confidence, Early, Smooth, Unknown, Verify]
