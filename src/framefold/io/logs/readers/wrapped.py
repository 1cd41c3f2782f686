"""Tables that are wrapped in one JSON object."""

from typing import Any

from framefold.io.logs.readers.sensor_logger import readings_in

Rows = list[dict[str, Any]]
_DEEPEST = 4


def unwrapped(document: object) -> Rows | None:
    """The rows of the table that an object wraps, if it does. The fields beside the table go into each row."""
    return _unwrapped(document, _DEEPEST) if isinstance(document, dict) else None


def _unwrapped(document: dict[str, Any], depth: int) -> Rows | None:
    rows = _by_sensor(document) or _named_apart(document) or _listed(document) or _by_column(document)
    if not rows and depth:
        inner = [_unwrapped(value, depth - 1) for value in document.values() if isinstance(value, dict)]
        rows = max(filter(None, inner), key=len, default=None)
    if not rows:
        return None
    beside = {name: value for name, value in document.items() if not isinstance(value, list | dict)}
    return [beside | row for row in rows] if beside else rows


def _by_sensor(document: dict[str, Any]) -> Rows:
    return [reading.row() for reading in readings_in(document)]


def _named_apart(document: dict[str, Any]) -> Rows | None:
    """Names in one list, and rows as lists in another: Edge Impulse, InfluxDB, and pandas's "split"."""
    names = next((document[key] for key in ("columns", "sensors") if isinstance(document.get(key), list)), None)
    values = next((document[key] for key in ("values", "data") if isinstance(document.get(key), list)), None)
    if not names or not values or isinstance(values[0], dict):
        return None
    names = [str(name.get("name") if isinstance(name, dict) else name) for name in names]
    lists = [row if isinstance(row, list) else [row] for row in values]
    if any(len(row) != len(names) for row in lists):
        raise ValueError(f"it names {len(names)} columns, and a row has another number of values")
    rows = [dict(zip(names, row, strict=True)) for row in lists]
    interval = document.get("interval_ms")
    if isinstance(interval, int | float):  # named as in Edge Impulse's CSV files
        return [{"timestamp": step * interval} | row for step, row in enumerate(rows)]
    return rows


def _listed(document: dict[str, Any]) -> Rows | None:
    """The longest list of objects."""
    lists = (value for value in document.values() if isinstance(value, list))
    return max((each for each in lists if all(isinstance(row, dict) for row in each)), key=len, default=None)


def _by_column(document: dict[str, Any]) -> Rows | None:
    """A list for each column, or as pandas writes by default, an object from row numbers to cells."""
    columns = {name: value for name, value in document.items() if isinstance(value, list)}
    numbered = {name: value for name, value in document.items() if isinstance(value, dict)}
    if numbered and all(key.isdigit() for cells in numbered.values() for key in cells):
        columns = {name: list(cells.values()) for name, cells in numbered.items()}
    if len({len(cells) for cells in columns.values()}) != 1:
        return None
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
