"""What every part is: frozen settings, and pure functions of the named arrays that its `fit` returns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from framefold.errors import FileError, suggest
from framefold.parts.candidates import Candidate, Problem
from framefold.parts.faults import blame, name_failures
from framefold.parts.step_faults import guard_steps

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Label: TypeAlias = str | int | float | bool
FrameKind: TypeAlias = Literal["numbers", "tokens", "categories", "bags"]


class Settings(BaseModel):
    """A table of a recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, table: Any) -> Any:
        known = list(cls.model_fields)
        if isinstance(table, dict) and (unknown := [str(name) for name in table if name not in known]):
            choices = f" Choose from: {', '.join(known)}." if known else " There are none."
            raise refusal({name: f"no such setting.{suggest(name, known)}{choices}" for name in unknown})
        return table


def refusal(problems: Mapping[str, str]) -> ValidationError:
    """What a validator raises to blame some settings of its table, each with its problem."""
    faults: list[InitErrorDetails] = [
        {"type": PydanticCustomError("refusal", "{problem}", {"problem": problem}), "loc": (name,), "input": None}
        for name, problem in problems.items()
    ]
    return ValidationError.from_exception_data("settings", faults)


class Part(Settings):
    """The fields are the settings. `kind` is the name that a recipe picks the part by."""

    role: ClassVar[str]
    kind: ClassVar[str]
    example_rows: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """For a transform or frames that parse their columns: some sound rows, for the conformance checks to draw on."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        guard_steps(cls)
        name_failures(cls)

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        """Those of its arrays that give its frames, codes or lifted features their meaning. By default, all.

        Totals of those outlast a swap of models only if each such array is the same, or longer at its end.
        """
        return arrays

    @classmethod
    def candidates(cls, problem: Problem) -> Iterable[Candidate]:
        """The branches with this part that `fit(auto=True)` should try on such data. By default there are none."""
        return ()

    def settings(self) -> dict[str, Any]:
        """The part as a table of a recipe, with its defaults filled in."""
        return {"kind": self.kind, **self.model_dump(mode="json", exclude_none=True)}


def named_columns(part: Part, method: str) -> tuple[str, ...]:
    """The columns of a part's setting `columns` or `column`. A part that has neither writes `method` itself."""
    settings = vars(part)
    if "columns" in settings:
        return tuple(settings["columns"])
    if "column" in settings:
        return (settings["column"],)
    raise blame(part, method, 'must be written, as the part has no setting "columns" or "column" to say what it reads')


@dataclass(frozen=True)
class Layout:
    """What a block of n frames looks like.

    | kind | block | `size` | missing |
    |---|---|---|---|
    | numbers | float64 (n, size) | dimensions | not finite |
    | tokens | int32 (n,) | vocabulary | -1 |
    | categories | int32 (n, size) | columns, each with its number of `levels` | -1 |
    | bags | SciPy CSR, float64 (n, size) | vocabulary | |
    """

    kind: FrameKind
    size: int
    levels: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    """The name of each dimension or column, where they have names."""
    groups: tuple[int, ...] = ()
    """Where the numbers are of a few sorts, such as one for each statistic: the sort of each, counted from 0. `linear`
    learns a weight for each sort. These are not the groups of `input.group`."""
    ends_with_position: bool = False
    """Whether the last number is no feature, but the frame's position: how many rows of its run come before it."""


class Task(NamedTuple):
    """What a scorer or an accumulator is given, and the sorted classes that it tells apart."""

    layout: Layout
    classes: tuple[Label, ...]


class Growth(NamedTuple):
    """How what was learnt carries into an update."""

    places: Array
    """Each earlier class's index among the new classes."""
    classes: int
    retain: float = 1.0
    """The weight left to earlier data: below 1, it is partly forgotten."""
    weight: float = 1.0
    """How many times each new example counts, for a part that `takes_weight`."""

    @classmethod
    def among(cls, classes: int, retain: float = 1.0) -> "Growth":
        """With no new class."""
        return cls(np.arange(classes), classes, retain)

    @property
    def adds_classes(self) -> bool:
        return self.classes > len(self.places)

    @property
    def relative(self) -> "Growth":
        """With earlier data weighed in units of a new example. Sums made so are then multiplied by `weight`."""
        return self._replace(retain=self.retain / self.weight, weight=1.0)

    def widen(self, values: Array, fill: float | None = None) -> Array:
        """Values whose last axis has the earlier classes, for all. New ones get `fill`, or else the least."""
        widened = np.empty((*values.shape[:-1], self.classes))
        widened[...] = values.min(axis=-1, keepdims=True) if fill is None else fill
        widened[..., self.places] = values
        return widened

    def relabel(self, labels: Array) -> Array:
        """Indices among the earlier classes as indices among all. -1, for no label, stays."""
        relabelled: Array = np.append(self.places, -1)[labels.astype(np.int64)].astype(labels.dtype)
        return relabelled

    def carry(self, statistics: Array) -> Array:
        """Sums with a row for each earlier class, weighted by `retain`, with rows of zeros for new classes."""
        carried = np.zeros((self.classes, *statistics.shape[1:]))
        carried[self.places] = statistics * self.retain
        return carried


class Ragged:
    """Stretches of `values`: the i-th runs from `offsets[i]` to `offsets[i + 1]`. Iterating gives each in turn."""

    __slots__ = ("offsets", "values")

    def __init__(self, values: Array, offsets: Array) -> None:
        self.values, self.offsets = values, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return (self.values[start:end] for start, end in pairwise(self.offsets.tolist()))

    def __getitem__(self, index: int) -> Array:
        index = range(len(self))[index]
        return self.values[self.offsets[index] : self.offsets[index + 1]]


def label_name(label: object) -> str:
    """A class as the key of a TOML or JSON table."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def stored(arrays: Mapping[str, Array], name: str, dtype: DTypeLike, *shape: int | None) -> Array:
    """A fitted array, checked as it may come from a file: of this type and shape (None is any length), and no NaN."""
    array = arrays.get(name)
    if array is None:
        raise FileError(f'the array "{name}" is absent')
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits:
        raise FileError(f'the array "{name}" should be {np.dtype(dtype)} {shape}, and is {array.dtype} {array.shape}')
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise FileError(f'the array "{name}" holds NaN')
    return np.require(array, requirements=("C", "A", "W"))


def nest(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """An inner part's arrays, named so that they can lie among those of the part that holds it."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
