"""One decision as a Python object."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema, from_json

from framefold.io.json_text.values import as_json
from framefold.parts import Label

Reader = Callable[[bytes], Any]
"""Takes one column's value from a decision's record."""


class _Attributes:
    """`Decision` has a `__dict__` of its own making, so it gets at the real one through this class."""


_attributes_of = vars(_Attributes)["__dict__"].__get__
_set_attributes = vars(_Attributes)["__dict__"].__set__
_RECORD = "_framefold_record"
_ABSENT = object()


# Not a pydantic model: one is slower to make, and its methods would hide kept columns such as "schema" or "copy".
class Decision(_Attributes):
    """One decision. Its attributes are the columns that `push` would give it.

    Kept columns, and those that rules add, are attributes too. A type checker cannot know their names, so typed code
    reads them as `decision["name"]`. Pydantic and FastAPI write a decision as JSON, with null for a score of -inf.

    >>> from framefold.testing.samples import text_model
    >>> [decision] = text_model().decide(["win a prize"])
    >>> decision.label, decision["frames"]
    ('spam', 3)
    """

    key: Any = None
    """As in the input; a dict for several columns; None if the recipe has no key."""
    start_row: int
    end_row: int
    start_frame: int | None = None
    """None unless the window's unit is frames."""
    end_frame: int | None = None
    start_char: int | None = None
    """None unless those are frames of text."""
    end_char: int | None = None
    start_time: datetime | None = None
    """None if the recipe has no time."""
    end_time: datetime | None = None
    frames: int
    complete: bool
    label: Label | None
    reason: str | None
    confidence: float | None
    probabilities: list[float]
    scores: list[float]
    vector: list[float] | None = None
    """None without `emit_vector`."""

    _framefold_record: tuple[bytes, Mapping[str, Reader]] | None = None
    """A stream's decision starts as bytes, with a reader for each column, as making every value would take longer than
    deciding does. This goes once `__dict__` has them all. Its name is one that no kept column is likely to have."""

    def __init__(self, /, **columns: Any) -> None:
        self.__dict__ = columns

    @property
    def __dict__(self) -> dict[str, Any]:
        if packed := self._framefold_record:
            record, readers = packed
            known = _attributes_of(self)
            columns = {name: known[name] if name in known else read(record) for name, read in readers.items()}
            columns |= known
            columns.pop(_RECORD, None)
            _set_attributes(self, columns)
        return _attributes_of(self)  # type: ignore[no-any-return]

    @__dict__.setter
    def __dict__(self, columns: dict[str, Any]) -> None:
        _set_attributes(self, columns)

    if not TYPE_CHECKING:  # which would then let a misspelt name pass

        def __getattr__(self, name: str) -> Any:
            if (value := _column(self, name)) is not _ABSENT:
                return value
            raise AttributeError(f"'Decision' object has no attribute {name!r}", name=name, obj=self)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def to_dict(self) -> dict[str, Any]:
        """Its columns, as `push(...).to_pylist()` would give them.

        >>> from framefold.testing.samples import text_model
        >>> text_model().decide(["win a prize"])[0].to_dict()["label"]
        'spam'
        """
        return self.__dict__.copy()

    def __getitem__(self, column: str) -> Any:
        value = _column(self, column)
        return self.__dict__[column] if value is _ABSENT else value

    def __contains__(self, column: str) -> bool:
        return column in self.__dict__

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Each column with its value as JSON holds it. FastAPI calls `dict` on a result whose type is undeclared."""
        yield from from_json(as_json(self.__dict__)).items()

    def __eq__(self, other: object) -> bool:
        return self.__dict__ == other.__dict__ if isinstance(other, Decision) else NotImplemented

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"Decision({columns})"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        json_types = get_type_hints(cls) | {"scores": list[float | None]}
        del json_types[_RECORD]
        fields = {
            name: core_schema.typed_dict_field(handler.generate_schema(json_type), required=not hasattr(cls, name))
            for name, json_type in json_types.items()
        }
        return core_schema.no_info_wrap_validator_function(
            _validated,
            core_schema.typed_dict_schema(fields, extra_behavior="allow"),
            ref="framefold.Decision",
            serialization=core_schema.wrap_serializer_function_ser_schema(
                _serialized, schema=core_schema.any_schema(), info_arg=True
            ),
        )


def _column(decision: Decision, name: str) -> Any:
    """A column that is not an attribute yet, or _ABSENT. It then becomes one, so that changes to a list last."""
    if not (packed := decision._framefold_record):
        return vars(decision).get(name, _ABSENT)  # another thread may just have read them all
    record, readers = packed
    if name not in readers:
        return _ABSENT
    return _attributes_of(decision).setdefault(name, readers[name](record))


class _Unread:
    """A descriptor that reads a column from the record on first use.

    `__getattr__` would be slower. The value is then an attribute of the instance, which Python finds first.
    """

    def __init__(self, name: str, is_optional: bool) -> None:
        self._name, self._is_optional = name, is_optional

    def __get__(self, decision: Decision | None, _: object = None) -> Any:
        if decision is not None and (value := _column(decision, self._name)) is not _ABSENT:
            return value
        if self._is_optional:
            return None
        raise AttributeError(self._name)


for _name in Decision.__annotations__.keys() - {_RECORD} | {"anomaly", "alarm"}:
    setattr(Decision, _name, _Unread(_name, is_optional=hasattr(Decision, _name)))


def _validated(value: Any, validate: Callable[[Any], dict[str, Any]]) -> Decision:
    if isinstance(value, Decision):
        return value
    columns = validate(value)
    columns["scores"] = [-math.inf if score is None else score for score in columns["scores"]]
    return Decision(**columns)


def _serialized(decision: Decision, serialize: Callable[[Any], Any], info: core_schema.SerializationInfo) -> Any:
    return serialize(dict(decision) if info.mode_is_json() else decision.to_dict())
