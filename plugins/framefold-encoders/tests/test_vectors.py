import subprocess
import sys

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from tokenizers import Padding, Tokenizer

import framefold as ff
from framefold.parts import Rows
from framefold.testing import checks_for
from framefold_encoders import Encoder
from framefold_encoders.passages import Passages

TEXTS = ["Where is my card?", "Where is my cash?", "ok", "Ça coûte 12 € 🙂, n'est-ce pas ?", "Where is my card?"]
LONG_TEXTS = {
    "sentences": "Unbelievably, it rained all day. " * 40,
    "words": "antidisestablishmentarianism " * 90,
    "no spaces": "中文" * 200,
    "uneven": "a" + " " * 999 + "!" * 99,
}


def encoded(folder, cells, **settings):
    part = Encoder(column="text", model=str(folder), **settings)
    rows = Rows(np.empty((len(cells), 0)), (pa.array(cells),))
    return part.make(part.prepare(part.fit(rows), ("text",)), rows)


@pytest.fixture(scope="module")
def tokenizer(minilm):
    return Tokenizer.from_file(minilm / "tokenizer.json").compile()


@pytest.mark.parametrize(("pooling", "prefix"), [("mean", ""), ("first", "query: ")])
def test_vectors_are_those_of_a_padded_batch_on_onnx_runtime(minilm, tokenizer, pooling, prefix):
    encodings = tokenizer.encode_batch([prefix + text for text in TEXTS], padding=Padding())
    ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
    session = onnxruntime.InferenceSession(minilm / "onnx" / "model.onnx")
    [states] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    pooled = (states * mask[..., None]).sum(axis=1) if pooling == "mean" else states[:, 0]
    expected = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    np.testing.assert_allclose(encoded(minilm, TEXTS, pooling=pooling, prefix=prefix).values, expected, atol=1e-5)


def test_a_vector_has_the_same_bits_in_any_batch(minilm, write_encoder, tmp_path):
    quantising = "q, s, z = DynamicQuantizeLinear(found) last_hidden_state = DequantizeLinear(q, s, z)"
    texts = [*TEXTS, *(f"the number {word} is here" for word in range(150))]
    for folder in (minilm, write_encoder(tmp_path, quantising)):
        together = encoded(folder, texts)
        for place in (0, 1, 2, 3, 90, 154):
            assert encoded(folder, [texts[place]]).values.tobytes() == together[place].tobytes()


def test_a_network_that_pools_is_taken_at_its_word(small, write_encoder, tmp_path):
    pooling = "sentence_embedding = ReduceMean<axes = [1], keepdims = 0>(found)"
    own = encoded(write_encoder(tmp_path, pooling, "[n, 16] sentence_embedding"), TEXTS, pooling="first")
    np.testing.assert_allclose(own.values, encoded(small, TEXTS).values, atol=1e-6)


def test_each_text_of_a_cell_is_a_frame_and_an_empty_one_is_none(small):
    assert list(map(len, encoded(small, ["a", None, "", " \n", "\x00", "b"]))) == [1, 0, 0, 0, 0, 1]
    assert list(map(len, encoded(small, [["a", None, "b c"], None, []]))) == [2, 0, 0]


@pytest.mark.parametrize("text", LONG_TEXTS.values(), ids=LONG_TEXTS)
def test_passages_hold_every_token_of_a_long_text_in_order(tokenizer, text):
    passages = Passages(tokenizer, "", 64).of_all([text])
    whole = tokenizer.encode(text, padding=None, truncation=None).ids
    assert [token for passage in passages for token in passage[1:-1]] == whole[1:-1]
    assert {(passage[0], passage[-1]) for passage in passages} == {(whole[0], whole[-1])}
    assert max(map(len, passages)) <= 64 < len(whole)


def test_passages_end_with_their_sentences(tokenizer):
    passages = Passages(tokenizer, "", 128).of_all([LONG_TEXTS["sentences"]])
    assert {passage[-2] for passage in passages} == {tokenizer.token_to_id(".")}


def test_the_end_of_a_long_text_counts(small):
    frames, padding = {"kind": "encoder", "model": str(small), "tokens": 16}, "so it goes on and on. " * 30
    texts = [padding + ending for ending in ("red wine", "blue sky")]
    tables = {"accumulator": "mean", "decision": {"calibrate": False}}
    assert ff.fit_sequences(texts, ["r", "b"], frames=frames, **tables).predict(texts) == ["r", "b"]


def test_a_special_token_in_a_text_stays_text(tokenizer):
    [passage] = Passages(tokenizer, "", 64).of_all(["one [SEP] two"])
    assert passage.count(tokenizer.token_to_id("[SEP]")) == 1


def test_conformance(small):
    for check in checks_for(Encoder(column="text", model=str(small)), exact=True):
        check()


def test_the_plugin_leaves_its_libraries_unimported():
    code = "import sys, framefold_encoders; assert not {'onnxruntime', 'huggingface_hub'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
