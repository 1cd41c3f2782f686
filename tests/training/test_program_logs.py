"""From a program's log in JSON Lines to its odd sessions, by the recipe that init drafts."""

import json
import re
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from shop_logs import shop_log

import framefold as ff
from framefold.training.drafting import Wishes, draft

DAY = datetime(2026, 3, 14)
LOGGERS = {
    "plain": lambda time, id, text: {"time": time.isoformat(), "level": "INFO", "message": text, "session_id": id},
    "pino": lambda time, id, text: {
        "level": 30,
        "time": int(time.timestamp() * 1000),
        "pid": 7,
        "reqId": id,
        "msg": text,
    },
    "zap": lambda time, id, text: {"level": "info", "ts": time.timestamp() + 0.25, "msg": text, "trace_id": id},
    "docker": lambda time, id, text: {"log": f"session={id} {text}\n", "stream": "stdout", "time": time.isoformat()},
    "journal": lambda time, id, text: {
        "__REALTIME_TIMESTAMP": str(int(time.timestamp() * 1e6)),
        "MESSAGE": f"session={id} {text}",
    },
    "mongodb": lambda time, id, text: {"t": {"$date": time.isoformat()}, "s": "I", "ctx": id, "msg": text},
    "nested": lambda time, id, text: {
        "@timestamp": time.isoformat(),
        "log": {"level": "info"},
        "message": text,
        "trace": {"id": id},
    },
}


def entries(logger, day, count, **more):
    lines, sessions = shop_log("application", day, count, **more)
    found = filter(None, (re.fullmatch(r"(.{19}),123 INFO \[session (\w+)\] (.*)", line) for line in lines))
    times = [(datetime.fromisoformat(each[1]).replace(tzinfo=UTC), each[2], each[3]) for each in found]
    return [LOGGERS[logger](*each) for each in times], sessions


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("logger", LOGGERS)
def test_odd_sessions_are_found_on_the_next_day(logger, tmp_path):
    log = save(tmp_path / "app.jsonl", entries(logger, DAY, 600)[0])
    model = ff.fit(tomllib.loads(draft(log)), log)
    rows, sessions = entries(logger, DAY + timedelta(days=1), 300, seed=1, faults=10)
    starting = {name: cell for name, cell in rows[0].items() if not re.search("session|req|trace|ctx", name)}
    decisions = model.replay(save(tmp_path / "next.jsonl", [starting, *rows])).read_all().sort_by("start_time")
    alarms = [each["alarm"] for each in decisions.to_pylist() if each["key"] != "-"]
    assert all(alarm for alarm, session in zip(alarms, sessions, strict=True) if session.fault)
    assert sum(alarms) <= 10 + 0.04 * 300


def test_a_chat_and_labelled_messages_are_still_documents(tmp_path):
    rows = entries("plain", DAY, 50)[0]
    chat = save(tmp_path / "chat.jsonl", [row | {"level": "gold"} for row in rows])
    assert tomllib.loads(draft(chat))["window"]["kind"] == "row"
    levels = save(tmp_path / "app.jsonl", [row | {"level": ["info", "error"][at % 2]} for at, row in enumerate(rows)])
    assert tomllib.loads(draft(levels, Wishes(label="level")))["window"]["kind"] == "row"
