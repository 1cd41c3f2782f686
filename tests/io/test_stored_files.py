"""Models and snapshots that are damaged, or sealed again after tampering, are refused or harmless."""

import struct

import numpy as np
import pyarrow as pa
import pytest
import xxhash

import framefold as ff

RANDOM = np.random.default_rng(0)
LABELS = np.arange(240) % 3
LOG = pa.table(
    {
        "key": LABELS.astype(str),
        "label": LABELS,
        "t": np.arange(240),
        "x": RANDOM.normal(LABELS),
        "text": [f"w{label} " + " ".join(f"w{word}" for word in RANDOM.integers(0, 4000, 9)) for label in LABELS],
    }
)
RECIPE = {
    "input": {"key": "key", "label": "label", "time": "t", "time_unit": "s", "keep": "t"},
    "branches": [
        {"frames": {"kind": "numeric", "columns": ["x"], "deltas": 1}, "scorer": {"kind": "gmm", "components": 2}},
        {"frames": {"kind": "words", "column": "text"}, "accumulator": "bow"},
    ],
    "window": {"kind": "sliding", "size": 6, "hop": 2, "lateness": "4s"},
    "decision": {"calibrate": False},
}


@pytest.fixture(scope="module")
def model():
    return ff.fit(RECIPE, LOG)


@pytest.fixture(scope="module", params=["model", "snapshot"])
def stored(request, model):
    """Some bytes, and how to use them."""
    if request.param == "model":
        return model.to_bytes(), lambda data: ff.load(data).replay(LOG[:30]).read_all()
    stream = model.stream()
    stream.push(LOG[:100])

    def resume(data):
        restored = model.stream(snapshot=data, on_rejected=id)
        return restored.push(LOG[100:130]), restored.flush()

    return stream.snapshot(), resume


def sealed(body):
    return bytes(body) + xxhash.xxh3_128_digest(bytes(body))


def test_any_damage_is_refused(stored):
    data, use = stored
    random = np.random.default_rng(1)
    for place in [*range(20), *random.integers(0, len(data), 100)]:
        flipped = bytearray(data)
        flipped[place] ^= 1 << random.integers(8)
        for damaged in (bytes(flipped), data[:place], data + data[: place + 1]):
            with pytest.raises(ff.FileError, match=r"damaged|not a framefold"):
                use(damaged)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.filterwarnings("ignore:some input is unlike training")
def test_tampering_under_a_good_checksum_gives_a_clear_error_or_decisions(stored):
    data, use = stored
    random, refused = np.random.default_rng(2), 0
    start = 16 + struct.unpack_from("<I", data, 12)[0]
    for _ in range(150):
        body = bytearray(data[:-16])
        if random.random() < 0.4:
            body[random.integers(16, start)] = random.choice(list(b'019-"[x'))
        else:
            place = start + 8 * random.integers((min(len(body), start + 4000) - start) // 8)
            body[place : place + 8] = struct.pack("<q", random.choice([-1, 0, 3, 5000, 2**40, -(2**40), 2**63 - 1]))
        try:
            use(sealed(body))
        except ff.FramefoldError:
            refused += 1
    assert refused > 30


def test_a_later_format_asks_for_an_upgrade(stored):
    data, use = stored
    with pytest.raises(ff.FileError, match=r"format 99.*Upgrade"):
        use(sealed(data[:8] + struct.pack("<I", 99) + data[12:-16]))


def test_a_model_is_written_whole_or_not_at_all(model, tmp_path):
    with pytest.raises(ff.FileError, match="cannot write"):
        model.save(tmp_path / "absent" / "m.ffm")
    with pytest.raises(ff.FileError, match="cannot write"):
        model.save(tmp_path)
    with pytest.raises(ff.FileError, match="cannot read"):
        ff.load(tmp_path / "m.ffm")
    assert list(tmp_path.iterdir()) == []
