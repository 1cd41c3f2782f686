"""The messages that the app Sensor Logger sends while it records."""

from operator import itemgetter
from typing import Any, NamedTuple

SENSOR = "sensor"
"""The column that names each row's sensor in the app's JSON export."""
_IDS = ("deviceId", "sessionId")


class Reading(NamedTuple):
    time: int
    sensor: str
    """Named as its file in an export is, but for case."""
    values: dict[str, Any]

    def row(self) -> dict[str, Any]:
        return {self.sensor: self.values, "time": self.time}

    def long_row(self, sensor: str) -> dict[str, Any]:
        """As the app's JSON export has it, given the sensor's name there."""
        return {**self.values, SENSOR: sensor, "time": self.time}


def readings_in(message: object) -> list[Reading]:
    """In time order, as a message may list one sensor after another. There are none in a message of another form."""
    payload = message.get("payload") if isinstance(message, dict) else None
    if not isinstance(payload, list) or not all(map(_is_reading, payload)):
        return []
    payload = [each for each in payload if isinstance(each.get("values"), dict)]
    in_order = sorted(payload, key=itemgetter("time"))
    return [Reading(each["time"], each["name"].replace(" ", ""), each["values"]) for each in in_order]


def ids_in(message: dict[str, Any]) -> dict[str, str]:
    """Those of the phone and of the recording, which are columns of each row."""
    return {name: message[name] for name in _IDS if isinstance(message.get(name), str)}


def _is_reading(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("name"), str) and isinstance(item.get("time"), int)
