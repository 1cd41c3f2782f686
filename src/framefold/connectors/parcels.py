"""A batch as the bytes of an Arrow stream, and back."""

from typing import Any

import pyarrow as pa


def as_arrow(batch: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def from_arrow(parcel: bytes) -> Any:
    return pa.ipc.open_stream(parcel).read_next_batch()
