"""From the raw log of a program to its odd sessions, by the recipe that init drafts."""

import csv
import gzip
import os
import random
import re
import shlex
import tomllib
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean

import pyarrow as pa
import pytest
from shop_logs import FORMATS, STACK_TRACE, shop_log

import framefold as ff
from framefold.cli import main
from framefold.training.drafting import Wishes, draft

DAY = datetime((datetime.now() + timedelta(days=3)).year - 1, 12, 31)
NEXT_DAY = DAY + timedelta(days=1)


def save(path, lines, written=DAY + timedelta(days=3)):
    data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    os.utime(path, (written.timestamp(),) * 2)
    return path


def drafted(log, **wishes):
    return tomllib.loads(draft(log, Wishes(**wishes)))


def in_order(decisions):
    rows = [
        row | {"start_time": row["start_time"].replace(tzinfo=None, microsecond=0)} for row in decisions.to_pylist()
    ]
    return sorted(rows, key=lambda row: row["start_time"])


@pytest.fixture(scope="module")
def syslog_model(tmp_path_factory):
    log = save(tmp_path_factory.mktemp("logs") / "syslog", shop_log("syslog", DAY, 300)[0])
    return ff.fit(drafted(log), log)


@pytest.mark.parametrize("format", FORMATS)
def test_the_next_day_is_flagged_at_the_rate_asked_for_and_odd_sessions_are_found(format, tmp_path):
    """The next day is also in another month and year."""
    log = save(tmp_path / "shop.log.1", shop_log(format, DAY, 1500)[0])
    model = ff.fit(drafted(log), log)
    lines, sessions = shop_log(format, NEXT_DAY, 2040, seed=1, faults=40)
    decisions = in_order(model.replay(save(tmp_path / "shop.log", lines)).read_all())

    found = [(row["start_time"], row["end_row"] - row["start_row"]) for row in decisions]
    assert found == [(session.start, session.lines) for session in sessions]

    def flagged(fault):
        return mean(row["alarm"] for row, session in zip(decisions, sessions, strict=True) if session.fault == fault)

    assert 0.003 <= flagged(None) <= 0.02
    assert flagged("reordered") == 1
    assert flagged("new event") == 1


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_a_folder_is_read_as_rotation_and_accidents_leave_it(tmp_path):
    lines, sessions = shop_log("syslog", DAY, 200)
    later, later_sessions = shop_log("syslog", NEXT_DAY, 200, seed=1)
    later[20:20] = ["\0\0\0\0", "-- MARK --", "caf\udce9"]
    save(tmp_path / "syslog.2.gz", [*STACK_TRACE, *lines[:500]])
    save(tmp_path / "syslog.1", [f"\x1b[32m{line}\x1b[0m" for line in lines[500:]])
    save(tmp_path / "syslog", later)
    save(tmp_path / "empty.log", [])
    save(tmp_path / "access.log", shop_log("combined", DAY, 5)[0])
    recipe, rejected = drafted(tmp_path), []
    with pytest.warns(ff.FramefoldWarning, match="3 in all, from 'java.net"):
        model = ff.fit(recipe, tmp_path)
    decisions = in_order(model.replay(tmp_path, on_rejected=rejected.append).read_all())
    assert [row["start_time"] for row in decisions] == [session.start for session in sessions + later_sessions]
    assert model.training.rows == sum(session.lines for session in sessions + later_sessions) + 3
    assert [rejection.cause for rejection in rejected] == ["cut_row"]


@pytest.mark.parametrize("size", [1, 50, 333])
def test_an_entry_may_be_cut_anywhere_between_two_reads(size, syslog_model, tmp_path, monkeypatch):
    lines = shop_log("syslog", NEXT_DAY, 4, seed=2)[0]
    log = save(tmp_path / "syslog", [*lines[:5], *STACK_TRACE, *lines[5:], *STACK_TRACE])
    whole = syslog_model.replay(log).read_all()
    monkeypatch.setattr("framefold.io.logs.text.BLOCK_BYTES", size)
    assert syslog_model.replay(log).read_all().equals(whole)


def test_pushed_lines_give_the_decisions_of_the_file(syslog_model, tmp_path):
    lines = [line for line in shop_log("syslog", NEXT_DAY, 20, seed=2)[0] if line not in STACK_TRACE]
    stream = ff.load(syslog_model.to_bytes()).stream()
    assert not [decision for line in lines for decision in stream.push_row({"line": line})]
    assert pa.table(stream.flush()).equals(syslog_model.replay(save(tmp_path / "syslog", lines)).read_all())


def test_an_explanation_shows_the_whole_of_the_event_that_is_new(syslog_model):
    event = "the disk of the replica is nearly full, so writes are refused"
    assert event in str(syslog_model.explain({"line": [f"Dec 31 09:00:00 web1 shop[7]: {event}"]}))


