"""Rows that have come are decided without waiting for more."""

import gzip
import os
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import framefold as ff
from framefold.testing.samples import text_model

LINES = [b'{"text": "win cash"}\n', b'{"text": "see you"}\n', b'{"text": "win"}\n']


def flushed(lines):
    packer = zlib.compressobj(wbits=31)
    return b"".join(packer.compress(line) + packer.flush(zlib.Z_SYNC_FLUSH) for line in lines), packer.flush()


def members(lines):
    return b"".join(gzip.compress(line) + b"\0" for line in lines), b""


@pytest.mark.parametrize("pack", [flushed, members])
def test_gzip_in_a_pipe(pack, monkeypatch):
    def first_three():
        reader, rows = text_model().replay("-"), 0
        while rows < len(LINES):
            rows += len(reader.read_next_batch())
        return rows

    start, end = pack(LINES)
    outlet, inlet = os.pipe()
    with os.fdopen(outlet) as stdin, os.fdopen(inlet, "wb", buffering=0) as writer, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(sys, "stdin", stdin)
        writer.write(start)
        try:
            assert pool.submit(first_three).result(timeout=60) == len(LINES)
        finally:
            writer.write(end)
            writer.close()


@pytest.mark.parametrize("form", [dict, lambda row: pa.Table.from_pylist([row])], ids=["dicts", "tables"])
def test_an_iterator_is_not_asked_for_more_before_its_rows_are_decided(form):
    given = []

    def rows():
        for number in range(20):
            given.append(number)
            yield form({"text": "win cash"})

    assert [len(given) for batch in text_model().replay(rows()) if len(batch)] == list(range(1, 21))


def test_a_fast_iterator_is_taken_in_batches():
    batches = list(text_model().replay({"text": "win cash"} for _ in range(20_000)))
    assert sum(map(len, batches)) == 20_000 and len(batches) < 5000


def test_a_field_may_be_absent_from_an_iterators_first_rows_but_not_from_all():
    assert len(text_model().replay(iter([{"id": 1}, {"text": "win"}])).read_all()) == 2
    with pytest.raises(ff.DataError, match='no column "text"'):
        text_model().replay(iter([{"txt": "win"}] * 3)).read_all()
