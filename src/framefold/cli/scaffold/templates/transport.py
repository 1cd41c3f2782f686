"""A transport for framefold."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field

from framefold.parts import Address, Incoming, Outgoing, Part, Sink, Source, Transport, hookimpl


class Mine(Transport):
    """A table in an SQLite file stands in for a broker. The topic of a URL is the file's path."""

    kind = "mine"
    port = 0  # its URLs have no host. For a server, give its usual port, and connect to `self.address.hosts`
    keeps_backlog = True
    example_url = "mine://{folder}/topic.sqlite"

    pause: float = Field(0.01, gt=0)
    """The seconds between looks at a table that has nothing new."""

    def source(self, name: str, position: Any) -> Source:
        return TableSource(connect(self.address), position or 0, self.pause)

    def sink(self, name: str) -> Sink:
        return TableSink(connect(self.address))


def connect(address: Address) -> sqlite3.Connection:
    try:
        database = sqlite3.connect(address.topic, check_same_thread=False)  # a source is polled on another thread
        database.execute("create table if not exists messages (id integer primary key autoincrement, payload blob)")
    except sqlite3.Error as error:
        raise address.error(f"cannot open it: {error}. Check the path") from None
    return database


class TableSource(Source):
    """It can go back to any position, so it has nothing to acknowledge, and its messages need no delivery ids."""

    def __init__(self, database: sqlite3.Connection, position: int, pause: float) -> None:
        self.database = database
        self.position = position
        self.pause = pause

    def poll(self, seconds: float, most: int) -> Sequence[Incoming]:
        deadline = time.monotonic() + seconds
        query = "select id, payload from messages where id > ? order by id limit ?"
        while not (rows := self.database.execute(query, (self.position, most)).fetchall()):
            if time.monotonic() > deadline:
                return []
            time.sleep(self.pause)
        self.position = rows[-1][0]
        return [Incoming(payload, f"message {number}") for number, payload in rows]

    def close(self) -> None:
        self.database.close()


class TableSink(Sink):
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def send(self, messages: Sequence[Outgoing], check: Callable[[], None]) -> dict[int, str]:
        """Returns once all are stored, with the reason for any that can never be, by index.

        A sink that may have to wait long calls `check` meanwhile.
        """
        with self.database:
            self.database.executemany("insert into messages values (null, ?)", [(each.payload,) for each in messages])
        return {}

    def close(self) -> None:
        self.database.close()


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
