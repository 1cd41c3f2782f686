"""The service's state on disk: messages to decide on, a snapshot, a journal since then, and messages to send."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from framefold import FileError
from framefold.parts import Outgoing

_VERSION = 2
"""Format 1 has no inbox. An empty one is all that it needs."""
_BLOB_PART_BYTES = 2**26
"""SQLite holds at most a gigabyte in a value."""
_SET_UP = """
    pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = full; pragma fullfsync = on;
    pragma journal_size_limit = 67108864; pragma secure_delete = fast;
    begin exclusive;
    create table if not exists facts (name text primary key, value text);
    create table if not exists blobs (name text, part blob);
    create table if not exists inbox (last integer primary key, messages blob);
    create table if not exists journal (step);
    create table if not exists outbox (dead integer, key text, payload blob);
    create table if not exists deliveries (total integer primary key, records blob);
    commit;
"""

StoredEntry = bytes | str | int
"""An entry of the journal. Format 1 has a `CloseIdle` as a bare number."""


class Store:
    """One process holds it, and its threads take turns. A `transaction` is on disk whole, or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        with self._reporting():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / "state.sqlite", timeout=0.5, check_same_thread=False)
            self._database.executescript(_SET_UP)
        with self.transaction():
            if self.fact("version") is None:
                self.set_facts({"version": _VERSION, "name": f"framefold-{secrets.token_hex(6)}", "decisions": 0})
            if self.fact("version") not in (1, _VERSION):
                raise FileError(f"{folder}: a later framefold wrote this state. Upgrade framefold.")
            self.set_facts({"version": _VERSION})

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._reporting(), self._database:
            yield

    def fact(self, name: str) -> Any:
        found = self._read("select value from facts where name = ?", name)
        return json.loads(found[0][0]) if found else None

    def set_facts(self, facts: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._database.executemany("replace into facts values (?, ?)", rows)

    def blob(self, name: str) -> bytes:
        return b"".join(part for (part,) in self._read("select part from blobs where name = ? order by rowid", name))

    def set_blob(self, name: str, blob: bytes) -> None:
        self._database.execute("delete from blobs where name = ?", (name,))
        parts = [(name, memoryview(blob)[at : at + _BLOB_PART_BYTES]) for at in range(0, len(blob), _BLOB_PART_BYTES)]
        self._database.executemany("insert into blobs values (?, ?)", parts)

    def inbox(self) -> list[tuple[int, int]]:
        """For each stored batch of messages, the number of its last one, and its bytes."""
        return self._read("select last, length(messages) from inbox order by last")

    def inbox_messages(self, last: int) -> bytes:
        [(messages,)] = self._read("select messages from inbox where last = ?", last)
        return bytes(messages)

    def add_to_inbox(self, last: int, messages: bytes) -> None:
        self._database.execute("insert into inbox values (?, ?)", (last, messages))

    def drop_from_inbox(self, last: int) -> None:
        self._database.execute("delete from inbox where last <= ?", (last,))

    def restart_journal(self, snapshot: bytes) -> None:
        self.set_blob("snapshot", snapshot)
        self._database.execute("delete from journal")

    def journal(self) -> list[StoredEntry]:
        return [entry for (entry,) in self._read("select step from journal order by rowid")]

    def append_to_journal(self, entries: Sequence[StoredEntry]) -> None:
        self._database.executemany("insert into journal values (?)", [(entry,) for entry in entries])

    def outbox(self, dead: bool) -> list[Outgoing]:
        rows = self._read("select key, payload from outbox where dead = ? order by rowid", dead)
        return [Outgoing(*row) for row in rows]

    def replace_outbox(self, decisions: Sequence[Outgoing] = (), dead_letters: Sequence[Outgoing] = ()) -> None:
        self._database.execute("delete from outbox")
        self._database.executemany("insert into outbox values (0, ?, ?)", decisions)
        self._database.executemany("insert into outbox values (1, ?, ?)", dead_letters)

    def deliveries(self) -> list[bytes]:
        return [records for (records,) in self._read("select records from deliveries order by total")]

    def add_deliveries(self, records: bytes, count: int, kept: int) -> None:
        """Add `count` records, and drop those that are not among the latest `kept`."""
        [(earlier,)] = self._read("select coalesce(max(total), 0) from deliveries")
        self._database.execute("insert into deliveries values (?, ?)", (earlier + count, records))
        self._database.execute("delete from deliveries where total <= ?", (earlier + count - kept,))

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self._lock, self._reporting():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise FileError(f"{self.folder}: another serve is using this state. Give each its own.") from None
            problem = getattr(error, "strerror", error)
            raise FileError(
                f"{self.folder}: cannot keep the state: {problem}. Check the folder and its space."
            ) from None
