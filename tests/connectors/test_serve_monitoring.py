import re
from urllib.request import ProxyHandler, build_opener

import pytest
from brokers import eventually, serving
from fleet_rows import as_message, fleet

from framefold.connectors.serving import Service


def test_a_device_that_misspells_a_field_is_named_in_the_log_and_the_metrics(mosquitto, model, caplog, tmp_path):
    pytest.importorskip("prometheus_client", reason="the extra metrics is not installed")
    broker, rows = mosquitto(), fleet(3, 24).to_pylist()
    for row in rows:
        if row["device"] == "d1":
            row["why"] = row.pop("y")
    service = Service(broker.url("rows"), broker.url("decisions"), tmp_path / "state", metrics_port=0)
    with serving(service, model, caplog):
        broker.send([(row["device"], as_message(row)) for row in rows])
        eventually(lambda: "key 'd1': 10 rows in a row have no reading of \"y\"" in caplog.text)
        address = re.search(r"http://127\.0\.0\.1:\S+", caplog.text)[0]
        page = build_opener(ProxyHandler({})).open(address).read().decode()
    assert 'framefold_faulty_key{cause="missing",key="d1"} 1.0' in page
    assert "Faulty keys: 1 missing ('d1')" in caplog.text
    assert "'d0'" not in caplog.text and 'key="d0"' not in page


def test_a_device_that_falls_silent_is_named_until_it_is_heard(mosquitto, model, caplog, tmp_path):
    broker, messages = mosquitto(), [(row["device"], as_message(row)) for row in fleet(1, 4).to_pylist()]
    service = Service(broker.url("rows"), broker.url("decisions"), tmp_path / "state", silent_after=1.5)
    with serving(service, model, caplog):
        broker.send(messages[:2])
        eventually(lambda: "Faulty keys: 1 silent ('d0')" in caplog.text)
        broker.send(messages[2:])
        eventually(lambda: "Faulty keys: none" in caplog.text)
