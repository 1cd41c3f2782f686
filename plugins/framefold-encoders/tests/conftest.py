import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import snapshot_download
from onnx.numpy_helper import from_array
from onnx.parser import parse_model


@pytest.fixture(scope="session")
def minilm():
    """The folder of a real encoder, in Hugging Face's cache."""
    return Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["tokenizer.json", "onnx/model.onnx"]))


@pytest.fixture(scope="session")
def write_encoder(minilm):
    """Writes a very small encoder, which looks up a random vector for each token and then runs some more nodes."""
    tokenizer = (minilm / "tokenizer.json").read_bytes()
    words = len(json.loads(tokenizer)["model"]["vocab"])

    def write(folder, nodes="last_hidden_state = Identity(found)", output="[n, t, 16] last_hidden_state", **saving):
        network = parse_model(
            f"""<ir_version: 9, opset_import: ["" : 17]>
            encoder (int64[n, t] input_ids) => (float{output}) {{ found = Gather(table, input_ids) {nodes} }}"""
        )
        table = np.random.default_rng(0).normal(size=(words, 16)).astype(np.float32)
        network.graph.initializer.append(from_array(table, "table"))
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(network, folder / "model.onnx", **saving)
        (folder / "tokenizer.json").write_bytes(tokenizer)
        return folder

    return write


@pytest.fixture(scope="session")
def small(write_encoder, tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("small"))