def test_a_log_whose_format_has_changed_is_not_taken_for_one_long_entry(syslog_model, tmp_path):
    lines = shop_log("syslog", DAY, 1)[0] + ['{"message": "hello"}'] * 10_001
    with pytest.raises(ff.DataError, match=r"lines in a row, from '\{.*format has changed"):
        syslog_model.replay(save(tmp_path / "syslog", lines)).read_all()


def test_late_lines_are_put_in_their_places_and_a_clock_may_go_back(tmp_path):
    lines, sessions = shop_log("common", DAY, 300)
    pair = [f'10.9.9.9 - - [31/Dec/{DAY.year}:23:59:5{second} +0000] "GET / HTTP/1.1" 200 5' for second in (7, 4)]
    log = save(tmp_path / "access.log", lines + pair)
    model = ff.fit(drafted(log), log)
    assert len(model.replay(log).read_all()) == len(sessions) + 1
    assert len(model.replay({"line": [pair[0], pair[0].replace(":23:", ":22:")]}).read_all()) == 2


@pytest.mark.filterwarnings("ignore:.*hardly hear")
def test_lines_that_never_pause_are_decided_too(tmp_path):
    beats = [f'time={DAY + timedelta(minutes=minute):%FT%T}Z msg="alive"' for minute in range(1440)]
    lines, sessions = shop_log("logfmt", DAY, 300)
    log = save(tmp_path / "app.log", lines + beats)
    model = ff.fit(drafted(log), log)
    assert len(model.stream().push({"line": beats})) > 10
    decisions = in_order(model.replay(log).read_all())
    assert len({row["key"] for row in decisions}) == len(sessions) + 1
    assert sum(row["alarm"] for row in decisions) < 0.03 * len(decisions)


@pytest.mark.parametrize("minutes", [1, 10])
def test_a_daemon_with_events_of_its_own_does_not_hide_new_ones(minutes, tmp_path):
    beats = [f"{DAY + timedelta(minutes=n):%b %d %T} web1 kernel: link is up" for n in range(0, 1440, minutes)]
    log = save(tmp_path / "syslog", shop_log("syslog", DAY, 600)[0] + beats)
    model = ff.fit(drafted(log), log)
    decisions = model.replay({"line": [*beats, "Dec 31 23:59:59 web1 sudo: eve is not in sudoers"]}).read_all()
    assert [row["key"]["process"] for row in decisions.to_pylist() if row["alarm"]] == ["sudo"]


def test_fields_may_be_named_as_the_key_and_the_label(tmp_path):
    lines = [f"ts={1767139200 + n} outcome={('good', 'bad')[n % 2]} pump=p{n % 4} msg=check" for n in range(400)]
    log = save(tmp_path / "app.log", lines)
    recipe = drafted(log, key="pump", label="outcome")
    assert recipe["input"] == {"key": "pump", "time": "time", "time_unit": "s", "label": "outcome"}
    assert "outcome=" in recipe["transforms"][-1]["after"]
    assert ff.fit(recipe, log).classes == ["bad", "good"]
    with pytest.raises(ff.DataError, match=r'no field "pumps"\. Did you mean "pump"'):
        drafted(log, key="pumps")


def test_folders_may_give_the_classes(tmp_path):
    for seed, name in enumerate(("attack", "normal")):
        (tmp_path / name).mkdir()
        save(tmp_path / name / "access.log", shop_log("common", DAY, 40, seed, faults=40 * (name == "attack"))[0])
    assert ff.fit(drafted(tmp_path, label="folder"), tmp_path).classes == ["attack", "normal"]


@pytest.mark.parametrize("row", ["{:%FT%T} pump1 idle 0.{} 1.5", "{:%F %T} pump1 0.{} 1.5"])
def test_a_table_of_readings_is_no_raw_log(row, tmp_path):
    log = save(tmp_path / "pump.log", [row.format(DAY + timedelta(seconds=n), n * 7 % 97) for n in range(300)])
    assert "line_prefix" not in drafted(log).get("log", {})


def test_the_guide_finds_its_odd_session(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    code, commands, toml = (re.search(rf"```{name}\n(.*?)```", page, re.DOTALL)[1] for name in ("python", "sh", "toml"))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    for command in commands.splitlines():
        arguments, _, output = command.removeprefix("framefold ").partition(" > ")
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(arguments))
        Path(output or "printed").write_text(capsys.readouterr().out)
    rows = csv.DictReader(Path("sessions.csv").read_text().splitlines())
    flagged = [row["key.process"] for row in rows if row["alarm"] == "true"]
    assert "sshd[1234]" in flagged
    assert len(flagged) < 20

    model = ff.load("auth.ffm")
    shown = ff.Recipe.read(tomllib.loads(toml)).adjusted(log={"year_from": model.recipe.log.year_from})
    assert ff.fit(shown, "auth.log.1").replay("auth.log").read_all().equals(model.replay("auth.log").read_all())


