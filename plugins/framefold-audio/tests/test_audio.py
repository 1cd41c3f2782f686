import os
from pathlib import Path

import numpy as np
import pytest
import python_speech_features
import soundfile

import framefold as ff
from framefold.cli import main
from framefold.parts import Rows
from framefold.testing import checks_for
from framefold_audio import Audio, Mfcc

BY_FOLDER = {
    "input": {"key": "recording", "label": "folder", "end": "last", "burst": True},
    "frames": {"kind": "mfcc", "sample_rate": 8000},
    "scorer": {"kind": "gmm", "components": 4},
}
BY_NAME = {"log": {"readers": [{"kind": "audio", "pattern": r"\d_(?P<speaker>[a-z]+)_\d+\.wav$"}]}}


@pytest.fixture(scope="module")
def recordings():
    folder = Path(os.environ.get("FRAMEFOLD_DATA", "absent"), "speakers/wav")
    if not folder.is_dir():
        pytest.skip("the recordings of the data set `speakers` are absent: set FRAMEFOLD_DATA")
    return folder


def hum(pitch, rate, seconds=1.0, seed=0):
    times = np.arange(int(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * pitch * times) + np.random.default_rng(seed).normal(0, 0.01, len(times))


@pytest.fixture(scope="module")
def hummers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name, pitch in (("low", 300), ("high", 600)):
        (folder / name).mkdir()
        soundfile.write(folder / name / "1.wav", hum(pitch, 8000), 8000)
        soundfile.write(folder / name / "2.flac", hum(pitch, 8000, seed=1), 8000)
    return ff.fit(BY_FOLDER, folder)


@pytest.mark.parametrize("check", checks_for(Mfcc(sample_rate=4000), exact=True), ids=str)
def test_the_frames_conform(check):
    check()


def test_the_reader_conforms(tmp_path):
    samples = [tmp_path / "a.wav", tmp_path / "a.flac"]
    for path in samples:
        soundfile.write(path, hum(300, 8000), 8000)
    for check in checks_for(Audio, samples=samples):
        check()


def assert_agrees(samples, rate, points):
    part = Mfcc(sample_rate=rate)
    padded = np.concatenate([[0], samples])[:, None]  # the library takes silence to come first
    ours = part.make(
        part.prepare({}, part.inputs), Rows(padded, (), np.arange(part.lookback, len(padded), part.stride))
    )
    theirs = python_speech_features.mfcc(samples, rate, nfft=points, winfunc=np.hamming)
    assert len(theirs) - len(ours) in (0, 1)
    np.testing.assert_allclose(ours, theirs[: len(ours)], atol=1e-9)


@pytest.mark.parametrize(("rate", "points"), [(8000, 256), (16_000, 512), (22_050, 1024), (44_100, 2048)])
def test_mfccs_are_the_librarys(rate, points):
    assert_agrees(np.concatenate([hum(440, rate, 0.3), np.zeros(rate // 10)]), rate, points)


def test_mfccs_of_speech_are_the_librarys(recordings):
    for path in recordings.glob("*.wav"):
        assert_agrees(*soundfile.read(path), 256)


def test_speakers_stream_in_chunks_of_any_size(recordings):
    recipe = BY_FOLDER | BY_NAME | {"input": BY_FOLDER["input"] | {"label": "speaker"}}
    model = ff.load(ff.fit(recipe, recordings / "0_*.wav").to_bytes())
    assert model.classes == ["george", "jackson", "lucas", "nicolas", "theo", "yweweler"]
    assert model.replay(recordings / "0_*.wav").read_all()["label"].to_pylist() == model.classes
    window = {"kind": "sequence", "hop": 800}
    for path in sorted(recordings.glob("7_*.wav")):
        expected, samples = model.replay(path, window=window).read_all().to_pylist(), soundfile.read(path)[0]
        assert len(expected) > 2 and expected[-1]["label"]
        for size in (1 if "theo" in path.name else 37, 80, 201, 1000, len(samples)):
            stream, found = model.stream(window=window), []
            for start in range(0, len(samples), size):
                chunk, last = samples[start : start + size], start + size >= len(samples)
                found += stream.push_row({"recording": str(path), "audio_8000": chunk, "last": last})
            assert [decision.to_dict() for decision in found] == expected


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("a.wav", 8000, 1), ("a.flac", 44_100, 2), ("a.wav", 16_000, 1)]
)
def test_any_rate_is_read_at_the_models(hummers, tmp_path, name, rate, channels):
    # Unresampled, the high hum at twice the rate would pass for the low one.
    soundfile.write(tmp_path / name, np.tile(hum(600, rate, 9, seed=2)[:, None], channels), rate)
    [decision] = hummers.replay(tmp_path / name).read_all().to_pylist()
    assert (decision["label"], decision["end_row"]) == ("high", 9 * 8000)


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_recording_that_is_cut_short_is_refused(hummers, tmp_path, name):
    soundfile.write(path := tmp_path / name, hum(300, 8000, 3), 8000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ff.FileError, match="cut short"):
        hummers.replay(path).read_all()


def test_a_recording_too_short_for_a_frame_gets_no_label(hummers, tmp_path):
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "short.wav", np.zeros(10), 8000)
    assert set(hummers.replay(tmp_path).read_all()["label"].to_pylist()) == {None}


def test_mistakes_are_explained(tmp_path):
    soundfile.write(tmp_path / "a.wav", hum(300, 8000), 8000)
    with pytest.raises(ff.DataError, match=r"input\.burst"):
        ff.fit(BY_FOLDER | {"input": {"key": "recording", "label": "folder"}}, tmp_path)
    with pytest.raises(ff.DataError, match="does not match the pattern"):
        ff.fit(BY_FOLDER | BY_NAME | {"input": {"label": "speaker", "burst": True}}, tmp_path)
    with pytest.raises(ff.RecipeError, match="Lower filters"):
        ff.Recipe(frames={"kind": "mfcc", "filters": 200})


def samples_read(model, path):
    [decision] = model.replay(path).read_all().to_pylist()
    assert decision["label"] == "high"
    return decision["end_row"]


@pytest.mark.parametrize("declared", [0, 4000, 0x7FFF_FFFF, 0xFFFF_FFFF])
@pytest.mark.parametrize(("subtype", "order"), [("PCM_16", "little"), ("FLOAT", "little"), ("PCM_16", "big")])
def test_a_recording_with_unfinished_lengths_is_read_to_its_end(hummers, tmp_path, declared, subtype, order):
    soundfile.write(path := tmp_path / "a.wav", hum(600, 8000, 2), 8000, subtype, order.upper())
    data = bytearray(path.read_bytes())
    at = data.index(b"data") + 4
    data[at : at + 4] = declared.to_bytes(4, order)
    for whole in (declared, min(declared + at - 4, 0xFFFF_FFFF)):
        data[4:8] = whole.to_bytes(4, order)
        path.write_bytes(data)
        assert samples_read(hummers, path) == 16_000


def test_an_unfinished_rf64_recording_is_read_to_its_end(hummers, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", hum(600, 8000, 2), 8000, format="RF64")
    data = path.read_bytes()
    path.write_bytes(data[:20] + bytes(24) + data[44:])
    assert samples_read(hummers, path) == 16_000


def test_an_unfinished_flac_recording_is_refused(hummers, tmp_path):
    soundfile.write(path := tmp_path / "a.flac", hum(600, 8000, 2), 8000)
    data = path.read_bytes()
    path.write_bytes(data[:22] + bytes(20) + data[42:])  # the count of samples and their checksum
    with pytest.raises(ff.FileError, match="export it again"):
        hummers.replay(path).read_all()


@pytest.mark.parametrize("ending", [b"LIST\4\0\0\0INFO", b"TAG" + b"x" * 125, bytes(468)], ids=["chunk", "tag", "pad"])
def test_what_follows_the_samples_is_not_read_as_sound(hummers, tmp_path, ending):
    soundfile.write(path := tmp_path / "a.wav", hum(600, 8000, 2), 8000)
    path.write_bytes(path.read_bytes() + ending)
    assert samples_read(hummers, path) == 16_000


@pytest.mark.parametrize("rates", [(8000, 8000), (8000, 44_100)])
def test_init_points_to_the_recipe_rather_than_draft_a_useless_one(tmp_path, capsys, rates):
    for name, rate in zip(("low", "high"), rates, strict=True):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "1.wav", hum(300, rate), rate)
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["init", str(tmp_path)])
    assert "mfcc" in capsys.readouterr().err
