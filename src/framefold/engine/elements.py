"""Writing elements from a kernel."""

from typing import NamedTuple

from framefold._support.kernels import Bytes, Ints, Longs, inline
from framefold.engine.slots import Record


class Elements(NamedTuple):
    """What is passed on. `sources` has an item for each element that is a row."""

    slots: Ints
    marks: Bytes
    times: Longs
    sources: Longs


@inline
def write_element(elements: Elements, progress: Record, slot: int, mark: int, time: int) -> None:
    """`progress` counts the `elements` and the `rows` written so far."""
    elements.slots[progress.elements] = slot
    elements.marks[progress.elements] = mark
    elements.times[progress.elements] = time
    progress.elements += 1


@inline
def write_row(elements: Elements, progress: Record, slot: int, mark: int, time: int, source: int) -> None:
    write_element(elements, progress, slot, mark, time)
    elements.sources[progress.rows] = source
    progress.rows += 1
