"""What a model's file says of it, beside its arrays."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from framefold.parts import Label, Settings
from framefold.training.corpus import Corpus


class Training(Settings):
    """What a model was fitted on."""

    rows_read: int
    """The rows of the logs."""
    rows: int
    """Those that were learnt from: fewer, if they are a sample."""
    labelled_rows: int
    groups: int
    updates: int = 0
    """How often it has been updated since it was fitted."""

    @classmethod
    def on(cls, corpus: Corpus) -> "Training":
        labelled, groups = int((corpus.labels >= 0).sum()), int(np.count_nonzero(np.bincount(corpus.groups)))
        return cls(rows_read=corpus.rows_read, rows=len(corpus), labelled_rows=labelled, groups=groups)

    def after(self, corpus: Corpus) -> "Training":
        """With an update's corpus too."""
        more = Training.on(corpus)
        sums = {
            name: getattr(self, name) + getattr(more, name) for name in ("rows_read", "rows", "labelled_rows", "groups")
        }
        return self.model_copy(update={**sums, "updates": self.updates + 1})


class Manifest(Settings):
    """The header of a model's file."""

    recipe: dict[str, Any]
    """The recipe, with its defaults filled in."""
    classes: Annotated[tuple[Label, ...], Field(min_length=1)]
    widths: dict[str, int]
    """How many numbers each number column holds."""
    types: str
    """An Arrow schema in base 64, with the types of the key, time, label and kept columns."""
    training: Training
