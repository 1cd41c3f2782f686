"""Messages that are small as sent, and large once read."""

import json
import tracemalloc

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from brokers import eventually, serving
from fleet_rows import by_key, fleet

from framefold.connectors.serving import Service, decoding
from framefold.connectors.serving.arrow_messages import unpack

MOST = 2**20
LONG, MANY = "k" * 100_000, 10_000
ROWS = fleet(3, 24)


def packed(table, new=pa.ipc.new_stream, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def by_dictionary(values, count=MANY):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), values)


def shared_views():
    _, view, text = pa.array([LONG], pa.string_view()).buffers()
    return pa.Array.from_buffers(pa.string_view(), MANY, [None, pa.py_buffer(view.to_pybytes()[:16] * MANY), text])


def refused_in_little_memory(payload):
    earlier = pa.default_memory_pool()
    POOLS.append(pool := pa.proxy_memory_pool(earlier))
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="over the limit of 1,048,576 bytes"):
            unpack(payload, MOST)
        return pool.max_memory() + tracemalloc.get_traced_memory()[1] < 4 * MOST
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(earlier)


POOLS = []  # a pool must outlive what it allocated


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", ["zstd", "lz4"])
def test_compressed_buffers_are_refused_unopened(new, compression):
    options, text = {"compression": compression}, pa.array(["k" * 8 * MOST])
    for column in (text, by_dictionary(text, 1)):
        assert refused_in_little_memory(packed(pa.table({"a": column}), new, **options))
    assert unpack(packed(ROWS, new, **options), MOST)[0].equals(ROWS)


def test_so_are_those_compressed_as_before_arrow_1():
    batch, sink = pa.record_batch({"a": ["k" * 8 * MOST]}), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", metadata_version=pa.ipc.MetadataVersion.V4)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch, {"ARROW:experimental_compression": "zstd"})
    assert refused_in_little_memory(sink.getvalue().to_pybytes())


@pytest.mark.parametrize(
    "make",
    [
        lambda: by_dictionary([LONG]),
        lambda: by_dictionary([[LONG]]),
        lambda: pa.RunEndEncodedArray.from_arrays([MANY], [LONG]),
        shared_views,
        lambda: pa.ListViewArray.from_arrays([0] * MANY, [MANY] * MANY, np.zeros(MANY)),
        lambda: pa.ListArray.from_arrays([0, 10**8], pa.Array.from_buffers(pa.null(), 10**8, [None])),
        lambda: pa.StructArray.from_arrays([by_dictionary([LONG])], ["inner"]),
        lambda: pa.FixedSizeListArray.from_arrays(by_dictionary([LONG]), 10),
    ],
)
def test_shared_values_count_for_each_row(make):
    assert refused_in_little_memory(packed(pa.table({"a": make()})))


def test_a_growing_dictionary_counts_for_each_batch():
    words = pa.array([LONG, *map(str, range(100))])
    chunks = [pa.DictionaryArray.from_arrays([count], words[: count + 1]) for count in range(1, 100)]
    assert refused_in_little_memory(packed(pa.table({"a": pa.chunked_array(chunks)}), emit_dictionary_deltas=True))


@pytest.mark.parametrize("count", [0, 3])
def test_every_layout_is_read_within_the_limit(count):
    texts, lists = ["a", None, LONG], [[1, 2], None, [3, None]]
    kinds = [pa.list_(pa.int8()), pa.large_list(pa.int8()), pa.list_(pa.int8(), 2), pa.list_view(pa.int8())]
    columns = [pa.array(lists, kind) for kind in kinds]
    columns += [pa.array(texts, kind) for kind in (pa.string(), pa.large_binary(), pa.string_view())]
    columns += [pa.array(texts).dictionary_encode(), pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None])]
    columns += [pa.nulls(3), pa.array([{"x": 1}, None, {}]), pa.array([b"0" * 16] * 3, pa.uuid())]
    columns += [pa.array([{"a": 1}, None, {}], pa.map_(pa.string(), pa.int8()))]
    columns += [pa.UnionArray.from_sparse(pa.array([0] * 3, pa.int8()), [pa.array([1, 2, 3])])]
    batch = pa.record_batch(columns, names=list(map(str, range(len(columns)))))[:count]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    assert unpack(sink.getvalue().to_pybytes(), MOST)[0].to_pylist() == batch.to_pylist()


def test_what_polars_writes_is_read():
    frame = pl.from_arrow(ROWS).with_columns(pl.col("label").cast(pl.Categorical))
    for write in (frame.write_ipc, frame.write_ipc_stream):
        assert unpack(write(None, compression="zstd").getvalue(), MOST)[0].to_pylist() == ROWS.to_pylist()


def test_a_backlog_is_taken_in_batches_and_a_stop_between_them_loses_nothing(
    broker, model, caplog, tmp_path, monkeypatch
):
    monkeypatch.setattr(decoding, "_BATCH_ROWS", 10)
    limits = {"limits": {"row_bytes": MOST // 8}}
    service = Service(
        broker.url("rows"), broker.url("decisions"), tmp_path / "state", broker.url("dead"), stream=limits
    )
    with serving(service, model, caplog):
        pass
    large = packed(pa.table({"device": [LONG] * 100}), compression="zstd")
    small = [packed(ROWS[at : at + 6], compression="lz4") for at in range(0, len(ROWS), 6)]
    broker.send([("d0", payload) for payload in [*small[:6], large, *small[6:]]])
    taken, decode = [], decoding.Decoder.decode
    monkeypatch.setattr(decoding.Decoder, "decode", lambda *a: taken.append(decode(*a)) or taken[-1])
    service.run(model, lambda: bool(taken))
    assert taken[0].count <= 2
    with serving(service, model, caplog):
        eventually(lambda: len(broker.received("decisions")) >= 15 and broker.received("dead"))
    assert by_key(list(map(json.loads, broker.received("decisions")))) == by_key(model.replay(ROWS).read_all())
    [letter] = map(json.loads, broker.received("dead"))
    assert "unpacked, it is over the limit" in letter["problem"]
