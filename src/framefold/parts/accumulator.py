"""The contracts of accumulators, which turn the frames of a window into a score for each class."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

from framefold.errors import CannotUpdateError
from framefold.parts.base import Array, Arrays, FrameKind, Growth, Part, Ragged, Task
from framefold.parts.scorer import Scorer
from framefold.parts.topic_model import FittedTopics


class Finished(NamedTuple):
    """What an accumulator says of each window, where the scores alone are not all."""

    scores: Array
    """float64 (windows, classes), with no prior."""
    vector: Array | None = None
    """(windows, size): the `vector` column of the decisions."""
    tiebreak: Array | None = None
    """(windows, classes): among classes with the same score, the highest here wins."""


class Stretches(NamedTuple):
    """A block of frames, none of them missing. Window `windows[i]` has those from `starts[i]` to before `stops[i]`."""

    frames: Array
    windows: Array
    starts: Array
    stops: Array


class TrainingWindows(Protocol):
    """The windows that an accumulator learns from: those with evidence. Frames are only read when asked for."""

    @property
    def task(self) -> Task:
        """Its layout is that of what the accumulator `reads`."""

    @property
    def labels(self) -> Array:
        """int32: each window's commonest label, or -1 where most of its rows have none."""

    @property
    def weights(self) -> Array:
        """How many windows of the log each stands for: 1, unless the log was sampled."""

    @property
    def groups(self) -> Array:
        """A number for each window. A group must not lie on both sides of a split."""

    def totals(self, lift: Callable[[Array], Array]) -> tuple[Any, Array]:
        """The `totals` and `frames` that `Summing.finish` would be given under this lift, with its own `maxima`."""

    def frames(self) -> Iterator[Array] | None:
        """Blocks of all the frames, missing ones too. None for frames that `fuse`, which are too wide to write out."""

    def stretches(self) -> Iterator[Stretches]:
        """The frames of the windows, a block at a time. A window may go on in the next block."""

    def retained(self) -> Ragged:
        """What `Reducing.reduce` would be given."""

    def sample(self, most: int) -> "TrainingWindows":
        """At most about this many of the windows, spread evenly within each class."""


class Accumulator(Part):
    """Derive from `Summing` or `Reducing`. Neither sees a missing frame or a window without evidence."""

    role: ClassVar[str] = "accumulator"
    reads: ClassVar[Literal["scores", "codes", "features"]] = "scores"
    """The scorer's float64 (frames, classes), the scorer's int32 (frames,), or the frames themselves."""
    accepts: ClassVar[tuple[FrameKind, ...]] = ("numbers", "tokens", "categories")
    """The frames that it can take, if it reads features."""
    scale: ClassVar[Literal["log", "share"]] = "log"
    """Whether finished scores are log probabilities, up to a constant, or shares that add up to 1."""
    takes_weight: ClassVar[bool] = False
    """Whether `update` heeds `growth.weight`. If not, an update that is given a weight is refused."""
    describes: ClassVar[bool] = False
    """Whether its `vector` describes the window for rules, as `decisions.readings`, with -inf for what is missing.
    Beside other branches its scores are not used. It is given frames that lack some of their numbers."""

    @property
    def fixes_frames(self) -> bool:
        """Whether an update must leave a vocabulary as it is, because what was learnt has no room for new tokens."""
        return False

    @property
    def sums(self) -> bool:
        """Whether finished scores grow with the window, as a sum does and a mean does not."""
        return False

    @property
    def learns_prior(self) -> bool:
        """Whether `log_prior` is only each class's share in training, and so gives way to another branch's."""
        return False

    @property
    def prior_setting(self) -> Any:
        """The prior that the recipe gives it, if it takes one."""
        return "learned"

    def with_prior(self, prior: Any) -> Self:
        """With another `prior_setting`, or unchanged if it takes none."""
        return self

    def after(self, frames: FrameKind, scorer: Scorer | None) -> Self:
        """With any settings that follow from the parts before it filled in. The model keeps them."""
        return self

    def gives_likelihoods(self, scorer: Scorer | None) -> bool:
        """Whether, after this scorer, its scores fall for a window that is unlike every class."""
        return self.reads == "scores" and self.scale == "log" and scorer is not None and not scorer.only_compares

    def fit(self, windows: TrainingWindows) -> Arrays:
        """Learn, repeatably."""
        return {}

    def update(self, arrays: Arrays, windows: TrainingWindows, growth: Growth) -> Arrays:
        """Also learn from more windows, without the earlier ones."""
        if arrays:
            raise CannotUpdateError(
                f'the accumulator "{self.kind}" cannot learn without its earlier data. Fit it again on all of it.'
            )
        return arrays

    def prepare(self, arrays: Arrays, task: Task) -> Any:
        """Check the arrays and load any kernels. The result is the `fitted` of the other methods."""
        return arrays

    def log_prior(self, fitted: Any) -> Array | None:
        """(classes,): what is added to the finished scores, once however many branches there are."""
        return None

    def feature_names(self, fitted: Any) -> tuple[str, ...]:
        """If it `describes`: the name of each number of its `vector`."""
        return ()

    def topic_model(self, fitted: Any) -> FittedTopics | None:
        """The topics that it holds, if any, which `Model.topics` then shows."""
        return None


