"""The quick matcher gives what RE2 gives."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from framefold._support.patterns import Pattern

ATOMS = [
    *"ab1 é猫.^$",
    r"\d",
    r"\S",
    r"\s",
    r"\w",
    r"\W",
    r"\b",
    r"\.",
    r"\n",
    "[ab]",
    "[^a]",
    r"[^\s1]",
    "[]a-]",
    "[0-b]",
]
REPEATS = ["", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{0,2}?", "{2,}", "{0}"]


def random_pattern(draw, depth=0):
    def item():
        if depth < 2 and draw.random() < 0.3:
            opening = draw.choice(["(?:", f"(?P<g{draw.getrandbits(40)}>"])
            return f"{opening}{random_pattern(draw, depth + 1)}){draw.choice(REPEATS)}"
        return draw.choice(ATOMS) + draw.choice(REPEATS)

    return "|".join("".join(item() for _ in range(draw.randrange(4))) for _ in range(draw.choice([1, 1, 2, 3])))


def assert_as_re2(text, lines):
    pattern, expected = Pattern(text), pc.extract_regex(lines, text)
    found, groups = pattern.matches(lines)
    assert found.tolist() == pattern.found_in(lines).tolist() == expected.is_valid().to_pylist(), text
    for ours, theirs in zip(groups, expected.flatten(), strict=True):
        ours.validate(full=True)
        assert ours.to_pylist() == [cell or None for cell in theirs.to_pylist()], text


def test_random_patterns_match_as_in_re2():
    draw = random.Random(0)
    lines = pa.array(["skipped", None, *("".join(draw.choices("aab1 .é猫\n", k=draw.randrange(9))) for _ in range(60))])
    for _ in range(600):
        assert_as_re2(f"{draw.choice(['', '^'])}(?P<whole>{random_pattern(draw)})", lines[1:])


@pytest.mark.parametrize(
    "text",
    [r"(?i)(?P<x>A+)", r"(?P<x>\pL+)", r"(?P<x>[[:alpha:]é]+)", r"(?P<x>a{,2})", r"(?P<x>\x61\B)", r"(?P<x>\Qa.\E)"],
)
def test_uncommon_constructs_are_left_to_re2(text):
    assert_as_re2(text, pa.array(["aa", "éa.", "a{,2}", "1", None]))


def test_lines_may_lie_in_memory_that_cannot_be_written():
    offsets = pa.py_buffer(bytes(8) + (2).to_bytes(8, "little"))
    assert_as_re2("(?P<x>b)", pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(b"ab")))


@pytest.mark.parametrize("text", [r"(?P<x>(?:a|aa)+)b", r"(?P<x>a*a*a*a*a*)b", r"^(?P<x>(?:a|b)*)$"])
def test_a_line_that_would_take_backtracking_for_ever_does_not(text):
    assert_as_re2(text, pa.array(["aab", "a" * 200_000]))
