"""What a kernel can hold and call, both as it is compiled and as a later process reads it from the cache."""

import gc
import os
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from framefold._support.kernels import Doubles, Longs, inline, kernel


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFOLD_CACHE", str(tmp_path))
    return tmp_path


def run(tmp_path, source, **environment):
    script = tmp_path / "script.py"
    script.write_text(source)
    done = subprocess.run([sys.executable, script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Line(NamedTuple):
    weights: Doubles
    offset: float


@inline
def field(line, place):
    return line[place]


@inline
def scaled(value, factor=2):
    return value * factor


@numba.njit
def last(line):
    return line.weights[-1]


@kernel
def total(values: Doubles) -> float:
    return values.sum()


@pytest.mark.parametrize("hot", [True, False])
def test_a_kernel_calls_inline_functions_kernels_and_the_programs_own_numba_code(hot):
    @kernel(hot=hot)
    def mixed(line: Line) -> float:
        return scaled(field(line, 1)) + scaled(line.weights[0], 10) + total(line.weights) + max(last(line), 0, -1)

    assert mixed(Line(np.array([1.0, 2.0]), 0.25)) == 0.5 + 10 + 3 + 2


@pytest.mark.slow
def test_a_plugins_kernel_can_use_numbas_library():
    def varied(values: Doubles) -> float:
        seen = {index: value for index, value in enumerate(np.sort(values))}  # noqa: C416
        squares = np.array([value**2 for value in values])
        return seen[0] + np.dot(values, squares) + hash(7) + len(str(len(values))) + np.median(values * 2 + 1)

    values = np.array([3.0, 1.0, 2.0])
    assert kernel(allocates=True)(varied)(values) == varied(values)


def test_wrong_arguments_and_calls_of_inline_functions_are_refused():
    with pytest.raises(TypeError, match="No matching definition"):
        total(np.arange(3))
    with pytest.raises(TypeError, match="only by compiled code"):
        scaled(1)


def test_an_array_that_a_kernel_slices_and_returns_is_released():
    @kernel(allocates=True)
    def tail(values: Longs) -> Longs:
        for _ in range(2):
            values = values[1:]
        return values

    values = np.arange(5)
    references = sys.getrefcount(values)
    assert tail(values).tolist() == [2, 3, 4]
    assert sys.getrefcount(values) == references


def test_garbage_collection_is_left_as_it_was():
    def one() -> int:
        return 1

    assert kernel(one)() == 1 and gc.isenabled()


LARGE = np.arange(2**18)


def test_code_that_holds_an_address_is_not_saved(cache):
    @kernel
    def look_up(index: int) -> int:
        return LARGE[index]

    assert look_up(7) == 7
    assert not list(cache.iterdir())


OBJECTS = """
from typing import NamedTuple
import numpy as np
from framefold._support.kernels import inline, kernel

PAIR = np.dtype([("low", "i4"), ("high", "f8")])

class Made(NamedTuple):
    pairs: np.ndarray
    code: int

@inline
def checked(count):
    print("making", count)
    return count

@kernel(allocates=True)
def make(count: int):
    if count < 0:
        raise ValueError("negative", count)
    return Made(np.zeros(checked(count), PAIR), hash("any" * count))

made = make(1)
print(made.pairs.dtype == PAIR and made.code == hash("any"))
try:
    make(-2)
except ValueError as error:
    print(error.args)
"""


@pytest.mark.slow
def test_python_objects_and_numbas_symbols_reach_cached_code(tmp_path):
    for _ in ("compiled", "cached"):
        assert run(tmp_path, OBJECTS) == "making 1\nTrue\n('negative', -2)\n"


BEYOND = """
import numpy as np
from framefold._support.kernels import Doubles, Out, inline, kernel
from framefold._support.steps import StepTable, step

@inline
def at(values, index):
    return values[index]

@kernel
def read(values: Doubles) -> float:
    return at(values, 2)

@step
def write(values: Out[Doubles]) -> None:
    values[2] = 1

values, steps = np.zeros(4)[:2], StepTable()
steps.add(write, values)
for call in (lambda: read(values), steps.run):
    try:
        call()
    except IndexError:
        print("caught")
"""


@pytest.mark.slow
def test_numbas_bounds_checks_apply_whatever_is_cached(tmp_path):
    assert run(tmp_path, BEYOND, NUMBA_BOUNDSCHECK="0") == ""
    assert run(tmp_path, BEYOND, NUMBA_BOUNDSCHECK="1") == "caught\ncaught\n"


HOST = """
import numba, numpy as np
from llvmlite import binding
from framefold._support.kernels import Doubles, kernel

def largest(values: Doubles) -> float:
    return max(values.max(), np.ones(2).sum())

assert kernel(allocates=True)(largest)(np.arange(4.0)) == 3
own = numba.njit(largest)
assert own(np.arange(5.0)) == 4
assert own.targetctx.codegen().magic_tuple()[1] == binding.get_host_cpu_name()
assert numba.core.runtime.rtsys.library.codegen is own.targetctx.codegen()
"""


@pytest.mark.slow
def test_the_programs_own_numba_code_is_still_compiled_for_this_very_processor(tmp_path):
    run(tmp_path, HOST)


def test_a_first_call_survives_another_thread_loading_the_kernel_meanwhile():
    class Pair(NamedTuple):
        first: int
        second: int

    @kernel
    def pick(pair: Pair, values: Doubles) -> float:
        return values[pair.second]

    def typeof_while_loading(value):
        """Finding a new type is done in Python, so that is when another thread can run."""
        pick.load_now()
        return type(pick).typeof_pyval(pick, value)

    pick.typeof_pyval = typeof_while_loading
    assert pick(Pair(0, 2), np.arange(3.0)) == 2