class Summing(Accumulator):
    """Write `lift`, `finish` or both. The engine adds up what is between, at a cost independent of window size."""

    @property
    def sums(self) -> bool:
        """True where the totals are the scores. If you write `finish`, and your scores grow too, say so here."""
        return self.scale == "log" and type(self).finish is Summing.finish

    def maxima(self, width: int) -> int:
        """Of the `width` columns of `lift`, how many at the end combine by their maximum rather than by their sum."""
        return 0

    def frame_cap(self, readings: int) -> float | None:
        """How far below the greatest of its columns a lifted frame's others may lie, if there is a limit.

        The engine raises those that are lower, unless they are -inf or the frame is alone in its window.
        `readings` is how many numbers a frame has, any of which may be wild: 0 for tokens, categories and scores.
        """
        return None

    def lift(self, fitted: Any, values: Array) -> Array:
        """What each frame adds: float64 (frames, width), or int32 (frames,) for a 1 at each frame's code."""
        return values

    def affine(self, fitted: Any) -> tuple[Array, Array] | None:
        """Weights (size, width) and offsets (width,), where `lift` is just `values @ weights + offsets`."""
        return None

    def adds_scores(self, fitted: Any) -> bool:
        """Whether the totals are of scores. A snapshot is then refused if one of them is NaN or +inf."""
        return self.reads == "scores"

    def swapped_totals(self, earlier: Any, fitted: Any, totals: Array, frames: Array, growth: Growth) -> Array | None:
        """For a swap of models: totals that were lifted under `earlier`, as `fitted` must find them; None to refuse.

        `totals` is (keys, parts, width), and each part of a key's open windows is over `frames` (keys, parts) frames.
        A new class is left out of those windows, so any number will do for it. By default, totals stay as they are,
        and those that are a score for each class get room for the new ones.
        """
        if not (growth.adds_classes and self.adds_scores(fitted)):
            return totals
        return growth.widen(totals) if totals.shape[-1] == len(growth.places) else None

    def finish(self, fitted: Any, totals: Any, frames: Array) -> Array | Finished:
        """Scores from float64 `totals` (windows, width), each over `frames` (windows,) frames.

        Counts of more than `DENSE_CODES` different codes come as a SciPy CSR array with sorted indices.
        """
        scores: Array = totals
        return scores


class Reducing(Accumulator):
    """Write `reduce`. The engine retains the frames of each open window."""

    @abstractmethod
    def reduce(self, fitted: Any, windows: Ragged) -> Array | Finished:
        """Scores (windows, classes) from each window's frames, which are in order."""


DENSE_CODES = 1024
"""Counts of up to this many different codes are a dense array. Counts of more are sparse."""
