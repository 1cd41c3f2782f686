"""Serial numbers: which rows are repeats, where a device's counter restarts, and how many rows never came.

A row's stamp is its time or, with no times, a hash of its cells. Its fingerprint is a 64-bit hash of its serial and its
stamp. A row is a repeat only if its fingerprint is found in its key's `history`. Once that has overflowed, a row that
is not found, and is no landmark (see `history`), may still have come before. `_judge_unchecked` decides on those.
"""

from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Ints, Of, inline
from framefold._support.kernels.memory import prefetch, set_word
from framefold._support.steps import step
from framefold.engine.causes import LATE, REPEAT, TAKEN, TOO_OLD
from framefold.engine.clocks import NO_TIME, OUTLIER, PATIENCE, RESTART, Timing, keeps_coming, lies_in_jump
from framefold.engine.history import BLOCK_ROWS, FINGERPRINT_BYTES, fingerprint_of, is_among_last, landmark_mask, thin
from framefold.engine.slots import Arena, Record, Slots, grow, record
from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS

NO_SERIAL = -(2**63)
_FEW_LOST = 8
"""How many rows in a row may be lost, and the next still be known to follow."""
_BOOT_TIME = NANOSECONDS["m"]
"""How much later than before a device that has rebooted may send its first row, by its own clock."""
_LEAST_BY_ONE = 0.75
"""Serials count as consecutive if this share of their rises are by one, and this share of them came. A counter that two
keys share has about half."""
_LONGEST_GAP = 2**30
"""A longer jump is a wild serial, rather than so many lost rows."""

COUNTER = record(
    # Of the rows taken, in the order that they arrived:
    "least",  # serial
    "greatest",
    "latest",
    "earliest_time",
    "newest_before_restart",  # the latest time that the key's clock has gone back from, or NO_TIME
    "outlier_time",  # the latest that was an outlier, or NO_TIME
    "rows",  # how many there are
    "thinned",  # how many of them the history has been thinned of
    "mask",  # the bits that were 0 in the landmarks that it kept
    "unmarked",  # how many more there may be that left no landmarks, being from a snapshot of format 1
    "first",  # the fingerprint of the key's first row, which is never forgotten
    "last_restart",  # and that of the last row to have the least serial
    "resent",  # the serial of the last row, if that seems to be of old rows sent again; else NO_SERIAL
    "doubted",  # how many rows in a row have been too old
    # Of the rows passed on, in order of time, since the counter last restarted:
    "highest",  # serial, or NO_SERIAL
    "unbroken",  # the serial up to which none is missing
    "missing",  # how many are
    "passed_on",  # the fingerprint of the last
    # Over all its restarts:
    "gaps",  # serials that were skipped, and have not come since
)
TALLY = record(
    "gaps",  # serials that were skipped, and have not come since
    "rises",  # rows whose serial was above their key's highest
    "rises_by_one",
)
"""Over all keys."""
Counters = Annotated[Array, Of(COUNTER)]


class SerialState(NamedTuple):
    """`Serials` as a step takes them."""

    counters: Counters
    histories: Arena
    tally: Annotated[Array, Of(TALLY)]
    remembered: int
    """How many of a key's latest rows are all in its history. It is 0 where the recipe has no serial."""
    max_missing: int
    """The most serials that may be skipped at once within a run."""


class Serials:
    def __init__(self, slots: Slots | None, remembered_rows: int, max_missing: int | None) -> None:
        """With no `slots`, there are no serials, and keys take no room for them."""
        self._home = slots or Slots()
        self.counters = self._home.array("serials", COUNTER)
        self.histories = self._home.bytes_for_each("serials/history")
        self.tally = np.zeros(1, TALLY)
        self.remembered = remembered_rows if slots else 0
        self.max_missing = _LONGEST_GAP if max_missing is None else min(max_missing, _LONGEST_GAP)

    @property
    def rise_by_one(self) -> bool:
        """Whether the serials so far have counted their keys' rows, but for a few that were lost.

        A log's line numbers also rise by one while a key has its turn, but they then skip all the other keys' rows.
        """
        rises = self.tally["rises"].item()
        mostly_by_one = self.tally["rises_by_one"].item() >= _LEAST_BY_ONE * rises
        mostly_came = rises >= _LEAST_BY_ONE * (rises + self.gaps)
        return bool(rises and mostly_by_one and mostly_came)

    @property
    def gaps(self) -> int:
        return int(self.tally["gaps"].item())


@inline
def _is_plainly_new(counter: Record, clock: Record, serial: int, time: int) -> bool:
    """Whether a row's serial or time is beyond all that its key has had, so that there is no need to search."""
    return bool(
        serial > counter.greatest or time > max(clock.newest, counter.newest_before_restart, counter.outlier_time)
    )


