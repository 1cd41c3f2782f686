"""Keys whose state outlives their runs. Neither an `end` flag nor a silence frees them: only closing does."""

from framefold._support.kernels import Ints, Out
from framefold._support.steps import Grows, resized, step
from framefold.engine.clocks import Clocks
from framefold.engine.order import Progress


@step(hot=False)
def mark_closed(slots: Ints, clocks: Out[Clocks]) -> None:
    for slot in slots:
        clocks[slot].rows = 0


@step
def find_closed(progress: Progress, touched: Ints, has_serials: bool, clocks: Out[Clocks], out: Grows[Ints]) -> bool:
    """Whether any keys were closed, or have had no row taken."""
    if not progress[0].forgotten and not progress[0].rejected:
        return False
    closed = resized(out, len(touched))
    count = 0
    for slot in touched:
        if not clocks[slot].known and not clocks[slot].rows:
            closed[count] = slot
            count += 1
        elif has_serials:  # its serials are still there, and go with its clock
            clocks[slot].known = 1
    resized(out, count)
    return count > 0