@pytest.mark.parametrize(
    "line",
    [
        "{time:%F %T}.123 UTC [{number}] LOG:  {message}",
        "{time:%F %T},123 - app.views - INFO - [{number:08x}-0f68-3985] {message}",
        "[{time:%a %b %d %T}.101968 {time:%Y}] [core:info] [pid {number}] {message}",
    ],
    ids=["PostgreSQL", "Python", "Apache"],
)
def test_a_session_may_be_known_by_what_is_in_brackets(line, tmp_path):
    lines = [
        line.format(time=DAY + timedelta(seconds=number + step), number=number, message=message)
        for number in range(200)
        for step, message in enumerate(["request started", "the query is done", "request finished"])
    ]
    log = save(tmp_path / "app.log", lines)
    decisions = in_order(ff.fit(drafted(log), log).replay(log).read_all())
    assert [row["start_time"] for row in decisions] == [DAY + timedelta(seconds=number) for number in range(200)]


@pytest.mark.parametrize(
    "line",
    [
        "{time:%FT%T}.490956Z 8 [Note] [MY-010914] [Server] session={number} {message}",
        '{time:%FT%T}.123Z\tinfo\tshop/cart.go:41\t{message}\t{{"request_id": "{number}"}}',
        "type=USER_CMD msg=audit({seconds}.721:86349): pid={number} uid=0 msg='{message}'",
        "{time:%T}.123 [main] INFO  shop.Cart - session={number} {message}",
        "[{time:%T} INF] {message} session={number}",
        "[ {number:4}.351048] audit: pid={number} {message}",
    ],
    ids=["MySQL", "zap", "auditd", "Logback", "Serilog", "dmesg"],
)
def test_more_programs_have_their_sessions_and_events_found(line, tmp_path):
    events = ["request started", "the query is done", "request finished"]

    def session(number, messages):
        time = DAY + timedelta(seconds=number)
        return [line.format(time=time, seconds=int(time.timestamp()), number=number, message=each) for each in messages]

    log = save(tmp_path / "app.log", [each for number in range(200) for each in session(number, events)])
    later = session(300, events) + session(301, events[::-1])
    decisions = ff.fit(drafted(log), log).replay({"line": later}).read_all().to_pylist()
    assert {row["key"]: row["alarm"] for row in decisions} == {"300": False, "301": True}


def test_lines_that_nearly_all_have_as_many_words_are_still_a_log(tmp_path):
    """As those of dpkg have."""
    steps = [f"status {state} lib{n}:amd64 2.{n}-1" for n in range(100) for state in ("unpacked", "installed")]
    log = save(tmp_path / "dpkg.log", [f"{DAY:%F %T} {step}" for step in ["startup archives unpack", *steps]])
    assert drafted(log)["input"] == {"time": "time"}


def test_a_draft_says_that_it_does_not_know_the_format(tmp_path):
    lines = [f"Setting up lib{n} (2.{n}) ..." if n % 3 else "Processing triggers for man-db ..." for n in range(60)]
    assert "no known format" in draft(save(tmp_path / "term.log", lines))


def test_the_users_of_sudo_are_no_events(tmp_path):
    line = "{0:%b %d %T} web1 sudo:   {1} : TTY=pts/0 ; PWD=/home/{1} ; USER=root ; COMMAND=/usr/bin/{2}"
    users = [first + second for first in "abcde" for second in "fghij"]
    lines = [line.format(DAY + timedelta(minutes=40 * n), user, "apt") for n, user in enumerate(users)]
    log = save(tmp_path / "auth.log", shop_log("syslog", DAY, 600)[0] + lines)
    later = [line.format(NEXT_DAY, "zoe", "apt"), line.format(NEXT_DAY + timedelta(hours=1), "af", "nc")]
    usual, odd = ff.fit(drafted(log), log).replay({"line": later}).read_all().to_pylist()
    assert usual["frames"] and odd["alarm"] and odd["anomaly"] > usual["anomaly"]


def test_a_long_session_does_not_hide_a_new_event(tmp_path):
    draw = random.Random(0)

    def session(number, length, more=()):
        events = ["open", *draw.choices(["read", "write", "miss", "sync"], [10, 4, 2, 0.3], k=length), *more, "close"]
        start = DAY + timedelta(seconds=40 * number)
        return [f"{start + timedelta(seconds=n):%b %d %T} h app[{number}]: {event}" for n, event in enumerate(events)]

    lengths = [min(int(draw.lognormvariate(2, 1.2)), 450) for _ in range(1500)]
    log = save(tmp_path / "syslog", [line for number, length in enumerate(lengths) for line in session(number, length)])
    odd = [line for number in range(20) for line in session(number, 400, ["disk failure"])]
    assert ff.fit(drafted(log), log).replay({"line": odd}).read_all()["alarm"].to_pylist() == [True] * 20


def test_lines_with_no_time_are_sessions_by_their_key(tmp_path):
    lines, sessions = shop_log("application", DAY, 600)
    log = save(tmp_path / "shop.log", [line.partition(",123 ")[2] or line for line in lines])
    decisions = ff.fit(drafted(log), log).replay(log).read_all()
    assert sorted(decisions["end_row"].to_pylist()) == sorted(session.lines for session in sessions)
