"""The kind of event that a line of a log tells of."""

from typing import Annotated

from pydantic import Field

from framefold._support.steps.moving import has_rows
from framefold.errors import DataError
from framefold.methods.transforms.templates import add_templates
from framefold.parts import Columns
from framefold.parts.compiled import CompiledTransform, RowBuffers, StepTable, TransformedBuffers


class Mask(CompiledTransform):
    """Turns each line of a column into its template, with `<*>` for numbers, dates, addresses and ids.

    A status or the code of an error stays, as it says what happened.
    """

    kind = "mask"
    example_rows = tuple({"line": f"valve {number} is {word}"} for number, word in enumerate(("open", "shut") * 2))
    column: str = Field(examples=["line"])
    """The column of lines."""
    after: Annotated[tuple[Annotated[str, Field(min_length=1, max_length=200)], ...], Field(max_length=200)] = ()
    """Phrases such as `"for user "` or `"name="`. The word or quoted text after one is masked, even with no digit."""

    def reads(self, wanted: Columns) -> Columns:
        return {self.column: "text"}

    def apply_steps(self, fitted: None, steps: StepTable, rows: RowBuffers) -> TransformedBuffers:
        (lines,) = rows.text
        with steps.when(has_rows, lines.lists):
            steps.add(self._refuse_lists)
        return TransformedBuffers(rows.numbers, (add_templates(steps, lines, self.after),))

    def _refuse_lists(self) -> None:
        raise DataError(f'column "{self.column}": mask expected one line in each row, found lists.')
