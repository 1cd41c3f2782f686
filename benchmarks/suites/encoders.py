"""A model with a pretrained encoder, from texts to decisions, beside the bare network on ONNX Runtime.

The peer is given its tokens ready-made, and neither pools nor classifies. It gets the best of several batchings.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download
from timing import Result, race
from tokenizers import Tokenizer

import framefold as ff

ENCODER = "Xenova/all-MiniLM-L6-v2"
FRAMES = {"kind": "encoder", "column": "text", "model": ENCODER}
BATCH_TOKENS = (256, 512, 1024, 2048)


def padded(passages: list[list[int]]) -> dict[str, np.ndarray]:
    ids = np.zeros((len(passages), max(map(len, passages))), np.int64)
    for row, passage in zip(ids, passages, strict=True):
        row[: len(passage)] = passage
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def sorted_batches(passages: list[list[int]], tokens: int) -> list[dict[str, np.ndarray]]:
    """Passages of like length go together, so there is little padding."""
    batches = [[]]
    for passage in sorted(passages, key=len):
        if batches[-1] and (len(batches[-1]) + 1) * len(passage) > tokens:
            batches.append([])
        batches[-1].append(passage)
    return list(map(padded, batches))


def measure() -> Iterator[Result]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json")).compile()

    def bare(batches: list[dict[str, np.ndarray]]) -> None:
        for batch in batches:
            session.run(None, batch)

    table = pq.read_table(Path(os.environ["FRAMEFOLD_DATA"], "banking77", "train.parquet"), columns=["text", "label"])
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    branches = [
        {"frames": FRAMES, "accumulator": {"kind": "mean", "classifier": "landmarks"}},
        {"frames": FRAMES, "accumulator": "mean"},
        {"frames": {"kind": "characters", "column": "text"}},
    ]
    model = ff.fit({"input": {"label": "label"}, "branches": branches}, table[:2000])
    stream = model.stream()

    def in_batches(texts: list[str], size: int) -> None:
        for start in range(0, len(texts), size):
            stream.push(pa.record_batch({"text": texts[start : start + size]}))

    def one_by_one(texts: list[str]) -> None:
        for text in texts:
            stream.push_row({"text": text})

    # No text comes twice, and the first batch is not the last, so nothing that the encoder remembers can help.
    texts = list(dict.fromkeys(table["text"].to_pylist()))[-4000:]
    passages = [tokenizer.encode(text, padding=None, truncation=None).ids for text in texts]
    peers = [partial(bare, sorted_batches(passages, tokens)) for tokens in BATCH_TOKENS]
    ours, *theirs = race(partial(in_batches, texts, 2000), *peers, rounds=2)
    peer = f"bare ONNX Runtime, sorted into batches of {BATCH_TOKENS[np.argmin(theirs)]} tokens"
    work = "MiniLM fused with character n-grams, 77 classes"
    yield Result(f"{work}, batches of 2,000", len(texts) / ours, peer, len(texts) / min(theirs), "texts/s")

    ours, alone = race(partial(one_by_one, texts[:300]), partial(bare, [padded([each]) for each in passages[:300]]))
    yield Result(f"{work}, `push_row`", 300 / ours, "bare ONNX Runtime, one at a time", 300 / alone, "texts/s")
