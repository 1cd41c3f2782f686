"""The service's state on disk: a snapshot, a journal of what was done since, and the messages still to be sent."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from framefold import FileError
from framefold.connectors.serving.messages import Outgoing

_VERSION = 1
_PART = 2**26
"""SQLite holds at most a gigabyte in a value."""
_SET_UP = """
    pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = full; pragma fullfsync = on;
    pragma journal_size_limit = 67108864;
    begin exclusive;
    create table if not exists facts (name text primary key, value text);
    create table if not exists blobs (name text, part blob);
    create table if not exists journal (step);
    create table if not exists outbox (dead integer, key text, payload blob);
    commit;
"""

Step = bytes | int
"""Rows as an Arrow stream, or the argument of a `close_idle`."""


class Store:
    """One process holds it at a time. What is changed inside `together` is on disk whole, or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self._reporting():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / "state.sqlite", timeout=0.5)
            self._database.executescript(_SET_UP)
        with self.together():
            if self["version"] is None:
                self.note({"version": _VERSION, "name": f"framefold-{secrets.token_hex(6)}", "decisions": 0})
            if self["version"] != _VERSION:
                raise FileError(f"{folder}: a later framefold wrote this state. Upgrade framefold.")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._reporting(), self._database:
            yield

    def __getitem__(self, name: str) -> Any:
        found = self._read("select value from facts where name = ?", name)
        return json.loads(found[0][0]) if found else None

    def note(self, facts: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._database.executemany("replace into facts values (?, ?)", rows)

    def blob(self, name: str) -> bytes:
        return b"".join(part for (part,) in self._read("select part from blobs where name = ? order by rowid", name))

    def keep(self, name: str, blob: bytes) -> None:
        self._database.execute("delete from blobs where name = ?", (name,))
        parts = [(name, memoryview(blob)[at : at + _PART]) for at in range(0, len(blob), _PART)]
        self._database.executemany("insert into blobs values (?, ?)", parts)

    def restart_journal(self, snapshot: bytes) -> None:
        self.keep("snapshot", snapshot)
        self._database.execute("delete from journal")

    def journal(self) -> list[Step]:
        return [step for (step,) in self._read("select step from journal order by rowid")]

    def append(self, steps: Sequence[Step]) -> None:
        self._database.executemany("insert into journal values (?)", [(step,) for step in steps])

    def outbox(self, dead: bool) -> list[Outgoing]:
        rows = self._read("select key, payload from outbox where dead = ? order by rowid", dead)
        return [Outgoing(*row) for row in rows]

    def replace_outbox(self, decisions: Sequence[Outgoing] = (), letters: Sequence[Outgoing] = ()) -> None:
        self._database.execute("delete from outbox")
        self._database.executemany("insert into outbox values (0, ?, ?)", decisions)
        self._database.executemany("insert into outbox values (1, ?, ?)", letters)

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self._reporting():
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
