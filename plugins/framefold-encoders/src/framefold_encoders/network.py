"""An encoder's network on ONNX Runtime.

Only passages of one length share a batch. So no work goes on padding, and a passage's vector has the same bits in any
batch.
"""

import threading
from collections import defaultdict
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from framefold import PluginError, RecipeError
from framefold.parts import Array
from framefold_encoders.files import Files
from framefold_encoders.passages import Passage

Pooling: TypeAlias = Literal["mean", "first"]

_BATCH_TOKENS = 1024
"""Enough to be worth reading the weights for, and few enough to stay in the processor's cache."""
_POOLED_OUTPUT = "sentence_embedding"
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_ONLY_FATAL_ERRORS = 4  # the others are raised


@lru_cache(maxsize=2)
def opened(files: Files) -> "Network":
    """The network in these files. It is cached, so that folds, branches and models share one."""
    try:
        return Network(files)
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise PluginError(
            f"{files.network}: cannot run it as a sentence encoder: {str(error).strip().rstrip('.')}. "
            "Use a whole copy of one that was exported to ONNX for feature extraction."
        ) from error


class Network:
    def __init__(self, files: Files) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(files.tokenizer).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # framefold's `workers` give the parallelism
        options.log_severity_level = _ONLY_FATAL_ERRORS
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(files.network, options, providers=["CPUExecutionProvider"])
        self._input_types = {each.name: _INPUT_TYPES[each.type] for each in self._session.get_inputs()}
        self._output = _output_of(self._session)
        self._last = threading.local()

        sample = self._sample(8)
        together = self._run(sample, "mean")
        self.size: int = together.shape[1]
        # A network that quantises as it runs takes its scales from the whole batch, so it gets one passage at a time.
        apart = np.vstack([self._run([passage], "mean") for passage in sample])
        self._batch_tokens = _BATCH_TOKENS if np.array_equal(apart, together) else 0

    def check_length(self, tokens: int) -> None:
        """Refuse now a length that the first long text would otherwise fail at."""
        try:
            self._run(self._sample(tokens)[:1], "mean")
        except Exception as error:
            raise RecipeError(f'the frames "encoder": the network fails on {tokens} tokens. Lower tokens.') from error

    def encode(self, passages: list[Passage], pooling: Pooling) -> Array:
        """float32 (passages, size). A model's branches ask for the same ones in turn, so the last answer is kept."""
        if getattr(self._last, "question", None) != (passages, pooling):
            self._last.answer = self._encoded(passages, pooling)
            self._last.question = passages, pooling
        answer: Array = self._last.answer.copy()
        return answer

    def _encoded(self, passages: list[Passage], pooling: Pooling) -> Array:
        places = {passage: place for place, passage in enumerate(dict.fromkeys(passages))}
        by_length: dict[int, list[Passage]] = defaultdict(list)
        for passage in places:
            by_length[len(passage)].append(passage)
        vectors = np.empty((len(places), self.size), np.float32)
        for length, alike in by_length.items():
            count = max(1, self._batch_tokens // length)
            for start in range(0, len(alike), count):
                batch = alike[start : start + count]
                vectors[[places[passage] for passage in batch]] = self._run(batch, pooling)
        return vectors[[places[passage] for passage in passages]]

    def _run(self, batch: list[Passage], pooling: Pooling) -> Array:
        ids = np.array(batch)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        if unknown := self._input_types.keys() - inputs.keys():
            raise ValueError(f"it asks for {', '.join(sorted(unknown))}, and there are only tokens to give it")
        feed = {name: inputs[name].astype(kind, copy=False) for name, kind in self._input_types.items()}
        vectors = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        if self._output != _POOLED_OUTPUT:
            vectors = vectors.mean(axis=1) if pooling == "mean" else vectors[:, 0]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        directions: Array = vectors / np.where(lengths > 0, lengths, 1)
        return directions

    def _sample(self, length: int) -> list[Passage]:
        """Three passages that differ."""
        ids = np.random.default_rng(0).integers(self.tokenizer.get_vocab_size(False), size=(3, length))
        return list(map(tuple, ids.tolist()))


def _output_of(session: Any) -> str:
    """The passage's own vector if the network pools, and otherwise the vectors of its tokens."""
    given = [output.name for output in session.get_outputs()]
    for name in (_POOLED_OUTPUT, "last_hidden_state", "token_embeddings"):
        if name in given:
            return name
    raise ValueError(f"it gives {', '.join(given)}, and not last_hidden_state or {_POOLED_OUTPUT}")
