"""The built-in transports pass the conformance checks, and faulty ones fail them."""

import pytest
from brokers import Kafka, Mosquitto

from framefold.cli.scaffold.templates.transport import Mine, TableSink, TableSource, connect
from framefold.parts.catalog import built_in
from framefold.testing import CheckError, checks_for, transports


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "?version=3.1.1"])
def test_mqtt_conforms(tmp_path, query):
    with Mosquitto(tmp_path, []) as broker:
        checks = checks_for(built_in().parts["transport", "mqtt"], url=broker.url("checks") + query)
        assert [check() for check in checks] == [None] * 5


@pytest.mark.slow
def test_kafka_conforms(monkeypatch):
    monkeypatch.setenv("FRAMEFOLD_KAFKA_FETCH_WAIT_MAX_MS", "20")
    with Kafka() as broker:
        checks = checks_for(built_in().parts["transport", "kafka"], url=broker.url("checks"))
        assert [check() for check in checks] == [None] * 5


class Greedy(TableSource):
    def poll(self, seconds, most):
        return super().poll(seconds, 1000)


class Spinning(TableSource):
    def poll(self, seconds, most):
        return (
            super().poll(0, most)
            if self.database.execute("select max(id) from messages").fetchone()[0] != self.position
            else []
        )


class Forgetful(TableSource):
    def __init__(self, database, position, pause):
        super().__init__(database, 0, pause)


class Overflowing(TableSource):
    def poll(self, seconds, most):
        with self.database:
            self.database.execute("delete from messages where id < (select max(id) from messages) - 500")
        return super().poll(seconds, most)


def giving(**fields):
    class Source(TableSource):
        def poll(self, seconds, most):
            return [message._replace(**fields) for message in super().poll(seconds, most)]

    return Source


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (giving(origin=7), "round_trip", "`origin` must be str, and is 7"),
        (giving(key="a"), "round_trip", "`key` must be bytes"),
        (giving(delivery_id="1-0"), "round_trip", "`delivery_id` must be int"),
        (giving(delivery_id=-1), "round_trip", "`delivery_id` must fit 64 bits"),
        (Greedy, "back_pressure", "was asked for at most 7"),
        (Spinning, "quiet_topic", "polls of"),
        (Forgetful, "redelivery", "message 10 of 41 was due, and message 0 came"),
        pytest.param(Overflowing, "back_pressure", "message 0 of 901 was due", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_source_fails(source, name, message, monkeypatch):
    monkeypatch.setattr(transports, "_PATIENCE", 1)

    class Faulty(Mine):
        def source(self, name, position):
            return source(connect(self.address), position or 0, self.pause)

    [check] = [check for check in checks_for(Faulty) if check.name == name]
    with pytest.raises(CheckError, match=message):
        check()


def test_a_sink_that_does_not_say_what_was_refused_fails(monkeypatch):
    monkeypatch.setattr(TableSink, "send", lambda *_: None)
    with pytest.raises(CheckError, match="`send` gave None"):
        checks_for(Mine)[0]()


@pytest.mark.slow
def test_a_source_that_acknowledges_too_soon_fails(tmp_path, monkeypatch):
    (tmp_path / "hasty.py").write_text(
        "from framefold.cli.scaffold.templates.transport import *\n"
        "class HastySource(TableSource):\n"
        "    def poll(self, seconds, most):\n"
        "        messages = super().poll(seconds, most)\n"
        "        with self.database:\n"
        "            self.database.execute('delete from messages where id <= ?', (self.position,))\n"
        "        return messages\n"
        "class Hasty(Mine):\n"
        "    def source(self, name, position):\n"
        "        return HastySource(connect(self.address), position or 0, self.pause)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(transports, "_PATIENCE", 1)
    from hasty import Hasty

    [check] = [check for check in checks_for(Hasty) if check.name == "kill_and_restart"]
    with pytest.raises(CheckError, match="message 20 of 71 was due, and message 30 came"):
        check()
