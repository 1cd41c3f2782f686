"""Times that no one column holds: those in two halves, and those that a banner gives."""

import io
import json
from datetime import UTC, datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from phone_exports import save

import framefold as ff

START = datetime(2026, 3, 13, 23, 59, 40)
TIMES = [START + timedelta(seconds=row) for row in range(40)]
ROWS = [{"Date": f"{time:%m/%d/%Y}", "Time": f"{time:%T}", "x": row % 7 / 2} for row, time in enumerate(TIMES)]
TYPED = {"Date": [time.date() for time in TIMES], "Time": [time.time() for time in TIMES], "x": [r["x"] for r in ROWS]}


def recipe(time, column="x"):
    return {"input": {"time": time}, "frames": {"kind": "numeric", "columns": [column]}, "window": "row"}


@pytest.fixture
def sources(tmp_path):
    save(tmp_path / "a.csv", "Date,Time,x", [row.values() for row in ROWS])
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    (tmp_path / "a.json").write_text(json.dumps(ROWS, indent=1))
    pq.write_table(pa.table(TYPED), tmp_path / "a.parquet")
    frame = pd.DataFrame(ROWS).assign(
        Date=lambda rows: pd.to_datetime(rows.Date), Time=lambda rows: pd.to_timedelta(rows.Time)
    )
    return [*sorted(tmp_path.iterdir()), ROWS, TYPED, pa.Table.from_pylist(ROWS), frame]


@pytest.mark.parametrize("named", ["Date", "Time"])
def test_halves_are_joined_from_any_source(named, sources):
    for training in sources:
        model = ff.fit(recipe(named), training)
        for source in sources:
            assert model.replay(source).read_all()["end_time"].to_pylist() == TIMES
    stream = model.stream()
    assert [decision.end_time for row in ROWS for decision in stream.push_row(row)] == TIMES
    stream = model.stream()
    assert stream.push(stream.conform(ROWS)[0])["end_time"].to_pylist() == TIMES
    assert model.stream().push(pa.record_batch(TYPED))["end_time"].to_pylist() == TIMES
    assert model.stream().push({named: TIMES, "x": TYPED["x"]})["end_time"].to_pylist() == TIMES


@pytest.mark.parametrize("named", ["Date", "Time"])
@pytest.mark.parametrize("training", ["a.xlsx", "-"])
def test_halves_are_learnt_from_a_workbook_or_a_pipe(training, named, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "a.csv").read_bytes())))
    book = openpyxl.Workbook()
    for row in (list(TYPED), *zip(*TYPED.values(), strict=True)):
        book.active.append(row)
    book.save("a.xlsx")
    model = ff.load(ff.fit(recipe(named), training).to_bytes())
    for source in (TYPED, "a.xlsx"):
        assert model.replay(source).read_all()["end_time"].to_pylist() == TIMES


@pytest.mark.parametrize("named", ["Date", "Time"])
def test_halves_are_learnt_from_what_can_be_read_only_once(named, sources, monkeypatch):
    def learns_from(log):
        model = ff.fit(recipe(named), log)
        assert model.training.rows == len(ROWS)
        assert model.replay(iter(ROWS)).read_all()["end_time"].to_pylist() == TIMES

    for path in sources[:4]:
        for log in ("-", ["-"]):
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
            learns_from(log)
    table = pa.table(TYPED)
    learns_from(iter(ROWS))
    learns_from([row | {"unread": [1, 2]} for row in ROWS])
    learns_from(iter([table[:0], table[:7], table[7:]]))
    learns_from(table.to_reader(7))
    learns_from(iter(sources[:1]))


@pytest.mark.parametrize("date", ["03/14/2026", START.date()])
def test_a_date_without_its_time_of_day_is_refused(date):
    model, row = ff.fit(recipe("Date"), ROWS), {"Date": date, "x": 1.0}
    for read in (model.replay, model.stream().push):
        with pytest.raises(ff.DataError, match='Give "Date" and "Time"'):
            read(pa.RecordBatch.from_pylist([row]))
    with pytest.raises(ff.DataError, match='Give "Date" and "Time"'):
        model.stream().push_row(row)
    assert len(model.stream().conform([row])[1]) == 1


def test_a_whole_time_takes_nothing_from_a_column_of_laps():
    log = {
        "time": [datetime(2026, 3, 14) + timedelta(hours=row) for row in range(40)],
        "lap": ["01:30"] * 40,
        "x": TYPED["x"],
    }
    assert ff.fit(recipe("time"), log).replay(log).read_all()["end_time"].to_pylist() == log["time"]


