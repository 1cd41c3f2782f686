"""Raw lines of syslog to decisions on sessions, beside Drain3, which only finds each line's template.

Our side reads the file, parses its times, keys and events, orders the lines, and scores each session.
"""

import re
import sys
import tempfile
import tomllib
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig
from timing import Result, race

import framefold as ff
from framefold.training.drafting import draft

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from shop_logs import shop_log

SESSIONS = 30_000
HEADER = re.compile(r"(\w{3} +\d+ \S+) (\S+) ([^\s:]+): (.*)")
MASKS = {"IP": r"\b\d{1,3}(\.\d{1,3}){3}\b", "HEX": r"\b[0-9a-f]{8,}\b", "NUM": r"\b\d+\b"}


def mined(path, masks):
    """As Drain3's documentation advises, the header is cut off first."""
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in masks.items()]
    miner = TemplateMiner(config=config)
    with path.open() as lines:
        for line in lines:
            entry = HEADER.match(line)
            miner.add_log_message(entry[4] if entry else line)


def pushed(model, lines, size):
    stream = model.stream()
    for first in range(0, len(lines), size):
        stream.push({"line": lines[first : first + size]})


def measure():
    with tempfile.TemporaryDirectory() as folder:
        training, log = Path(folder, "syslog.1"), Path(folder, "syslog")
        day = datetime.now() - timedelta(days=3)
        training.write_text("\n".join(shop_log("syslog", day, 2000)[0]) + "\n")
        lines, _ = shop_log("syslog", day + timedelta(days=1), SESSIONS, seed=1)
        log.write_text("\n".join(lines) + "\n")
        model = ff.fit(tomllib.loads(draft(training)), training)

        ours, masked, bare = race(
            lambda: model.replay(log).read_all(), lambda: mined(log, MASKS), lambda: mined(log, {})
        )
    for peer, seconds in (("Drain3 with three masks", masked), ("Drain3 with no masks", bare)):
        yield Result("syslog lines to session alarms", len(lines) / ours, peer, len(lines) / seconds, "lines/s")
    entries = list(filter(HEADER.match, lines))
    for size in (1, 100, 1000):
        (seconds,) = race(partial(pushed, model, entries[: 200 * size], size))
        work = f"the same lines pushed, {size:,} at a time"
        yield Result(work, 200 * size / seconds, "Drain3 with no masks", len(lines) / bare, "lines/s")
