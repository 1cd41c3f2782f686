"""Reading a stream from a sequence number.

JetStream sends an unacknowledged message again only after a delay, and so out of order. Instead of relying on that,
each connection makes a consumer of its own, which starts after the last message that was read.
"""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from nats.aio.msg import Msg

from framefold.parts import Incoming, Source
from framefold_nats.connection import ANSWER_SECONDS, FAILURES, Connection

_NANOSECONDS = 10**9
_PULL_SECONDS = 1
_PULL_BYTES = 2**24
_CONSUMER_SECONDS = 60
"""How long the server keeps a consumer that is not pulled from."""
_ROUNDING_SECONDS = 1e-5
"""Python's times have only microseconds."""
_NO_MESSAGE = 10037
"""JetStream's code for a message that a stream does not have."""
_EXPIRED = "408"
_FULL = "Exceeds MaxBytes"
_COMPLETED = "Batch Completed"


class NatsSource(Source):
    """Its position has the stream's name and time of creation, and the number and time of the last message read."""

    def __init__(self, connection: Connection, subject: str, position: Any, *, starts_at_end: bool) -> None:
        self.position = position
        self._connection = connection
        self._subject = subject
        self._starts_at_end = starts_at_end
        self._ready: list[Msg] = []
        self._pull_subject = ""
        self._delivered = 0
        """How many messages the consumer has given."""
        self._asked = 0
        """How many the open pull may still bring."""
        self._heard_at = 0.0
        connection.open(self._make_consumer)

    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        connection = self._connection
        messages = []
        if not connection.is_open:
            connection.reopen(seconds, self._make_consumer)
        else:
            try:
                if not self._ready:
                    self._pull(seconds, most)
                messages = self._take(most)
            except FAILURES as error:
                connection.give_up(error)
        self.connected = connection.is_open
        return messages

    def close(self) -> None:
        self._connection.close()

    def _make_consumer(self) -> None:
        connection = self._connection
        stream = connection.stream_of(self._subject)
        info = connection.api(f"STREAM.INFO.{stream}", {})
        if info["config"]["retention"] != "limits":
            raise connection.address.error(f'the stream "{stream}" deletes messages as they are read. Use "limits"')
        self.position = self._checked_position(stream, info["created"], info["state"])
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position["sequence"] + 1,
            "filter_subject": self._subject,
            "ack_policy": "none",
            "inactive_threshold": _CONSUMER_SECONDS * _NANOSECONDS,
            "mem_storage": True,
        }
        consumer = connection.api(f"CONSUMER.CREATE.{stream}", {"stream_name": stream, "config": config})
        self._pull_subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer['name']}"
        self._ready = []
        self._delivered = 0
        self._asked = 0
        self.is_behind = consumer["num_pending"] > 0

    def _checked_position(self, stream: str, created: str, state: Any) -> Any:
        start = {"stream": stream, "created": created, "sequence": 0, "time": 0}
        if self.position is None:
            return start | {"sequence": state["last_seq"] if self._starts_at_end else 0}
        is_same = (stream, created) == (self.position["stream"], self.position.get("created"))
        if state["last_seq"] < self.position["sequence"] or not (is_same or self._has_last_read(stream)):
            self._connection.address.warn(
                "the stream has been deleted and made again, or this is another server. Reading from its start"
            )
            return start
        self._warn_of_removed(state)
        return self.position | {"stream": stream, "created": created}

    def _has_last_read(self, stream: str) -> bool:
        """A copy of our stream, such as a restored backup, has the same message under the same number."""
        if not self.position["time"]:
            return False
        request = {"seq": self.position["sequence"]}
        message = self._connection.api(f"STREAM.MSG.GET.{stream}", request, allowed=_NO_MESSAGE).get("message")
        seconds = datetime.fromisoformat(message["time"]).timestamp() if message else 0
        return bool(abs(seconds - self.position["time"] / _NANOSECONDS) < _ROUNDING_SECONDS)

    def _warn_of_removed(self, state: Any) -> None:
        first, reached = state["first_seq"], self.position["sequence"]
        if reached and first > reached + 1:
            problem = f"the stream now starts at message {first}, and we had reached {reached}. Reading on"
            self._connection.address.warn(problem)

    def _pull(self, seconds: float, most: int) -> None:
        connection = self._connection
        if not self._asked:
            most_bytes = _PULL_BYTES + connection.most_bytes
            request = {"batch": most, "max_bytes": most_bytes, "expires": _PULL_SECONDS * _NANOSECONDS}
            connection.publish([(self._pull_subject, json.dumps(request).encode(), f"{connection.inbox}.pull")])
            self._asked = most
            self._heard_at = time.monotonic()
        received = connection.receive(seconds)
        if received:
            self._heard_at = time.monotonic()
        elif time.monotonic() > self._heard_at + _PULL_SECONDS + ANSWER_SECONDS:
            raise ConnectionError("no answer")
        for message in received:
            if message.reply:
                self._ready.append(message)
                self._asked = max(self._asked - 1, 0)
            else:
                self._note_status(message.headers or {})

    def _note_status(self, status: Mapping[str, str]) -> None:
        code, description = status.get("Status"), status.get("Description", "")
        if code == _EXPIRED or _FULL in description:
            self._asked = 0
        elif description != _COMPLETED:  # that pull ended with its last message, and the next may be open by now
            raise ConnectionError(f"the consumer has ended: {description or code}")

    def _take(self, most: int) -> list[Incoming]:
        taken, self._ready = self._ready[:most], self._ready[most:]
        if not taken:
            return []
        last = taken[-1].metadata
        self._delivered += len(taken)
        if last.sequence.consumer != self._delivered:
            raise ConnectionError("messages were lost on the way, and will be read again")
        # A consumer passes over removed messages in silence, as it does over those of other subjects.
        first = taken[0].metadata
        if first.num_pending and first.sequence.stream > self.position["sequence"] + 1:
            self._warn_of_removed(self._connection.api(f"STREAM.INFO.{self.position['stream']}", {})["state"])
        nanoseconds = round(last.timestamp.timestamp() * _NANOSECONDS)
        self.position = self.position | {"sequence": last.sequence.stream, "time": nanoseconds}
        self.is_behind = last.num_pending > 0
        return [Incoming(message.data, message.subject, message.subject.encode()) for message in taken]
