"""A branch of a recipe, and the checks that its parts suit one another."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import PositiveFloat, model_validator

from framefold.parts import Accumulator, ByKind, Frames, Scorer, Settings
from framefold.parts.augment import Augment
from framefold.parts.by_kind import CHAINED, ChainByKind, part_from

DEFAULT_ACCUMULATOR = "logprob_sum"
_DEFAULT_SCORERS = {  # by what the accumulator reads and what the frames make
    ("scores", "numbers"): "naive_bayes",
    ("scores", "tokens"): "naive_bayes",
    ("scores", "categories"): "naive_bayes",
    ("codes", "numbers"): "vq",
    ("codes", "categories"): "naive_bayes",
}


class Branch(Settings):
    """Frames, a scorer and an accumulator. A model adds up the finished scores of its branches."""

    frames: Annotated[Frames | tuple[Frames, ...], ChainByKind(Frames.role)]
    """What turns rows into vectors or tokens. In a list, each reads what the one before makes, and names no columns."""
    scorer: Annotated[Scorer, ByKind()] | None = None
    """What scores each frame. By default `naive_bayes`; but under an accumulator that reads codes, such as `bow`,
    numbers get `vq` and tokens need none."""
    accumulator: Annotated[Accumulator, ByKind()] = DEFAULT_ACCUMULATOR  # type: ignore[assignment]
    """What turns a window's frames into a score for each class. For `filters` with no scorer, the default is
    `pooling`."""
    augment: Augment | None = None
    """Altered copies of the training rows to learn from too."""
    weight: PositiveFloat | Literal["learned"] | None = None
    """What the branch's scores are multiplied by: by default 1. "learned" has `fit` find it on held-out groups."""

    @model_validator(mode="after")
    def _check_chain(self) -> Self:
        for before, after in pairwise(self.chain):
            if before.makes != "numbers" or after.reads != "numbers":
                raise ValueError(
                    f'the frames "{after.kind}" read {after.reads}, and "{before.kind}" make {before.makes}. '
                    "Only numbers pass along a chain: use a transform, or a branch for each"
                )
            if after.inputs != (CHAINED,):
                raise ValueError(f'the frames "{after.kind}" read what "{before.kind}" make. Remove their columns')
        return self

    @model_validator(mode="after")
    def _check_augment(self) -> Self:
        if self.augment and self.first_frames.reads != "numbers":
            raise ValueError(f'augment changes numbers, and the frames "{self.first_frames.kind}" read text. Remove it')
        return self

    @model_validator(mode="after")
    def _take_usual_accumulator(self) -> Self:
        usual = self.last_frames.default_accumulator
        if usual and self.scorer is None and "accumulator" not in self.model_fields_set:
            object.__setattr__(self, "accumulator", part_from(Accumulator.role, usual))
        return self

    @model_validator(mode="after")
    def _check_scorer(self) -> Self:
        reads, frames = self.accumulator.reads, self.last_frames
        if reads == "features" and frames.makes not in self.accumulator.accepts:
            raise ValueError(
                f'the accumulator "{self.accumulator.kind}" takes {" or ".join(self.accumulator.accepts)}, and the '
                f'frames "{frames.kind}" make {frames.makes}. Choose another accumulator, such as "bow"'
            )
        if self.scorer is None:
            if default := _DEFAULT_SCORERS.get((reads, frames.makes)):
                object.__setattr__(self, "scorer", part_from(Scorer.role, default))
        elif reads == "features":
            raise ValueError(
                f'the accumulator "{self.accumulator.kind}" reads the frames themselves, so the scorer would go unused.'
                " Remove it, or make it the accumulator's classifier"
            )
        elif frames.makes not in self.scorer.accepts:
            raise ValueError(
                f'the scorer "{self.scorer.kind}" takes {" or ".join(self.scorer.accepts)}, and the frames '
                f'"{frames.kind}" make {frames.makes}. Choose another scorer, such as "naive_bayes"'
            )
        object.__setattr__(self, "accumulator", self.accumulator.after(frames.makes, self.scorer))
        return self

    @property
    def chain(self) -> tuple[Frames, ...]:
        return self.frames if isinstance(self.frames, tuple) else (self.frames,)

    @property
    def first_frames(self) -> Frames:
        """Those that read the columns."""
        return self.chain[0]

    @property
    def last_frames(self) -> Frames:
        """Those whose frames are scored."""
        return self.chain[-1]

    @property
    def gives_likelihoods(self) -> bool:
        return self.accumulator.gives_likelihoods(self.scorer)

    @property
    def gives_ratios(self) -> bool:
        return self.scorer is not None and self.scorer.gives_ratios and self.accumulator.sums

    def with_prior(self, prior: Any) -> "Branch":
        """Unchanged, if its accumulator takes none."""
        return self.model_copy(update={"accumulator": self.accumulator.with_prior(prior)})
