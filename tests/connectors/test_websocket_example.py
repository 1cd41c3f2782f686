import runpy
from pathlib import Path

import pytest
from fleet_rows import as_message, by_key, fleet


def test_each_device_gets_its_own_decisions(model, tmp_path, monkeypatch):
    testing = pytest.importorskip("fastapi.testclient")
    model.save(tmp_path / "model.ffm")
    monkeypatch.setenv("MODEL", str(tmp_path / "model.ffm"))
    app = runpy.run_path(str(Path(__file__).parents[2] / "examples/websocket_service.py"))["create_app"]()
    rows = fleet(2, 16)
    with (
        testing.TestClient(app) as client,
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
