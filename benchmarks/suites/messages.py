"""One message at a time, small pushes, and a decision for every row. Each decision's label is read."""

import numpy as np
import onnxruntime
import pyarrow as pa
from onnx import TensorProto, helper, numpy_helper
from river.naive_bayes import GaussianNB
from sensors import CLASSES, COLUMNS, fitted, readings
from suites.text import LINEAR, WORDS, Task
from timing import Result, race

ROUNDS = 7
BATCH = 65_536


def one_by_one(stream, rows):
    push_row = stream.push_row
    return [decision.label for row in rows for decision in push_row(row)]


def per_second(work, count, ours, peer, peer_count, theirs):
    mine, other = race(ours, theirs, rounds=ROUNDS)
    work = f"{work} ({1e6 * mine / count:.1f} µs)"
    return Result(work, count / mine / 1e3, peer, peer_count / other / 1e3, "k a second")


def texts():
    task = Task("sms_spam")
    messages = task.batch.to_pylist()
    fasttext = task.fasttext_model(dim=10, epoch=25, lr=1.0)
    lowered = [text.lower() for text in task.texts]  # not timed, though its model needs it

    def against_fasttext(work, ours):
        def theirs():
            return [fasttext.predict(text)[0][0] for text in lowered]

        return per_second(work, len(messages), ours, "fastText", len(lowered), theirs)

    for name, model in (
        ("naive Bayes", task.fit_calibrated(WORDS)),
        ("TF-IDF", task.fit_calibrated(WORDS, **LINEAR)),
    ):
        stream = model.stream()
        yield against_fasttext(f"one SMS by `push_row`, {name}", lambda s=stream: one_by_one(s, messages))
        yield against_fasttext(
            f"`predict([text])`, {name}", lambda m=model: [m.predict([row["text"]])[0] for row in messages]
        )


def linear_session():
    """The least that ONNX Runtime can be asked to do: one product, and the best class."""
    random = np.random.default_rng(0)
    weights = numpy_helper.from_array(random.normal(size=(len(COLUMNS), CLASSES)).astype(np.float32), "weights")
    offsets = numpy_helper.from_array(np.zeros(CLASSES, np.float32), "offsets")
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "weights", "offsets"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0),
        ],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, len(COLUMNS)])],
        [helper.make_tensor_value_info("label", TensorProto.INT64, [1])],
        [weights, offsets],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def single_rows(model):
    rows = readings(30_000, 20).to_pylist()
    features = [{name: row[name] for name in COLUMNS} for row in rows[:1000]]
    river = GaussianNB()
    for row, each in zip(rows, features, strict=False):
        river.learn_one(each, row["label"])
    session = linear_session()
    arrays = [np.array([[row[name] for name in COLUMNS]], np.float32) for row in rows[:10_000]]  # made beforehand

    def ours():
        labels = one_by_one(model.stream(window={"hop": 1, "min_size": 1}), rows)
        assert len(labels) == len(rows)

    def by_river():
        return [river.predict_one(each) for each in features]

    def by_onnx():
        return [session.run(["label"], {"x": array})[0].item() for array in arrays]

    work = "a decision for every row, `push_row`"
    yield per_second(work, len(rows), ours, "River GaussianNB", len(features), by_river)
    yield per_second(work, len(rows), ours, "ONNX Runtime, a linear model", len(arrays), by_onnx)
    hop_32 = lambda: one_by_one(model.stream(), rows)  # noqa: E731
    yield per_second("`push_row`, hop 32", len(rows), hop_32, "River GaussianNB", len(features), by_river)


def pushing(model, batches, window=None):
    def work():
        stream = model.stream(window=window)
        return [stream.push(batch).column("label").null_count for batch in batches]

    return work


def batches(model):
    """Ratios here are to the rate of large batches at a hop of 32."""
    log = readings(16 * BATCH, 1000).drop_columns("label").combine_chunks()
    large = log.to_batches(BATCH)
    small = [pa.concat_batches([batch]) for batch in log.to_batches(100)]  # each with memory of its own
    for work, ours in (
        ("pushes of 100 rows", pushing(model, small)),
        ("hop 1 in large batches", pushing(model, large, {"hop": 1})),
        ("`row` windows in large batches", pushing(model, large, {"kind": "row"})),
    ):
        mine, usual = race(ours, pushing(model, large), rounds=ROUNDS)
        rates = len(log) / mine / 1e6, len(log) / usual / 1e6
        yield Result(work, rates[0], "large batches, hop 32", rates[1], "M rows/s")


def measure():
    yield from texts()
    model = fitted()
    yield from single_rows(model)
    yield from batches(model)
