"""The decorators that compile a loop: serial, free of the GIL, with one signature, and cached."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar, cast, overload

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from framefold._support.compile_pool import CompilePool
from framefold._support.interrupts import interruptible
from framefold._support.kernels import cache, machine_code
from framefold._support.kernels.signatures import signature_of
from framefold._support.kernels.target import Inline, Linked, Options

Function = TypeVar("Function", bound=Callable[..., Any])


class Compilable:
    """A function with one signature, whose machine code is read from the cache, or else compiled and saved there."""

    for_python = True
    """Whether its machine code is called as a Python function is."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.py_func, self._options = function, options
        self._address = 0
        DEFINED.append(self)

    @cached_property
    def signature(self) -> tuple[Any, ...]:
        return signature_of(self.py_func)

    @cached_property
    def symbol(self) -> str:
        """The name of its machine code, and of the file that holds it."""
        return cache.name_for(self.py_func, self.signature, (self._options, self.for_python))

    @cached_property
    def size(self) -> int:
        """Of its bytecode and that of the functions that it calls: a guide to how long it takes to compile."""
        return sum(len(each.__code__.co_code) for each in cache.with_callees(self.py_func))

    @property
    def address(self) -> int:
        """Of its machine code, which stays loaded for good."""
        self.load_now()
        return self._address

    def load(self) -> None:
        """Have it ready before it is run. A command may leave that until then."""
        if CompilePool.current and not self.is_cached():
            CompilePool.current.want(self)
        else:
            self.load_now()

    def load_now(self) -> None:
        if not self._address:
            with global_compiler_lock:
                self._address = self._address or machine_code.load(self._code(), self.symbol)

    def _code(self) -> machine_code.MachineCode:
        if CompilePool.current and not self.is_cached() and cache.is_writable():
            CompilePool.current.take(self, DEFINED)
        code = cache.read(self.symbol)
        if not code:
            code = self.compile()
            self.save(code)
        return code

    def is_cached(self) -> bool:
        return bool(self._address) or cache.holds(self.symbol)

    def save(self, code: machine_code.MachineCode) -> None:
        cache.write(self.symbol, code)

    def compile(self) -> machine_code.MachineCode:
        with global_compiler_lock, _no_garbage_collection():
            (compiled,) = self.linked.overloads.values()
            return machine_code.emit(compiled, self.symbol, for_python=self.for_python, hot=self._options.hot)

    @cached_property
    def linked(self) -> Linked:
        """As other kernels call it. Hold Numba's compiler lock."""
        linked = Linked(self.py_func, self._options.for_numba(), self._own_types())
        linked.compile(self.signature)
        linked.disable_compile()
        return linked

    def _own_types(self) -> dict[str, Any]:
        """Of the arguments that are passed as another type than the function sees."""
        return {}


DEFINED: list[Compilable] = []
"""Every kernel and step of the modules that have been imported."""


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Numba makes millions of objects that last, and looking them over would take an eighth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Checks the types of Python's arguments, and passes them to machine code that it loads when first needed."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__(function, targetoptions={"nopython": True})
        self.code = Compilable(function, options)
        self._is_loaded = False
        # A call that starts while this is true takes only exact types, and fails if another thread then loads the code.
        self._can_compile = False

    def load(self) -> None:
        if not self._is_loaded:
            self.code.load()
            if self.code.is_cached():
                self.load_now()

    def load_now(self) -> None:
        if not self._is_loaded:
            with global_compiler_lock:
                if not self._is_loaded:
                    self.entry_point = machine_code.python_function(self.code.address, self.__name__)
                    self._insert([each._code for each in self.code.signature], self.entry_point, False)
                    self._is_loaded = True

    def _search_new_conversions(self, *args: Any, **kwargs: Any) -> bool:
        """Numba calls this when it has no code for the arguments, and looks once more if the answer is true."""
        self.load_now()
        super()._search_new_conversions(*args, **kwargs)
        return True

    @property
    def nopython_signatures(self) -> list[Any]:
        """Numba finds here what it may convert arguments to, such as a writable array to a read-only one."""
        return [types.none(*self.code.signature)]

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self.code.linked)


class AllocatingKernel(Kernel):
    """Only such a kernel can return an array, which is where Numba would hide a Ctrl-C."""

    __call__ = interruptible(Kernel.__call__)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *, allocates: bool = False, fastmath: set[str] | None = None, hot: bool = True
) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None, /, *, allocates: bool = False, fastmath: set[str] | None = None, hot: bool = True
) -> Any:
    """Compile a function for the types that it is annotated with. It checks no bounds: its caller must.

    Unless it `allocates` arrays (assigning to a slice does), it counts no references, which is faster. One that is
    not `hot` is optimised less, and so compiles sooner.
    """

    def decorate(function: Any) -> Any:
        kind = AllocatingKernel if allocates else Kernel
        return kind(function, Options(allocates, tuple(sorted(fastmath or ())), hot))

    return decorate(function) if function else decorate


def inline(function: Function) -> Function:
    """Compile a function that kernels share. It allocates nothing, and only kernels call it."""
    return cast(Function, Inline(function))


def preload(*kernels: Callable[..., Any]) -> None:
    """Compile or load kernels now, so that no later push waits for them."""
    for each in kernels:
        cast(Kernel, each).load()


def preload_all(packages: str | tuple[str, ...] = "") -> None:
    """Compile or load every kernel of the modules that have been imported, or of those in some packages."""
    for each in DEFINED:
        if each.py_func.__module__.startswith(packages):
            each.load()
