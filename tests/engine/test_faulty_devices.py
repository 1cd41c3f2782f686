"""Devices that reboot, wrap their counters, lose or resend rows and misread their clocks, against brute force."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from window_oracle import by_key, summing_model, table

FUTURE = 10**8


@dataclass
class Device:
    """One key, by the rules of docs/windows.md. It keeps every row."""

    timed: bool
    lateness: int
    reset: float
    taken: list = field(default_factory=list)
    waiting: list = field(default_factory=list)
    times: list = field(default_factory=list)
    """Those that have come since the clock last started, in order."""
    interval: float = 0.0
    jump: tuple = (-math.inf, -math.inf)
    stragglers: int = 0
    last_straggler: float = -math.inf
    serials: list = field(default_factory=list)
    """Those passed on since the counter last started."""
    unbroken: float = -math.inf
    missing: int = 0
    gaps: int = 0
    runs: list = field(default_factory=lambda: [[]])

    def push(self, row):
        stamp = "t" if self.timed else "a"
        if any((old["serial"], old[stamp]) == (row["serial"], row[stamp]) for old in self.taken):
            self.stragglers = 0
            return "repeated"
        time = row["t"] * self.timed
        *_, second, newest = [-math.inf, -math.inf, *self.times]
        if time < newest - self.lateness:
            if self.is_outlier(time, second, newest):
                self.end_run()
                self.times = [max(second, time)] * 2
                self.jump = (self.jump[0], min(self.jump[1], self.times[0]))
            elif self.restarts(row["serial"], time, newest):
                self.end_run()
                if self.stragglers >= self.missing:
                    self.unbroken = max(self.serials)
                self.times, self.interval, self.last_straggler = [], 0.0, -math.inf
            else:
                self.times = sorted([*self.times, time])
                if not self.stragglers or time < self.last_straggler - self.lateness:
                    self.stragglers, self.last_straggler = 1, time
                elif time > self.last_straggler:
                    self.stragglers, self.last_straggler = self.stragglers + 1, time
                return "late"
        elif time > newest and second > -math.inf:
            step = min(newest - second, 4 * self.interval or 1500 * 86400)
            self.interval += (step - self.interval) / (8 if self.interval else 1)
        if not self.times:
            self.jump = (-math.inf, time)
        elif time > self.times[-1] + 16 * self.interval:
            self.jump = (self.jump[0] if self.jump[1] == newest else newest, time)
        self.stragglers = 0
        self.taken.append(row)
        self.waiting.append(row)
        self.times = self.times if time in self.times else sorted([*self.times, time])
        self.release(self.times[-1] - self.lateness if self.lateness else math.inf)
        return "used"

    def is_outlier(self, time, second, newest):
        lead, step = newest - self.lateness - time, time - second if second > -math.inf else 0
        is_calm = self.last_straggler < time - 16 * self.interval
        if is_calm and 1.5 * self.interval < step < 2.5 * self.interval and lead > self.interval:
            return True
        return time >= second - self.lateness and lead > (20 * max(self.interval, step) or 1800)

    def restarts(self, serial, time, newest):
        (before, after), margin = self.jump, 20 * self.interval
        step = time - before - (newest - after)
        if not self.stragglers and 1.25 * self.interval < step < margin < after - self.lateness - time:
            return True
        least = min(old["serial"] for old in self.taken)
        patience = min(self.missing, 32) if least <= serial <= max(self.serials, default=-1) else 32
        keeps_coming = self.stragglers >= patience and time > self.last_straggler
        return least <= serial <= self.unbroken or keeps_coming or time < newest - self.reset

    def release(self, until):
        due = sorted((row for row in self.waiting if row["t"] < until), key=lambda row: (row["t"], row["serial"]))
        self.waiting = [row for row in self.waiting if row["t"] >= until]
        for row in due:
            highest = max(self.serials, default=None)
            if highest is not None and row["serial"] != highest and row["serial"] <= self.unbroken:
                self.runs.append([])
                self.serials, self.missing = [], 0
            elif highest is not None and row["serial"] != highest:
                change = max(row["serial"] - highest - 1, -1)
                self.missing, self.gaps = self.missing + change, self.gaps + change
                if change > 8:
                    self.runs.append([])
            self.serials.append(row["serial"])
            self.unbroken = self.unbroken if self.missing else max(self.serials)
            self.runs[-1].append(row["note"])

    def end_run(self):
        self.release(math.inf)
        self.runs.append([])


def sent_by(key, random, count, faults):
    """A row's reading and its note are its own, unless it is sent again."""
    rows, lost, time, serial, wraps = [], [], 0, 0, random.choice([16, 256, 2**32])
    for i in range(count):
        time, serial = time + int(random.integers(1, 3)), (serial + 1) % wraps
        fault = random.choice(faults) if random.random() < 12 / count else None
        if fault == "reboot":
            time, serial = int(random.integers(-3, 3)), 1
        row = {"key": key, "t": time, "serial": int(serial), "a": float(i), "b": 0.0, "note": f"{key}/{i}"}
        if fault == "future" and all(each["t"] < FUTURE for each in rows):
            row["t"] += 2 * FUTURE
        (lost if fault == "loss" else rows).append(row)
        if fault == "backfill" and lost:
            rows.append(lost.pop())
        if fault == "redelivery":
            rows += rows[-int(random.integers(1, 20)) :]
        if fault == "resend":
            rows += list({each["note"]: each for each in rows}.values())
    return rows


