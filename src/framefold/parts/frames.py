"""The contract of frames, which turn rows into vectors or tokens."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from framefold.parts.base import Array, Arrays, FrameKind, Layout, Part, Ragged, named_columns
from framefold.parts.taps import Taps


class Rows(NamedTuple):
    """The rows that frames are made from, or that a transform is given. They belong to many keys."""

    numbers: Array
    """float64 (rows, columns), for frames that read numbers. A missing reading is not finite."""
    text: tuple[Any, ...] = ()
    """An Arrow array for each column, for frames that read text: large_string, or a large_list of it."""
    ends: Array | None = None
    """For frames that look back: int64, the last row of each frame to make. Frame i may read
    `numbers[ends[i] - lookback : ends[i] + 1]`, which is all of one run. None asks for a frame from each row."""
    runs: Array | None = None
    """In `fit` and `update`: where each run starts, and the last one ends."""

    times: Array | None = None
    """For transforms, and frames with state: int64 nanoseconds since 1970, or zeros where the recipe has no time."""
    state: Array | None = None
    """For a part with a `state_size`: float64 (runs, size), to change in place. A run's is zeros when it starts."""
    run: Array | None = None
    """With `state`: for each row (or each of `ends`), its row of the state. The rows of one run are in order."""
    ticks: Array | None = None
    """For a transform that `holds_rows`: which of these are no rows, and only say that none before their time will
    come. They have no readings and no text. A tick at `END_OF_RUN` is the last that its run has."""
    taps: Array | None = None
    """For frames that declare `taps`: float32 (frames, lags, columns). Of `numbers`, a frame may then read only its
    own row."""
    positions: Array | None = None
    """With `taps`, in a stream: int64, how many rows of its run come before each row of `numbers`."""

    def spans(self, size: int) -> Array:
        """A copy of the last `size` rows of each frame, as (frames, size, columns)."""
        ends = np.arange(len(self.numbers)) if self.ends is None else self.ends
        return self.numbers[ends[:, None] + np.arange(1 - size, 1)]


class UsualWindow(NamedTuple):
    """What the windows are like in training."""

    rows: int
    """About how many one has."""
    is_whole_run: bool = False
    counts_frames: bool = False
    """Whether its size is given in frames, so that another `stride` would change what it covers."""
    runs: int = 1
    """How many runs there are to learn from."""


class Nested(NamedTuple):
    """Tokens that each stand for others too, as an n-gram does for the shorter ones that it starts with."""

    implied: Array
    """int32 for each token: the one with a lower number that it also stands for, or -1."""
    make: Callable[[Rows], tuple[Ragged, Array]]
    """Each row's tokens, less those that others stand for; and how many frames `Frames.make` would give each row."""


class Frames(Part):
    """Write `make`. The columns to read are the setting `columns` or `column`.

    After other frames in a chain, the one column to read is what those made, and each of their frames is a row.
    """

    role: ClassVar[str] = "frames"
    reads: ClassVar[Literal["numbers", "text"]] = "numbers"
    makes: ClassVar[FrameKind] = "numbers"
    reads_lists: ClassVar[bool] = False
    """Whether a cell of text may be a list, even if none was in training."""
    pads: ClassVar[bool] = False
    """Whether frames start at a run's first row, with NaN for the rows before it, or wait for `lookback` rows."""

    default_window: ClassVar[Literal["sequence", "row"]] = "sequence"
    """The window of a recipe that gives none: a key's whole run, or each row alone, as for documents."""
    default_accumulator: ClassVar[str | None] = None
    """The kind that a recipe gets if it names no scorer and no accumulator, where the usual ones would not suit."""
    cheap: ClassVar[bool] = False
    """Whether making frames again costs less than storing them. If not, a fit makes each frame once."""
    shared_by_folds: ClassVar[bool] = False
    """Whether `fit` learns so little of any one row, as with scales and ranges, that folds may share one fit."""
    block: ClassVar[int] = 256
    """How many rows of a large batch `make` is given at once, at least. Set it higher if each call is costly."""
    replaceable: ClassVar[bool] = False
    """Whether `fit(auto=True)` may read the columns with other frames: not so for raw audio, say."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that are read."""
        return named_columns(self, "inputs")

    @property
    def lookback(self) -> int:
        """How many earlier rows a frame needs. The engine keeps them. Only numbers can be looked back on."""
        return 0

    @property
    def stride(self) -> int:
        """How many rows lie between one frame and the next."""
        return 1

    @property
    def closes_runs(self) -> bool:
        """Whether it gives frames at the end of a run too. It must read text and have state.

        Each end then comes as one of `rows.ticks`, at which it must zero that run's state itself.
        """
        return False

    def check(self, window: Mapping[str, Any]) -> None:
        """Raise ValueError if they cannot work with this `[window]` table."""

    @property
    def waveform_rate(self) -> int | None:
        """If they read a waveform, such as sound: its samples a second, which is then `input.sample_rate`.

        A waveform's samples are not checked as readings are, as it may fall silent.
        """
        return None

    def for_window(self, window: UsualWindow) -> Self:
        """With any settings that follow the window filled in. It is called before `fit`, and the model keeps them."""
        return self

    def fit(self, rows: Rows) -> Arrays:
        """Learn from all the training rows: a vocabulary, say."""
        return {}

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        """Also learn from more rows. A vocabulary may grow at its end, but known tokens keep their numbers."""
        return arrays

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Any:
        """Check the arrays and load any kernels. The result is the `fitted` of the other methods.

        `names` has the name of each column of `Rows.numbers` or `Rows.text`.
        """
        return arrays

    def layout(self, fitted: Any) -> Layout | None:
        """What the frames look like. For numbers, None lets the engine find the size by making one."""
        return None

    def with_unseen(self, fitted: Any) -> Any:
        """For categories: a `fitted` that gives a level unseen in training a code, rather than -1. Otherwise None.

        That code follows the last level of its column. Alarms use it, so that a new level counts as strange.
        """
        return None

    def taps(self, fitted: Any) -> Taps | None:
        """If a frame reads few of the rows that it looks back on: which. They then come as `rows.taps`."""
        return None

    def state_size(self, fitted: Any) -> int:
        """How many float64 the engine keeps for each key, as `rows.state`. View them as bytes to keep text."""
        return 0

    def spellings(self, word: str) -> Collection[str]:
        """How `vocabulary` may write a word that a user asks for."""
        return (word,)

    def vocabulary(self, fitted: Any) -> Sequence[Any]:
        """For explanations: each token's text, or for categories a list of levels for each column.

        None stands for a text that the model does not keep.
        """
        return ()

    def tokens_in(self, fitted: Any, rows: Rows) -> Mapping[int, str]:
        """Where `vocabulary` lacks some texts: the text of each known token that these rows have, by its number."""
        return {}

    @abstractmethod
    def make(self, fitted: Any, rows: Rows) -> Array | Ragged:
        """A block with a frame for each of `rows.ends`, or a `Ragged` with any number of frames for each row.

        Numbers may be float32 or float64.
        """

    def fuse(self, fitted: Any, weights: Array, offsets: Array) -> Callable[[Rows], Array] | None:
        """A function that gives `make(rows) @ weights + offsets` without writing wide frames out, if there is one.

        It gives NaN throughout for a missing frame. An offset may be -inf. `mean` does not clip frames that fuse to
        their range in training, so one wild reading should not be able to make them huge.
        """
        return None

    def nested(self, fitted: Any) -> Nested | None:
        """A shorter form of its tokens, if there is one, for where only a sum over each row is needed."""
        return None
