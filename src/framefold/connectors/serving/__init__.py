"""What `framefold serve` runs: a stream between brokers, which a crash at any moment does not disturb.

A message goes from the source to the `inbox`, which puts it in the `store` on disk. The `loop` takes stored messages,
has them turned into rows (`decoding`), and pushes those to the stream through its `journal`. The `outbox` commits the
decisions together with the journal, and only then sends them. What cannot be used becomes a *dead letter*. A
*tombstone* is a message with a key and no payload, which closes that key. `service` sets all of this up.
"""

from framefold.connectors.serving.service import Service

__all__ = ["Service"]
