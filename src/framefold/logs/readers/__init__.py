"""The built-in readers, one to a file."""

from framefold.logs.readers.arrow import Arrow
from framefold.logs.readers.csv import Csv
from framefold.logs.readers.jsonl import JsonLines
from framefold.logs.readers.lines import Lines
from framefold.logs.readers.parquet import Parquet
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Arrow, Parquet, Csv, JsonLines, Lines]
