"""`predict` and `decide` keep their stages between calls, and nothing else."""

import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType

import numpy as np
import pyarrow as pa
import pytest

import framefold as ff

TEXTS = ["win cash now", "see you soon", "", "cash prize", "unheard of", "soon you win"]
PLAIN = {"decision": {"calibrate": False}}
RANDOM = np.random.default_rng(0)
ARRAYS = [RANDOM.normal(place % 2, size=(5 + place, 2)) for place in range(6)]


def text_model(kind="words"):
    return ff.fit_sequences(TEXTS, ["spam", "ham"] * 3, frames={"kind": kind, "column": "text"}, **PLAIN)


def array_model():
    return ff.fit_sequences(ARRAYS, [0, 1] * 3, frames={"kind": "numeric", "columns": ["values"], "deltas": 1}, **PLAIN)


def held_bytes(model):
    """Of every array, bytes and text that the model can reach."""
    seen, waiting = set(), [model]
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, type | ModuleType):
            continue
        seen.add(id(each))
        if isinstance(each, np.ndarray):
            yield each.tobytes()
            waiting.append(each.base)
        elif isinstance(each, bytes | bytearray | str):
            yield each.encode(errors="replace") if isinstance(each, str) else bytes(each)
        else:
            waiting += each.__closure__ or () if isinstance(each, FunctionType) else gc.get_referents(each)


@pytest.mark.parametrize(("make", "sequences"), [(text_model, TEXTS), (array_model, ARRAYS)])
def test_a_few_sequences_are_decided_as_many_are_whatever_came_before(make, sequences):
    model = make()
    many = [decision.to_dict() for decision in model.decide(sequences * 20)][: len(sequences)]
    assert [decision.to_dict() for decision in model.decide(sequences)] == many
    assert [model.predict([each])[0] for each in sequences] == [decision["label"] for decision in many]
    assert model.predict(sequences * 20) == [decision["label"] for decision in many] * 20


def test_an_error_leaves_nothing_for_the_next_call():
    model, rejected = ff.fit_sequences(TEXTS, [0, 1] * 3, limits={"row_bytes": 20}, **PLAIN), []
    expected = model.predict(TEXTS)
    with pytest.raises(ff.RowError, match="row 2"):
        model.predict(["win", "win " * 9])
    assert model.predict(["win " * 9, TEXTS[1]], on_rejected=rejected.append) == [None, expected[1]]
    assert [each.values for each in rejected] == [{"sequence": 0, "text": "win " * 9}]
    with pytest.raises(ff.RowError):
        model.predict(["win " * 9])
    assert model.predict(TEXTS) == expected


def test_threads_share_a_model_and_it_can_still_be_pickled():
    model = text_model()
    expected = model.predict(TEXTS)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: model.predict([text])[0], TEXTS * 500)) == expected * 500
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == expected


@pytest.mark.parametrize("kind", ["words", "characters", "tokens"])
@pytest.mark.parametrize(("count", "length"), [(1, 1), (1, 1000), (100, 1)])
def test_a_model_keeps_no_text(kind, count, length, monkeypatch):
    """Memory from Arrow's pool may still have the text that was last freed, and here it always does."""
    monkeypatch.setattr(np, "empty", np.zeros)  # or new arrays would show whatever the process has freed
    monkeypatch.setattr(pa, "allocate_buffer", lambda size: pa.py_buffer(bytearray(b"yzzy" * size)[:size]))
    model = text_model(kind)
    model.predict(["My Password is Xyzzyplugh é " * length] * count)
    for held in held_bytes(model):
        assert all("yzzy".encode(encoding) not in held for encoding in ("utf-8", "utf-32-le"))


def test_a_model_keeps_little_of_a_large_call():
    model, texts = text_model(), ["win cash now " * 20] * 20_000
    model.predict(texts[:100])
    tracemalloc.start()
    try:
        model.predict(texts)
        assert tracemalloc.get_traced_memory()[0] < 2**20
    finally:
        tracemalloc.stop()