@inline
def _may_be_forgotten(counter: Record, clock: Record, serial: int, time: int) -> bool:
    if serial < counter.least or time < counter.earliest_time:
        return False
    among_the_times = time <= max(clock.second_newest, counter.newest_before_restart)
    return bool(among_the_times or time in (clock.newest, counter.outlier_time))


@inline
def _serials_skipped(counter: Record, before: int, serial: int) -> int:
    """How many serials lie between two, if the counter wraps at the first power of two that holds all the key's."""
    mask = counter.greatest - counter.least
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    return int((serial - before - 1) & mask & (2**63 - 1))


@inline
def _judge_unchecked(counter: Record, clock: Record, remembered: int, serial: int, time: int, verdict: int) -> int:
    """For a row that may be among those forgotten.

    It is new if it goes on from the key's latest row, or starts the count again. Otherwise it is too old to check, and
    so are the rows that go on from it, until a landmark among them settles the matter.
    """
    part = (counter.greatest >> 5) - (counter.least >> 5)  # 1/32 of the counter's range, without overflow
    near = max(_FEW_LOST, part)
    # A counter that wraps within the remembered rows is often at its least, so that is no sign of a restart.
    is_short = part <= remembered >> 5
    step = serial - counter.latest
    skipped = _serials_skipped(counter, counter.latest, serial)
    wraps = is_short and counter.latest > counter.greatest - _FEW_LOST and serial < counter.least + _FEW_LOST
    follows = verdict == TAKEN and (0 <= step <= near or skipped < _FEW_LOST or wraps)
    if counter.resent != NO_SERIAL:
        follows_resent = _serials_skipped(counter, counter.resent, serial) <= skipped + _FEW_LOST
        return TAKEN if follows and not follows_resent else TOO_OLD
    if follows:
        return TAKEN
    if serial == counter.least and verdict != TAKEN:
        return RESTART if time <= counter.earliest_time + _BOOT_TIME else TOO_OLD
    if serial == counter.least and not is_short:
        return TAKEN
    was_overtaken = -min(near, remembered // 2) < step < 0 and (time != clock.newest or serial > counter.unbroken)
    if was_overtaken:
        return TAKEN if verdict == TAKEN else LATE
    return TOO_OLD


@inline
def _has_rebooted(counter: Record, clock: Record, serial: int, time: int) -> bool:
    """For a new row that is late: whether its serial has been used, or else more such rows have come than were lost."""
    if counter.least <= serial <= counter.unbroken:
        return True
    is_in_count = counter.least <= serial <= counter.highest
    return keeps_coming(clock, time, min(counter.missing, PATIENCE) if is_in_count else PATIENCE)


@inline
def judge_serial(
    state: SerialState, slot: int, clock: Record, row: Record, fingerprint: int, verdict: int, timing: Timing
) -> int:
    """Revise the clock's verdict on a row. It can become REPEAT or TOO_OLD; or RESTART, if the device has rebooted."""
    counter = state.counters[slot]
    if not clock.known:
        return verdict
    if not _is_plainly_new(counter, clock, row.serial, row.time):
        # If this row repeats one that is still waiting, the two meet when they are passed on. A short search will do.
        restarted = max(counter.newest_before_restart, counter.outlier_time)
        meets_original = timing.lateness > 0 and verdict == TAKEN and row.time > restarted
        if is_among_last(state.histories, slot, fingerprint, BLOCK_ROWS if meets_original else state.remembered):
            counter.resent = NO_SERIAL
            counter.doubted = 0
            return REPEAT
        forgotten = counter.rows - state.remembered
        has_forgotten = forgotten > 0 or counter.thinned > 0 or counter.unmarked > 0
        if has_forgotten and not meets_original:
            is_landmark = fingerprint & (counter.mask | landmark_mask(forgotten, state.remembered)) == 0
            is_first = fingerprint in (counter.first, counter.last_restart)
            if is_first or (is_landmark and is_among_last(state.histories, slot, fingerprint, counter.rows)):
                counter.resent = row.serial
                counter.doubted = 0
                return REPEAT
            is_new = is_landmark and counter.doubted >= counter.unmarked
            if not is_new and _may_be_forgotten(counter, clock, row.serial, row.time):
                remembered = min(counter.rows, state.remembered)
                verdict = _judge_unchecked(counter, clock, remembered, row.serial, row.time, verdict)
                if verdict == TOO_OLD:
                    counter.resent = row.serial
                    counter.doubted += 1
                return verdict
    fills_gap = counter.unbroken < row.serial < counter.highest and clock.stragglers < counter.missing
    if verdict != TAKEN and clock.stragglers >= PATIENCE and fills_gap and lies_in_jump(clock, row.time):
        return LATE  # a backlog, however long
    if verdict == LATE and _has_rebooted(counter, clock, row.serial, row.time):
        return RESTART
    return verdict


@inline
def note_restart(counter: Record, clock: Record, verdict: int) -> None:
    """Before a key's clock goes back, note which times it has had."""
    if verdict == OUTLIER:
        counter.outlier_time = max(counter.outlier_time, clock.newest)
    reached = clock.second_newest if verdict == OUTLIER else clock.newest
    counter.newest_before_restart = max(counter.newest_before_restart, reached)
    if verdict == RESTART and clock.stragglers >= counter.missing:  # so the rows to come fill no gaps
        counter.unbroken = counter.highest


@inline
def make_room_to_remember(state: SerialState, slot: int) -> int:
    """Gives 0, or how many bytes the arena of histories needs first."""
    return grow(state.histories, slot, state.histories.locations[slot].length + FINGERPRINT_BYTES)


@inline
def _append(state: SerialState, slot: int, serial: int, fingerprint: int) -> None:
    counter = state.counters[slot]
    history = state.histories.locations[slot]
    if serial <= counter.least:
        counter.least = serial
        counter.last_restart = fingerprint
    counter.greatest = max(counter.greatest, serial)
    counter.latest = serial
    counter.rows += 1
    counter.resent = NO_SERIAL
    counter.doubted = 0
    set_word(state.histories.data, history.start + history.length, fingerprint)
    history.length += FINGERPRINT_BYTES


@inline
def remember(state: SerialState, slot: int, serial: int, time: int, fingerprint: int) -> None:
    """Note a row that is taken."""
    counter = state.counters[slot]
    if not counter.rows and not counter.unmarked:
        counter.least = serial
        counter.greatest = serial
        counter.earliest_time = time
        counter.newest_before_restart = NO_TIME
        counter.outlier_time = NO_TIME
        counter.first = fingerprint
        counter.highest = NO_SERIAL
        counter.unbroken = NO_SERIAL
    counter.earliest_time = min(counter.earliest_time, time)
    _append(state, slot, serial, fingerprint)


@inline
def follows_long_gap(state: SerialState, slot: int, serial: int) -> bool:
    """For a row that is about to be passed on: whether too many are missing before it for its run to go on."""
    highest = state.counters[slot].highest
    return bool(highest != NO_SERIAL and state.max_missing < serial - highest - 1 <= _LONGEST_GAP)


@inline
def count_serial(state: SerialState, slot: int, serial: int) -> bool:
    """Follow the serial of a row that is passed on. True if the counter has restarted, as when it wraps."""
    counter = state.counters[slot]
    tally = state.tally[0]
    is_first = counter.highest == NO_SERIAL
    restarted = not is_first and serial <= counter.unbroken and serial != counter.highest
    if is_first or restarted:
        counter.highest = serial
        counter.missing = 0
    elif serial > counter.highest:
        skipped = serial - counter.highest - 1  # negative if it overflows
        tally.rises += 1
        tally.rises_by_one += skipped == 0
        if 0 < skipped <= _LONGEST_GAP:
            counter.missing += skipped
            counter.gaps += skipped
            tally.gaps += skipped
        counter.highest = serial
    elif serial < counter.highest:  # it fills a gap
        counter.missing -= 1
        counter.gaps -= 1
        tally.gaps -= 1
    if not counter.missing:
        counter.unbroken = counter.highest
    return bool(restarted)


@inline
def prefetch_serials(state: SerialState, slot: int) -> None:
    prefetch(state.counters, slot)
    history = state.histories.locations[slot]
    prefetch(state.histories.data, history.start + history.length)


@inline
def take_next_serial(state: SerialState, slot: int, clock: Record, serial: int, time: int, stamp: int) -> bool:
    """For a row that would go on with its key's run at once. False, with nothing noted, unless it plainly does."""
    counter = state.counters[slot]
    if serial < counter.highest or not _is_plainly_new(counter, clock, serial, time):
        return False
    if follows_long_gap(state, slot, serial) or make_room_to_remember(state, slot):
        return False
    _append(state, slot, serial, fingerprint_of(serial, stamp))
    count_serial(state, slot, serial)
    return True


@inline
def _trim(state: SerialState, slot: int) -> None:
    """Thin a history a quarter at a time, at places that do not depend on how the rows were cut into batches."""
    counter = state.counters[slot]
    quarter = state.remembered // 4
    forgotten = counter.rows - state.remembered
    if forgotten >= counter.thinned + quarter:
        counter.thinned = forgotten - forgotten % quarter
        counter.mask |= landmark_mask(counter.thinned, state.remembered)
        thin(state.histories, slot, counter.rows - counter.thinned, counter.mask)


@step
def trim_histories(slots: Ints, state: SerialState) -> None:
    """Drop what no longer counts. That waits until a batch is taken for good, as it cannot be undone."""
    for slot in slots:
        _trim(state, np.int64(slot))  # type: ignore[arg-type]
