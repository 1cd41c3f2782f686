"""Knowing a message that a broker sends again because our acknowledgement did not reach it."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from framefold._support.serve_log import Throttle, log
from framefold.connectors.serving.store import Store
from framefold.parts import Incoming
from framefold.parts.transport import MOST_UNACKNOWLEDGED

_RECORD = np.dtype([("id", "<u8"), ("hash", "<u8")])
_UNSURE = 0
"""Stands for the hash under an id that the broker has used twice lately."""


class Deliveries:
    """The ids and hashes of the latest messages, as many as can be unacknowledged.

    A message is a duplicate if the broker marks it as sent before, and it has the id and the bytes of one of these.
    That is certain only of a broker that does not use an id again so soon.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids: deque[int] = deque()
        """Oldest first."""
        self._hashes: dict[int, int] = {}
        self._unsaved: list[tuple[int, int]] = []
        self._throttle = Throttle()
        for records in store.deliveries():
            for delivery_id, digest in np.frombuffer(records, _RECORD).tolist():
                self._remember(delivery_id, digest)

    def new_among(self, messages: Sequence[Incoming]) -> list[Incoming]:
        return [message for message in messages if not message.delivery_id or self._note_if_new(message)]

    def save(self) -> None:
        """Call it in the transaction that stores the new messages."""
        if self._unsaved:
            records = np.array(self._unsaved, _RECORD)
            self._store.add_deliveries(records.tobytes(), len(records), MOST_UNACKNOWLEDGED)
            self._unsaved.clear()

    def _note_if_new(self, message: Incoming) -> bool:
        payload, origin, _, delivery_id, redelivered = message
        digest = xxh3_64_intdigest(origin.encode() + (payload or b""))
        if redelivered and self._is_known(delivery_id, digest):
            return False
        self._remember(delivery_id, digest)
        self._unsaved.append((delivery_id, digest))
        return True

    def _is_known(self, delivery_id: int, digest: int) -> bool:
        known = self._hashes.get(delivery_id)
        if known == _UNSURE and self._throttle.allows("unsure"):
            log.warning(
                "The broker sent a message again, and it reuses its message ids. "
                "Unless the recipe has input.serial, the rows may count twice."
            )
        return known == digest

    def _remember(self, delivery_id: int, digest: int) -> None:
        if delivery_id in self._hashes:
            self._hashes[delivery_id] = _UNSURE
            return
        self._hashes[delivery_id] = digest
        self._ids.append(delivery_id)
        if len(self._ids) > MOST_UNACKNOWLEDGED:
            del self._hashes[self._ids.popleft()]