def interleaved(random, *devices):
    rows = [iter(each) for each in devices]
    return [next(rows[i]) for i in random.permutation(np.repeat(range(len(rows)), list(map(len, devices))))]


@pytest.fixture(scope="module")
def models():
    """By whether they have times. Those with no kept column can take single rows the short way."""
    given = {"serial": "serial", "consecutive": True}
    return {
        (timed, keeps): summing_model({"kind": "row"}, **given, **{"time": "t"} if timed else {}, keep=["note"] * keeps)
        for timed in (False, True)
        for keeps in (False, True)
    }


def played(model, rows, random=None, **options):
    """With `random`, in any batches and singly, across snapshots, and after batches that are refused."""
    rejected, decisions, refusing = [], [], []

    def on_rejected(rejection):
        if refusing:
            raise OverflowError
        rejected.append((rejection.values["a"], rejection.values["key"], rejection.cause))

    stream = model.stream(on_rejected=on_rejected, **options)
    cuts = np.flatnonzero(random.random(len(rows)) < 0.1).tolist() if random else []
    for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        if random and random.random() < 0.2:
            refusing.append(True)
            with pytest.raises(OverflowError):
                stream.push(table([*rows[start : end + 30], rows[0] | {"key": None}]))
            refusing.clear()
        if random and random.random() < 0.5:
            decisions += [decision.to_dict() for row in rows[start:end] for decision in stream.push_row(row)]
        else:
            decisions += stream.push(table(rows[start:end])).to_pylist()
        if random and random.random() < 0.1:
            stream = model.stream(snapshot=stream.snapshot(), on_rejected=on_rejected, **options)
    return decisions + stream.flush().to_pylist(), rejected, stream.stats


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


@pytest.mark.parametrize("seed", seeds(24, 240))
def test_verdicts_runs_and_gaps_match_brute_force(models, seed):
    random, timed = np.random.default_rng(seed), seed % 4 > 0
    lateness, reset = int(random.choice([0, 6])) * timed, random.choice([math.inf, 30]) if timed else math.inf
    window = {
        name: f"{value:.0f}s" for name, value in (("lateness", lateness), ("reset", reset)) if 0 < value < math.inf
    }
    faults = ["reboot", "future", "loss", "loss", "backfill", "redelivery", "resend"]
    rows = interleaved(random, *(sent_by(key, random, 100, faults) for key in "xy"))
    devices = {key: Device(timed, lateness, reset) for key in "xy"}
    verdicts = [devices[row["key"]].push(row) for row in rows]
    for device in devices.values():
        device.end_run()

    decisions, rejected, stats = played(models[timed, True], rows, window=window or None)
    assert rejected == [
        (row["a"], row["key"], "late") for row, verdict in zip(rows, verdicts, strict=True) if verdict == "late"
    ]
    assert (stats.used, stats.repeated) == (verdicts.count("used"), verdicts.count("repeated"))
    assert stats.gaps == sum(device.gaps for device in devices.values())
    for key, found in by_key(decisions).items():
        expected = [(place, note) for run in devices[key].runs for place, note in enumerate(run)]
        assert [(decision["start_row"], decision["note"]) for decision in found] == expected

    model, window = models[timed, seed % 3 == 0], window | {"kind": "sliding", "size": 5, "hop": 3}
    assert played(model, rows, random, window=window) == played(model, rows, window=window)


@pytest.mark.parametrize("seed", seeds(16, 160))
def test_with_a_short_history_no_row_is_used_twice_and_no_new_one_is_a_repeat(models, seed):
    random, timed = np.random.default_rng(seed), seed % 4 > 0
    window = [None, {"lateness": "200s"}, {"reset": "30s"}][seed % 3] if timed else None
    rows = sent_by("x", random, 600, ["loss", "redelivery", "resend", "future"])
    options = {"window": window, "limits": {"remembered_rows": 64}}
    decisions, rejected, stats = played(models[timed, True], rows, **options)
    uses, sendings = Counter(decision["note"] for decision in decisions), Counter(row["note"] for row in rows)
    assert uses == dict.fromkeys(sendings, 1)
    assert stats.repeated + len(rejected) == len(rows) - len(sendings)
    assert played(models[timed, True], rows, random, **options) == (decisions, rejected, stats)
