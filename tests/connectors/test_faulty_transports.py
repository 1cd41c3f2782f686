"""A plugin's transport that breaks its contract."""

import pytest
from fleet_rows import as_message, fleet

import framefold as ff
from framefold.connectors.serving import Service
from framefold.parts import Incoming, Sink, Source, Transport

MESSAGES = [Incoming(as_message(row), "here") for row in fleet(1, 8).to_pylist()]


class Faulty(Transport):
    """The topic says what goes wrong."""

    kind = "faulty"

    def source(self, name, position):
        return self.connection("source")

    def sink(self, name):
        return self.connection("sink")

    def hears(self, sink):
        return False

    def connection(self, method):
        return Connection(self.address.topic[1:]).given(method)


class Connection(Source, Sink):
    def __init__(self, fault):
        self.fault = fault

    def given(self, method):
        if self.fault == method:
            raise ConnectionError("refused for hunter2")
        return None if self.fault == f"no-{method}" else self

    def poll(self, seconds, most):
        self.ended = True
        self.position = {1} if self.fault == "position" else 1
        return self.given("poll") and ([Incoming("{}", "here")] if self.fault == "text" else MESSAGES)

    def acknowledge(self):
        self.given("acknowledge")

    def send(self, messages, check):
        return self.given("send") and {}

    def close(self):
        self.given("close")


def run(fault, model, folder):
    Service(f"faulty:///{fault}", f"faulty:///{fault}", folder, plugins=(Faulty,)).run(model, lambda: False)


@pytest.mark.parametrize("method", ["source", "sink", "poll", "acknowledge", "send", "close"])
def test_its_exception_is_named_without_its_secret(model, tmp_path, monkeypatch, method):
    monkeypatch.setenv("FRAMEFOLD_FAULTY_PASSWORD", "hunter2")
    wanted = rf'the transport "faulty": `{method}` raised ConnectionError: refused for \*\*\* \(test_faulty_transports'
    with pytest.raises(ff.PluginError, match=wanted) as raised:
        run(method, model, tmp_path)
    assert isinstance(raised.value.__cause__, ConnectionError)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("no-source", "`source` should return a Source"),
        ("no-poll", "`poll` should return a list of Incoming"),
        ("text", "payload and key as bytes"),
        ("position", "position that is not JSON"),
        ("no-send", "`send` should return a dict"),
    ],
)
def test_a_wrong_result_is_named(model, tmp_path, fault, problem):
    with pytest.raises(ff.PluginError, match=problem):
        run(fault, model, tmp_path)
