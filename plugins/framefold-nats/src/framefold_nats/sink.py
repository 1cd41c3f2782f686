"""Publishing to a stream, and waiting until it has stored each message."""

import json
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

from framefold.parts import Outgoing, Sink
from framefold_nats.connection import ANSWER_SECONDS, FAILURES, Connection

_MOST_IN_FLIGHT = 500
_LONGEST_SUBJECT = 3000
"""By default a server closes the connection over a line of more than 4,096 bytes."""
_TOO_LARGE = 10054
"""JetStream's code for a message over the stream's limit."""


class NatsSink(Sink):
    """Messages go in rounds. After a failure, a round is sent again from the first that was not stored."""

    def __init__(self, connection: Connection, pattern: str) -> None:
        self._connection = connection
        self._reply_numbers = count()
        connection.open(lambda: connection.stream_of(pattern))

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        connection = self._connection
        refused: dict[int, str] = {}
        done = 0
        most = _MOST_IN_FLIGHT
        while done < len(messages):
            check()
            if not connection.is_open:
                connection.reopen(0.1, lambda: None)
                continue
            try:
                for answer in self._round(messages[done : done + most], check):
                    if error := answer.get("error"):
                        if error.get("err_code") != _TOO_LARGE:
                            raise ConnectionError(f"JetStream answered: {error.get('description')}")
                        refused[done] = "the message, or its subject, is too large for the server or the stream"
                    done += 1
                most = _MOST_IN_FLIGHT
            except FAILURES as error:
                connection.give_up(error)
                most = 1  # so that none overtakes one that a full stream keeps refusing
        return refused

    def keep_alive(self) -> None:
        if self._connection.is_open:
            try:
                self._connection.receive(0.001)
            except FAILURES as error:
                self._connection.give_up(error)

    def close(self) -> None:
        self._connection.close()

    def _round(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> list[Any]:
        """The server's answer to each."""
        connection = self._connection
        replies = [f"{connection.inbox}.{next(self._reply_numbers)}" for _ in messages]
        answers: dict[str, Any] = {}
        published = []
        for (key, payload), reply in zip(messages, replies, strict=True):
            subject = connection.address.topic.replace("{key}", _token(key))
            if len(subject.encode()) > _LONGEST_SUBJECT or len(payload) > connection.most_bytes:
                answers[reply] = {"error": {"err_code": _TOO_LARGE}}
            else:
                published.append((subject, payload, reply))
        connection.publish(published)
        heard_at = time.monotonic()
        while len(answers) < len(replies):
            check()
            for answer in connection.receive(0.1):
                heard_at = time.monotonic()
                no_stream = {"error": {"description": "no stream holds the subject"}}
                answers[answer.subject] = json.loads(answer.data) if answer.data else no_stream
            if time.monotonic() > heard_at + ANSWER_SECONDS:
                raise ConnectionError("no answer")
        return [answers[reply] for reply in replies]


def _token(key: str | None) -> str:
    """A key as one token of a subject, whatever it holds."""
    signs = [quote(sign, safe="") if sign in "%*> " or not sign.isprintable() else sign for sign in key or "-"]
    return "".join(signs).replace(".", "%2E")
