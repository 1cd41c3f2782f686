"""Spreading independent work over the cores. Only training and replay do; a stream starts no thread."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS: ContextVar[int | None] = ContextVar("workers", default=None)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item, in order. A nested call stays on its thread, as the cores are taken."""
    items = list(items)
    workers = min(WORKERS.get() or cores(), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    context = copy_context()
    context.run(WORKERS.set, 1)
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
    finally:
        pool.shutdown(cancel_futures=True)
