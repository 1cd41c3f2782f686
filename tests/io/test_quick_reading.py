"""The kernels that read ordinary logs must agree with Python's own parsers, or else leave the text alone."""

import csv
import io
import json
import random
import re

import pyarrow as pa
import pytest

from framefold.io.cells.decimals import short_decimals
from framefold.io.logs.delimited.uniform import uniform_fields
from framefold.io.logs.readers.uniform_json import uniform_batch
from framefold.io.logs.searching import places_of

SCHEMA = pa.schema({"x": pa.float64(), "key": pa.string(), "count": pa.int64()})
ROWS = [
    {"key": "é 1", "a spare field": True, "x": -10.25, "count": 12},
    {"key": None, "a spare field": "}", "x": 1.5e-07, "count": None},
    {"key": "", "a spare field": False, "x": None, "count": -(2**63)},
    {"key": "a longer key", "a spare field": 0.5, "x": 0, "count": 0},
]


def test_short_decimals_are_the_floats_that_python_reads():
    chance = random.Random(0)
    digits = [str(chance.randrange(10 ** chance.randint(1, 15))) for _ in range(20_000)]
    cells = [f"{chance.choice(['', '-'])}{each[:point]}.{each[point:]}" for each in digits for point in (0, 1, 4)]
    cells += ["-0", "007", None]
    read = short_decimals(pa.array(["left out", *cells])[1:]).to_pylist()
    assert list(map(repr, read)) == [repr(cell and float(cell)) for cell in cells]


@pytest.mark.parametrize("cell", ["", "-", ".", "1.2.3", "1e3", " 1", "1,5", "--1", "nan", "0.1234567890123456"])
def test_other_cells_are_not_taken_for_short_decimals(cell):
    assert short_decimals(pa.array(["1", None, cell])) is None


@pytest.mark.parametrize(("separators", "end"), [((",", ":"), "\n"), ((", ", ": "), "\r\n")])
def test_uniform_lines_are_read_as_json_reads_them_or_not_at_all(separators, end):
    whole = "".join(json.dumps(row, separators=separators, ensure_ascii=False) + end for row in ROWS)
    assert uniform_batch(whole.encode(), SCHEMA).equals(pa.RecordBatch.from_pylist(ROWS, SCHEMA))
    edits = [
        whole[:at] + new + whole[at + cut :]
        for at in range(len(whole))
        for new in ["", *'"0.e-,{}\n\0']
        for cut in (0, 1)
    ]
    for text in [*edits, *(whole[:at] for at in range(len(whole)))]:
        if (batch := uniform_batch(text.encode(), SCHEMA)) is not None:
            rows = [json.loads(line) for line in text.split("\n")[:-1]]
            assert batch.equals(pa.RecordBatch.from_pylist(rows, SCHEMA)), text


@pytest.mark.parametrize("word", [b"a", b"ab", b"abab"])
def test_a_word_is_found_where_a_pattern_finds_it(word):
    chance = random.Random(0)
    for size in [*range(8), *range(125, 135), 5000]:
        block = bytes(chance.choices(b"aab,", k=size))
        assert places_of(word, block) == [each.start() for each in re.finditer(b"(?=%b)" % word, block)]
        alone = re.finditer(b"(?<![^,])(?=%b(?![^b,]))" % word, block)
        assert places_of(word, block, b",", b"[b,]") == [each.start() for each in alone]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_uniform_records_are_split_as_csv_splits_them_or_not_at_all(end):
    def found(text):
        batch = uniform_fields(text.encode(), ",", 3, [0, 1, 2])
        return batch and [list(row.values()) for row in batch.to_pylist()]

    def expected(text):
        return [[field or None for field in record] for record in csv.reader(io.StringIO(text, newline=""))]

    whole = end.join(['"é 1",-10.25,a longer field', ',"",', ' x ,1,"y"', ""])
    assert found(whole) == expected(whole)
    places = range(len(whole) + 1)
    news = ["", '"', '""', ",", '","', "\n", "\r", " ", "\0"]
    for text in (whole[:at] + new + whole[at + cut :] for at in places for new in news for cut in (0, 1, 2)):
        assert found(text) in (None, expected(text)), text
