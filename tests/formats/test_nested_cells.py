"""Format 1 stored each list and struct as a batch of one row."""

from pathlib import Path

import framefold as ff

HERE = Path(__file__).parent / "1" / "nested"


def test_kept_structs_and_lists_of_tokens_that_waited_come_back():
    """Key "a" had rows at seconds 0 to 5, whose `note` has that second, and key "b" had one that still waited."""
    stream = ff.load(HERE / "model.ffm").stream(snapshot=(HERE / "stream.snapshot").read_bytes())
    found = [(each["key"], each["label"], each["frames"], each["note"]) for each in stream.flush().to_pylist()]
    assert found == [
        ("a", "x", 2, {"second": 3, "tags": ["x", None]}),
        ("a", "y", 2, {"second": 4, "tags": ["y", None]}),
        ("a", "x", 2, {"second": 5, "tags": ["x", None]}),
        ("b", "y", 2, {"second": 0, "tags": ["y", None]}),
    ]