def banner(order, rate, date, epoch):
    title = f"----- Data File Created By ActiGraph GT3X+ date format {order} {rate} Filter Normal -----"
    lines = [
        title,
        "Serial Number: A1",
        "Start Time 22:00:00",
        f"Start Date {date}",
        f"Epoch Period (hh:mm:ss) {epoch}",
    ]
    return "\n".join([*lines, "Download Time 09:00:00", "Download Date 9/9/2026", "-" * 30])


@pytest.mark.parametrize(
    ("above", "column", "start", "step"),
    [
        (banner("M/d/yyyy", "at 40 Hz", "3/4/2026", "00:00:00") + "\nX,Y,Z", "X", datetime(2026, 3, 4, 22), 0.025),
        (banner("dd/MM/yyyy", "at 30 Hz", "03/04/2026", "00:01:00"), "column_1", datetime(2026, 4, 3, 22), 60),
        (
            "1773478800.000000, " * 2 + "1773478800.000000\n32.000000, 32.000000, 32.000000",
            "column_1",
            datetime(2026, 3, 14, 9, tzinfo=UTC),
            1 / 32,
        ),
        ("1773478800,1773478800,1773478800\n4,4,4", "column_1", datetime(2026, 3, 14, 9, tzinfo=UTC), 0.25),
    ],
    ids=["raw", "epochs", "wristband", "wristband saved again"],
)
def test_a_start_and_a_rate_give_times(above, column, start, step, tmp_path):
    save(tmp_path / "a.csv", above, [(row % 5, 22, 60) for row in range(40)])
    decisions = ff.fit(recipe("time", column), tmp_path).replay(tmp_path).read_all()
    assert decisions["end_time"].to_pylist() == [start + timedelta(seconds=row * step) for row in range(40)]


