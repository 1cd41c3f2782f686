"""Calling a kernel without the check of its arguments' types, which costs a single row more than the kernel does."""

from functools import cache
from typing import cast

from framefold._support.interrupts import interruptible
from framefold._support.kernels.compiler import AllocatingKernel, Function, Kernel


@cache
def undispatched(function: Function) -> Function:
    """Only for arguments that the engine made, or has checked."""
    kernel = cast(Kernel, function)
    kernel.load_now()
    return cast(
        Function, interruptible(kernel.entry_point) if isinstance(kernel, AllocatingKernel) else kernel.entry_point
    )
