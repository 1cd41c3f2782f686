import os
import re
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import framefold as ff
from framefold_encoders.network import Network

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
RANDOM = np.random.default_rng(0)
WORDS = np.array([["red", "wine", "rose", "fire"], ["blue", "sky", "sea", "ice"]])
LABELS = np.arange(60) % 2
TEXTS = [" ".join([*RANDOM.choice(WORDS[label], 3), str(place)]) for place, label in enumerate(LABELS)]


@pytest.fixture
def encoded(monkeypatch):
    """Every passage that has gone through a network."""
    passages, run = [], Network._run

    def counting(network, batch, pooling):
        passages.extend(batch)
        return run(network, batch, pooling)

    monkeypatch.setattr(Network, "_run", counting)
    return passages


def times_encoded(encoded):
    """For each of the texts, which alone have four words."""
    return np.unique([passage for passage in encoded if len(passage) == 6], axis=0, return_counts=True)[1].tolist()


@pytest.mark.parametrize("auto", [False, True])
def test_a_fit_encodes_each_text_once(small, encoded, auto, monkeypatch):
    monkeypatch.setattr(Network, "encode", Network._encoded)  # with no memory of the last batch
    ff.fit_sequences(TEXTS, LABELS, frames={"kind": "encoder", "model": str(small)}, auto=auto)
    assert times_encoded(encoded) == [1] * len(TEXTS)


def test_branches_with_one_encoder_share_its_work(small, encoded):
    frames = {"kind": "encoder", "model": str(small), "column": "text"}
    branches = [{"frames": frames, "accumulator": "mean"}, {"frames": frames, "scorer": "landmarks"}]
    model = ff.load(ff.fit_sequences(TEXTS, LABELS, branches=branches).to_bytes())
    encoded.clear()
    assert model.predict(TEXTS) == LABELS.tolist()
    assert times_encoded(encoded) == [1] * len(TEXTS)


def test_a_search_uses_no_encoder_unasked(encoded):
    ff.fit_sequences(TEXTS, LABELS, auto=True)
    assert encoded == []


def test_the_readme(minilm):
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0], names := {})
    recipe = tomllib.loads(re.findall(r"```toml\n(.*?)```", README, re.DOTALL)[0])
    model = ff.fit(recipe, {"text": names["texts"], "label": ["lost"] * 5 + ["fees"] * 5})
    model = model.update({"text": ["Hello there", "Good morning", "Hi!"], "label": ["hello"] * 3})
    assert model.predict(["Good evening", "My card has vanished", "What are the charges?"]) == ["hello", "lost", "fees"]


@pytest.mark.skipif("FRAMEFOLD_DATA" not in os.environ, reason="the public data sets are absent: set FRAMEFOLD_DATA")
def test_twenty_topics_from_eight_examples_each(minilm):
    def read(split):
        table = pq.read_table(Path(os.environ["FRAMEFOLD_DATA"], "banking77", f"{split}.parquet"))
        return np.array(table["text"].to_pylist(), object), np.array(table["label"].to_pylist())

    (texts, labels), (test_texts, test_labels) = read("train"), read("test")
    random = np.random.default_rng(0)
    topics = random.choice(np.unique(labels), 20, replace=False)
    chosen = np.concatenate([random.choice(np.flatnonzero(labels == topic), 8, replace=False) for topic in topics])
    tested = np.isin(test_labels, topics)

    def metrics(**tables):
        model = ff.fit_sequences(texts[chosen].tolist(), labels[chosen].tolist(), auto=True, **tables)
        return model.evaluate(test_texts[tested].tolist(), labels=test_labels[tested].tolist())

    alone, fused = metrics(), metrics(frames="encoder")
    assert 1 - fused.accuracy < 0.75 * (1 - alone.accuracy)
    assert fused.accuracy > 0.85
    assert fused.calibration_error < 0.05


def test_workers_share_the_encoding_and_change_no_bit(small):
    texts, frames = [f"{TEXTS[i % 60]} {i}" for i in range(6000)], {"kind": "encoder", "model": str(small)}
    recipe = {"input": {"label": "label"}, "frames": frames | {"column": "text"}}
    log = {"text": [text * 5 for text in texts], "label": np.tile(LABELS, 100)}
    model = ff.fit(recipe, log, workers=2)
    assert model.to_bytes() == ff.fit(recipe, log, workers=1).to_bytes()
    assert model.stream(workers=2).push(log).equals(model.stream().push(log))


def test_the_leaderboard_counts_the_time_of_encoding(minilm):
    standings = ff.fit_sequences(TEXTS, LABELS, frames="encoder", auto=True).leaderboard
    assert max(each.rows_per_second for each in standings if "encoder" in each.name) < 20_000