def wristband(path, start, rate, columns, above=""):
    rows = [[cell] * columns for cell in (start, rate, *(row % 5 for row in range(40)))]
    delimiter = ";" if "," in start and not start.startswith('"') else ","
    path.write_text(above + "".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(
    ("start", "rate", "above"),
    [
        ("1.773478825000000E+09", "4.00E+00", ""),
        ("1773478825,00", "4,00", ""),
        ('"1,773,478,825.00"', "4.00", ""),
        ("1.773.478.825,00", "4,00", ""),
        ("1\xa0773\xa0478\xa0825,00", "4", ""),
        ("14/03/2026 09:00:25", "4", ""),
        ("2026-03-14T10:00:25+01:00", "4", ""),
        ("1773478825", "4", "sep=,\n"),
        ("1773478825", "4", "Left wrist,,\nSubject,12,\n,,\n"),
    ],
)
def test_a_wristband_is_read_however_its_start_is_spelt(start, rate, above, columns, tmp_path):
    log = wristband(tmp_path / "a.csv", start, rate, columns, above)
    decisions = ff.fit(recipe("time", "column_1"), log).replay(log).read_all()
    first = datetime(2026, 3, 14, 9, 0, 25, tzinfo=UTC)
    assert decisions["end_time"].to_pylist() == [first + timedelta(seconds=row / 4) for row in range(40)]


def test_a_start_and_a_rate_under_an_added_header_are_no_readings(tmp_path):
    log = wristband(tmp_path / "a.csv", "1773478825", "32", 3, "x,y,z\n")
    assert ff.fit(recipe(None), log).training.rows == ff.fit(recipe("time"), log).training.rows == 40


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(
    ("start", "rate", "cause"),
    [
        ("1.77E+09", "4", "rounded"),
        ("1,77348E+15", "4.000.000", "decimal point"),
        ("1.773.478.825.000.000", "32.000.000", "decimal point"),
        ("3/14/2026 9:00", "4", "its seconds"),
        ("03/04/2026 09:00:25", "4", "its month"),
        ("46095.37528935", "4", "count of days"),
    ],
)
def test_a_start_that_a_spreadsheet_has_spoilt_is_refused(start, rate, cause, columns, tmp_path):
    log, untimed = wristband(tmp_path / "a.csv", start, rate, columns), recipe(None, "column_1")
    with pytest.raises(ff.DataError, match=f"{cause}.*log.skip to 2"):
        ff.fit(untimed, log)
    assert ff.fit(untimed | {"log": {"skip": 2}}, log).training.rows == 40


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("start", ["", '""', "#N/A"])
@pytest.mark.parametrize(("name", "rate"), [("a.csv", "4.000000"), ("S2_EDA.csv", "4")])
def test_a_rate_under_an_empty_start_is_no_reading(name, rate, start, columns, tmp_path):
    log, untimed = wristband(tmp_path / name, start, rate, columns), recipe(None, "column_1")
    with pytest.raises(ff.DataError, match=r"lost the start.*log\.skip to 2"):
        ff.fit(untimed, log)
    assert ff.fit(untimed | {"log": {"skip": 2}}, log).training.rows == 40


def test_a_first_reading_under_a_blank_line_is_no_rate(tmp_path):
    assert ff.fit(recipe(None, "column_1"), wristband(tmp_path / "a.csv", "", "4", 1)).training.rows == 41


def test_a_wild_first_reading_is_no_start(tmp_path):
    with pytest.warns(ff.FramefoldWarning, match="far from all others"):
        assert ff.fit(recipe(None), wristband(tmp_path / "a.csv", "1773478825", "7", 1, "x\n")).training.rows == 42


def test_a_model_of_whole_times_joins_the_halves_of_json(tmp_path):
    rows = [{"at": "2026-03-14", "clock": f"09:00:0{second}", "x": "up"} for second in range(3)]
    rows.append({"at": "2026-03-15", "x": "up"})
    times = [datetime(2026, 3, 14, 9, 0, second) for second in range(3)] + [datetime(2026, 3, 15)]
    tables = {"input": {"time": "at"}, "frames": {"kind": "tokens", "column": "x"}, "window": "row"}
    model = ff.fit(tables, {"at": times, "x": ["up"] * 4})
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    for source in (rows, tmp_path / "a.jsonl", tmp_path / "a.json"):
        assert model.replay(source).read_all()["end_time"].to_pylist() == times
    assert model.stream().push(rows)["end_time"].to_pylist() == times
    assert model.stream().conform(rows)[0]["at"].to_pylist() == times
    stream = model.stream()
    assert [decision.end_time for row in rows for decision in stream.push_row(row)] == times


@pytest.mark.parametrize("clock", ["Time", "at"])
def test_a_model_of_whole_times_joins_the_halves_of_any_table(clock, sources, tmp_path):
    model = ff.fit(recipe("Date"), {"Date": TIMES, "x": TYPED["x"]})
    typed = pa.table(TYPED).rename_columns(["Date", clock, "x"])
    text = pa.Table.from_pylist(ROWS).rename_columns(typed.column_names)
    tables = [typed, text, typed.to_pydict(), text.to_pandas(), typed.to_pandas(), typed.to_pylist()]
    tables += [typed.to_batches()[0], pa.Table.from_batches(text.to_batches(7))]
    if clock == "Time":  # only its name says that the timestamps beside it are dates
        stamped = typed.set_column(0, "Date", typed["Date"].cast(pa.timestamp("us")))
        tables += [sources[-1], stamped, stamped.to_batches()[0], stamped.to_pylist()]
    pq.write_table(typed, tmp_path / "typed.parquet")
    for source in (*tables, tmp_path / "typed.parquet", text.to_reader(7)):
        assert model.replay(source).read_all()["end_time"].to_pylist() == TIMES
    for table in tables:
        stream = model.stream()
        stream.push_row({"Date": START - timedelta(days=2), "x": 0.0})  # from now on, rows may take the quick ways
        settled = stream.snapshot()
        assert stream.push(table)["end_time"].to_pylist() == TIMES
        assert stream.conform(table)[0]["Date"].to_pylist() == TIMES
        if isinstance(table, list):
            stream = model.stream(snapshot=settled)
            assert [decision.end_time for row in table for decision in stream.push_row(row)] == TIMES


def test_the_time_of_day_may_be_a_kept_column():
    model = ff.fit(recipe("Date"), {"Date": TIMES, "x": TYPED["x"]})
    assert model.stream(input={"keep": ["Time"]}).push(pa.Table.from_pylist(ROWS))["end_time"].to_pylist() == TIMES


def test_midnight_alone_in_a_push_takes_nothing_from_a_column_of_laps():
    model, midnight = ff.fit(recipe("Date"), {"Date": TIMES, "x": TYPED["x"]}), datetime(2026, 3, 14)
    rows = [{"Date": midnight, "lap": "00:01:30", "x": 1.0}]
    for given in (rows, pa.Table.from_pylist(rows)):
        assert model.stream().push(given)["end_time"].to_pylist() == [midnight]
