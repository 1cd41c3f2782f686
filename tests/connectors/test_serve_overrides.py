import json

from brokers import eventually, serving
from fleet_rows import as_message, by_key, fleet

from framefold.connectors.serving import Service


def test_a_restart_with_other_rules_keeps_open_windows(mosquitto, model, caplog, tmp_path):
    broker, rows = mosquitto(), fleet(3, 24)
    messages = [(row["device"], as_message(row)) for row in rows.to_pylist()]
    given = {"costs": {"act": 1, "wait": 2}}
    early = model.stream().push(rows[:30]).to_pylist()
    late = model.stream(decision=given).push(rows).to_pylist()[len(early) :]
    for sent, decision, count in [(messages[:30], None, len(early)), (messages[30:], given, len(early + late))]:
        service = Service(
            broker.url("rows"), broker.url("decisions"), tmp_path / "state", stream={"decision": decision}
        )
        with serving(service, model, caplog):
            broker.send(sent)
            eventually(lambda count=count: len(broker.received("decisions")) >= count)
    assert by_key(list(map(json.loads, broker.received("decisions")))) == by_key(early + late)
