"""The frames `encoder`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from framefold import FileError
from framefold.parts import Array, Arrays, Candidate, Frames, Layout, Problem, Ragged, Rows, stored
from framefold_encoders.files import COMMIT, Source, fetched, found
from framefold_encoders.network import Network, Pooling, opened
from framefold_encoders.passages import Passages

_COST_OF_A_BYTE = 2.5e6
"""The multiplications of a small encoder, at about four bytes to a token."""


class Fitted(NamedTuple):
    network: Network
    passages: Passages


class Encoder(Frames):
    """A vector of length 1 for each text, by a pretrained sentence encoder. A long text gives one for each passage."""

    kind = "encoder"
    reads = "text"
    default_window = "row"
    default_accumulator = "mean"
    replaceable = True
    shared_by_folds = True
    block = 2048  # so that enough texts have the same length to fill a batch

    column: str = Field(examples=["text"])
    """The column to read."""
    model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    """A folder that holds the encoder, or else its id on Hugging Face."""
    revision: str = Field("main", pattern=r"^\w[\w./-]*$")
    """The branch, tag or commit on Hugging Face. A model records the commit that it came to."""
    file: str | None = Field(None, pattern=r"^(\w[\w.-]*/)*\w[\w.-]*\.onnx$")
    """The network's file within the encoder. By default onnx/model.onnx, or else model.onnx."""
    pooling: Pooling = "mean"
    """How the vectors of a passage's tokens become one: their mean, or the first of them."""
    prefix: str = ""
    """What the encoder expects before each text, such as "query: "."""
    tokens: int = Field(128, ge=16, le=8192)
    """The most tokens in a passage."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        """Only for a recipe that names an encoder, as a search must not download one unasked."""
        if not isinstance(problem.frames, cls):
            return
        cost = _COST_OF_A_BYTE * (1 + problem.text_bytes)

        def candidate(family: str, classifier: dict[str, object], leads: bool = False) -> Candidate:
            mean = {"kind": "mean", "classifier": classifier}
            return Candidate(family, cost, problem.frames, accumulator=mean, leads=leads)

        yield candidate("landmarks", {"kind": "landmarks"}, leads=True)
        yield candidate("landmarks", {"kind": "landmarks", "penalty": 2})
        for penalty in (40, 400):
            yield candidate("linear", {"kind": "linear", "loss": "logistic", "penalty": penalty})

    def fit(self, rows: Rows) -> Arrays:
        """Nothing is learnt from the rows. What is recorded is which encoder this is."""
        files, commit = fetched(Source(self.model, self.revision, self.file))
        opened(files).check_length(self.tokens)
        return {"checksum": _as_array(files.checksum()), "commit": _as_array(commit)}

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        checksum, commit = (stored(arrays, name, np.uint8, None).tobytes().decode() for name in ("checksum", "commit"))
        if not re.fullmatch("[0-9a-f]{64}", checksum) or not re.fullmatch(f"({COMMIT})?", commit):
            raise FileError("the encoder's checksum or commit is malformed")
        network = opened(found(Source(self.model, commit, self.file), checksum))
        return Fitted(network, Passages(network.tokenizer, self.prefix, self.tokens))

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("numbers", fitted.network.size)

    def make(self, fitted: Fitted, rows: Rows) -> Ragged:
        by_row = [fitted.passages.of_all(texts) for texts in _texts_by_row(rows.text[0])]
        vectors = fitted.network.encode([passage for passages in by_row for passage in passages], self.pooling)
        return Ragged(vectors, np.cumsum([0, *map(len, by_row)]))


def _texts_by_row(column: pa.Array) -> Iterator[list[str]]:
    """A cell is a text or a list of them, and any of these may be null."""
    for cell in column.to_pylist():
        yield [text for text in (cell if isinstance(cell, list) else [cell]) if text]


def _as_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)
