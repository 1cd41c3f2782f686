"""The door and the intake together: the way in that streams and training share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from framefold.admit.batches import Door
from framefold.admit.forms import Forms
from framefold.admit.refusals import OnRejected, Refusals
from framefold.admit.values import Fault
from framefold.recipe import Recipe
from framefold.windows.intake import Arrivals, Intake, Shape
from framefold.windows.order import Ordered
from framefold.windows.slots import Slots


class Entrance:
    def __init__(
        self,
        slots: Slots,
        recipe: Recipe,
        forms: Forms,
        renames: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        more_cells: Sequence[str] = (),
        grows: bool = False,
    ) -> None:
        self.door = door = Door(recipe, forms, renames)
        self.refusals = Refusals(recipe, on_rejected)
        given, width = recipe.input, sum(forms.widths.values())
        rate = given.sample_rate if given.time else None
        shape = Shape(width, [*door.cells, *more_cells], bool(given.serial), len(door.burst), rate)
        self.intake = Intake(slots, recipe.window, recipe.limits, shape, grows)

    def take(self, arrivals: Arrivals, faults: list[Fault], values: Callable[[int], Any]) -> Ordered:
        """If this raises, nothing has changed. `values` gives a row as it came, for `on_rejected`."""
        ordered = self.intake.take(arrivals, partial(self.refusals.of_batch, arrivals.verdicts, faults, values))
        if ordered.refused < arrivals.rows.count:
            self.door.types, self.door.settled = arrivals.types, True
        return ordered
