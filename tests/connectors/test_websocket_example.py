import runpy
from pathlib import Path

import pytest
from fleet_rows import as_message, by_key, fleet

from framefold.connectors.routing import worker_of


@pytest.fixture
def worker(model, tmp_path, monkeypatch):
    """Makes a client of a new worker, with these variables in its environment."""
    testing = pytest.importorskip("fastapi.testclient")
    monkeypatch.chdir(tmp_path)
    model.save(tmp_path / "model.ffm")
    monkeypatch.setenv("MODEL", str(tmp_path / "model.ffm"))
    create_app = runpy.run_path(str(Path(__file__).parents[2] / "examples/websocket_service.py"))["create_app"]

    def make(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return testing.TestClient(create_app())

    return make


def test_each_device_gets_its_own_decisions(model, worker):
    rows = fleet(2, 16)
    with (
        worker() as client,
        client.websocket_connect("/devices/d0") as first,
        client.websocket_connect("/devices/d1") as second,
    ):
        for nonsense in ("{", "[1]", '{"x": 1}'):
            first.send_text(nonsense)
            assert "error" in first.receive_json()
        for row, socket in zip(rows.drop_columns("device").to_pylist(), [first, second] * 16, strict=True):
            socket.send_bytes(as_message(row))
        replies = [socket.receive_json() for socket in [first, second] * 3]
    assert by_key(replies) == by_key(model.replay(rows).read_all())


def test_a_device_is_served_by_one_worker_only(worker):
    from fastapi import WebSocketDisconnect

    with worker(WORKERS="ws://a,ws://b", WORKER="ws://a") as first, worker(WORKER="ws://b") as second:
        clients, owners = {"ws://a": first, "ws://b": second}, set()
        for device in "pqrstuvw":
            [owner] = {client.get(f"/route/{device}").json()["worker"] for client in clients.values()}
            [stranger] = clients.keys() - {owner}
            owners.add(owner)
            with clients[owner].websocket_connect(f"/devices/{device}"):
                pass
            with pytest.raises(WebSocketDisconnect), clients[stranger].websocket_connect(f"/devices/{device}"):
                pass
        assert owners == clients.keys()
        with pytest.raises(RuntimeError, match="is running already"), worker():
            pass


def test_keys_spread_evenly_and_move_only_to_a_new_worker():
    before, after = ([worker_of(key, list(workers)) for key in range(4000)] for workers in ("abc", "dcba"))
    assert all(new in (old, "d") for old, new in zip(before, after, strict=True))
    assert all(900 < after.count(name) < 1100 for name in "abcd")
    assert all(worker_of(f" {key}", list("abc")) == before[key] for key in range(50))
