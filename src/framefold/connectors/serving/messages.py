"""What passes between the parts of the service."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from framefold.connectors.arrow_bytes import batch_from_bytes, batch_to_bytes
from framefold.parts import Incoming

MOST_MESSAGES = 8192
"""How many messages are taken at once."""
_STORED = pa.schema({"payload": pa.large_binary(), "origin": pa.large_string(), "key": pa.large_binary()})


@dataclass
class Messages:
    """Some `Incoming` messages, by column."""

    payloads: list[bytes | None] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)

    @classmethod
    def of(cls, messages: Sequence[Incoming]) -> Self:
        return cls([each[0] for each in messages], [each[1] for each in messages], [each[2] for each in messages])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(*(column.to_numpy(zero_copy_only=False).tolist() for column in batch_from_bytes(data).columns))

    def to_bytes(self) -> bytes:
        return batch_to_bytes(pa.record_batch([self.payloads, self.origins, self.keys], schema=_STORED))

    def extend(self, more: "Messages") -> None:
        self.payloads += more.payloads
        self.origins += more.origins
        self.keys += more.keys

    def __getitem__(self, part: slice) -> "Messages":
        return Messages(self.payloads[part], self.origins[part], self.keys[part])

    def __len__(self) -> int:
        return len(self.payloads)


class DeadLetter(NamedTuple):
    """A row that cannot be used, a message that holds no rows, or a decision that the broker would not take."""

    cause: str
    problem: str
    origin: str | None
    content: Any
    """A row, or the bytes of a message."""
