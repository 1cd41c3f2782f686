import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import huggingface_hub.constants
import pytest

import framefold as ff

TEXTS, LABELS = ["red wine", "red rose", "blue sky", "blue sea"], ["r", "r", "b", "b"]


def fit(model, **settings):
    frames = {"kind": "encoder", "model": str(model), **settings}
    return ff.fit_sequences(TEXTS, LABELS, frames=frames, accumulator="mean", decision={"calibrate": False})


@pytest.fixture
def connections(monkeypatch):
    """The hosts that this process asked for. It reaches none."""
    hosts = []

    def refuse(host, *_, **__):
        hosts.append(host)
        raise socket.gaierror("no network")

    huggingface_hub.close_session()
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    return hosts


def test_load_never_downloads_and_gives_a_command_that_does(minilm, connections, tmp_path, monkeypatch):
    saved = fit("Xenova/all-MiniLM-L6-v2").to_bytes()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ff.PluginError, match=f"is not on this machine.* --revision {minilm.name} ") as refusal:
        ff.load(saved)
    program, *arguments = shlex.split(str(refusal.value).partition("download it with: ")[2])
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    subprocess.run([Path(sys.executable).parent / program, *arguments], env=environment, check=True, timeout=600)
    assert ff.load(saved).predict(["crimson", "azure ocean"]) == ["r", "b"]
    assert connections == []


def test_a_moved_encoder_is_found_by_its_checksum(small, write_encoder, tmp_path, monkeypatch):
    saved = fit(shutil.copytree(small, tmp_path / "first")).to_bytes()
    (tmp_path / "first").rename(tmp_path / "second")
    with pytest.raises(ff.PluginError, match=r"is not on this machine.*FRAMEFOLD_ENCODERS.*copy it to .*first"):
        ff.load(saved)
    other = write_encoder(tmp_path / "other", "last_hidden_state = Neg(found)")
    monkeypatch.setenv("FRAMEFOLD_ENCODERS", os.pathsep.join([str(other), str(tmp_path / "second")]))
    assert ff.load(saved).predict(TEXTS) == LABELS


@pytest.mark.parametrize("name", ["tokenizer.json", "model.onnx", "model.onnx_data"])
def test_an_encoder_that_has_changed_is_refused(write_encoder, tmp_path, name):
    saved = fit(write_encoder(tmp_path, save_as_external_data=True, location="model.onnx_data")).to_bytes()
    assert ff.load(saved).predict(TEXTS) == LABELS
    with (tmp_path / name).open("ab") as file:
        file.write(b" ")
    with pytest.raises(ff.PluginError, match="is not the one that the model was fitted with"):
        ff.load(saved)


def test_a_slip_in_a_folders_name_downloads_nothing(small, connections, monkeypatch):
    monkeypatch.chdir(small.parent)
    assert fit(small.name).predict(TEXTS) == LABELS
    for slip in (f"{small.name}/slip", "slip", "./owner/name"):
        with pytest.raises(ff.RecipeError, match="is no folder"):
            fit(slip)
    assert connections == []


def test_a_failed_download_is_explained(connections, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ff.RecipeError, match="cannot be downloaded from Hugging Face"):
        fit("Xenova/all-MiniLM-L6-v2")
    assert connections


def test_what_is_no_sentence_encoder_is_refused_with_the_cause(write_encoder, tmp_path):
    with pytest.raises(ff.RecipeError, match=r"lacks tokenizer\.json, or onnx/model\.onnx or model\.onnx"):
        fit(tmp_path)
    with pytest.raises(ff.PluginError, match="it gives logits, and not last_hidden_state"):
        fit(write_encoder(tmp_path, "logits = Neg(found)", "[n, t, 16] logits"))
    (tmp_path / "model.onnx").write_text("a pointer, as a clone without Git LFS leaves\n")
    with pytest.raises(ff.PluginError, match=r"model\.onnx: cannot run it as a sentence encoder"):
        fit(tmp_path)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"tokens": 600}, "fails on 600 tokens"), ({"prefix": "so " * 99}, "prefix"), ({"file": "../a.onnx"}, "file")],
)
def test_a_setting_that_cannot_work_is_refused_by_fit(minilm, settings, complaint):
    with pytest.raises(ff.RecipeError, match=complaint):
        fit(minilm, **settings)
