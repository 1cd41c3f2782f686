"""The checks of a compiled part."""

from itertools import product
from typing import Any

import numpy as np

from framefold.parts.compiled import BagBuffers, Buffer, DecisionBuffers, RowBuffers, StepTable
from framefold.parts.step_faults import buffers_in
from framefold.testing.cases import KEYS, Case, decided
from framefold.testing.comparing import EXACT, CheckError, agreement
from framefold.testing.watching import Sample, Watch, watched

_NOT_BY_ROW = ("offsets", "lists", "data", "state")
"""The fields of a result that need not be empty where there are no rows."""


def no_rows(case: Case) -> None:
    """Its steps can be run on no rows after some, and then leave none."""
    for name, sample in _samples(case).items():
        steps, given = StepTable(), sample.buffers()
        result = sample.add_steps(steps, *given)
        steps.run()
        for each in given:
            _empty(each)
        steps.run()
        result = result.numbers if isinstance(result, RowBuffers) else result  # the rest of it is the part's own
        columns = [each.added for each in given if isinstance(each, DecisionBuffers)]
        if any(map(len, buffers_in([result, columns], *_NOT_BY_ROW))):
            raise CheckError(f"given no rows, the steps of `{name}` left some. Call `resized` even then.")


def one_row(case: Case) -> str:
    """Rows that are pushed one at a time give the same bits as one batch does."""
    log = case.log.slice(0, KEYS * (case.frames.lookback + 15 * case.frames.stride))
    singly = decided(case.model, [log.slice(row, 1) for row in range(len(log))])
    when, remedy = "with one row at a time", "A step must work out each row in the same way, whatever their number."
    if agreement(decided(case.model, [log]), singly, when, remedy) != EXACT:
        raise CheckError(f"{when}, the decisions differ in their last bits. {remedy}")
    return EXACT


def separate_tables(case: Case) -> None:
    """Two tables, which threads may run at once, write to no buffer or array that both have."""
    for name, sample in _samples(case).items():
        for ours, theirs in product(_written(sample), _written(sample)):
            if ours is theirs or np.may_share_memory(ours.rows, theirs.rows):
                raise CheckError(f"two tables write to the same memory. Make buffers and scratch arrays in `{name}`.")


def _samples(case: Case) -> dict[str, Sample]:
    watch = Watch()
    stream = case.fit(part=watched(case.part, watch)).stream()
    stream.push(case.log)
    if not watch.samples:  # its windows end only with their runs
        stream.flush()
    return watch.samples


def _written(sample: Sample) -> set[Buffer]:
    steps, given = StepTable(), sample.buffers()
    result = sample.add_steps(steps, *given)
    return {*steps.written_from(0), *buffers_in(result, "offsets")} - set(buffers_in(given))


def _empty(given: Any) -> None:
    if isinstance(given, BagBuffers):
        given.data.clear()
        given.indices.clear()
        given.indptr.rows = np.zeros(1, np.int64)
    else:
        for buffer in buffers_in(given, "data", "state"):
            buffer.clear()


CHECKS = (no_rows, one_row, separate_tables)
