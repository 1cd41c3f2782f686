"""A model that was edited and given a good checksum is refused with a clear error, or else it works."""

import json
import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from edited_models import edits, packed, sealed, unpacked, use

import framefold as ff

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::framefold.FramefoldWarning")

FORMATS = Path(__file__).parents[1] / "formats"
MODELS = pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.ffm")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
FOLDER = FORMATS / "1"
SMALL = (FOLDER / "early.ffm").read_bytes()


def try_edits(path, seed, count):
    possible = list(edits(path.read_bytes()))
    chosen = random.Random(seed).sample(possible, min(count, len(possible)))
    log = pq.read_table(path.with_name("rows.parquet"))[:90]
    refused = 0
    for description, edited in chosen:
        try:
            use(edited(), log)
        except ff.FramefoldError:
            refused += 1
        except Exception as error:
            error.add_note(f"The edit: {description}")
            raise
    assert 0 < refused < len(chosen)


@MODELS
def test_some_edits(path):
    try_edits(path, seed=0, count=25)


@pytest.mark.slow
@MODELS
def test_many_edits(path):
    try_edits(path, seed=1, count=300)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda header: header["recipe"]["input"].update(key=["other"]), 'type of "key/other" is absent'),
        (lambda header: header["recipe"]["input"].update(key=["key", "key"]), "names a column twice"),
        (lambda header: header["recipe"]["input"].update(label="\ud800"), "surrogates"),
        (lambda header: header.update(classes=[0, 0.5, 2]), "not of the labels' type"),
        (lambda header: header.update(classes=[0, 0, 2]), "listed twice"),
    ],
)
def test_a_header_that_disagrees_with_itself_is_refused_on_loading(edit, cause):
    header, arrays = unpacked(SMALL)
    edit(header)
    with pytest.raises(ff.FramefoldError, match=cause):
        ff.load(packed(SMALL, header, arrays))


INDEXES = [["O", [1]], ["<f8", [2**40]], ["<f8", [-1]], ["<f8", [1.5]], ["<f8", [10**4000] * 500], ["V9", []], 7]


@pytest.mark.parametrize(
    "header",
    [b"", b"[]", b"{}", b"\xff", b"[" * 100_000, *(json.dumps({"arrays": {"a": each}}).encode() for each in INDEXES)],
    ids=lambda header: ascii(header[:40]),
)
def test_a_header_that_is_no_header_is_refused(header):
    with pytest.raises(ff.FileError, match="not sound"):
        ff.load(sealed(SMALL, header, bytes(8)))
