"""Files in the layouts that loggers, apps and archives save, each holding the same few rows."""

import json
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from random import Random

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import framefold as ff
from framefold.io.logs import text
from framefold.io.logs.layout import layout_of
from framefold.io.logs.reading import Reading, read
from framefold.parts.columns import Need
from framefold.parts.log_settings import Log
from framefold.replaying import Replay

TIME, X, LABEL = Need("time", "input.time"), Need("numbers", "frames"), Need("label", "input.label")
NEEDS = {"time": TIME, "x": X, "label": LABEL}
START = datetime(2026, 3, 14, 9)
ROWS = [
    {"time": START + timedelta(seconds=n), "x": x, "label": "idle" if x < 3 else "busy"}
    for n, x in enumerate([1.5, -0.25, 1.25, 5.0, 5.5, 4.75])
]
RECORDS = [row | {"time": str(row["time"])} for row in ROWS]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=[5, 1 << 20], ids=["trickling", "at once"])
def _arriving(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)


def rows_of(path, needs=NEEDS, on_rejected=None, **settings):
    chunks = read(path, needs, settings=Log(**settings), learns=True, on_rejected=on_rejected)
    return [row for chunk in chunks for row in chunk.batch.to_pylist()]


def lines(form="{time},{x},{label}", rows=ROWS):
    return "".join(form.format(n=n, **row) + "\n" for n, row in enumerate(rows))


def twice(head, form="{time},{x},{label}"):
    """As two files joined, whose banners differ in a count."""
    return head.replace("%", "1") + lines(form, ROWS[:3]) + head.replace("%", "2") + lines(form, ROWS[3:])


CLEAN = "time,x,label\n" + lines()
LAYOUTS = {
    "a padded banner": "Logger 4,,\nRate,50,\n-----,,\n,,\n" + CLEAN,
    "a long banner": "".join(f"Setting {n}:,{n}\n" for n in range(300)) + CLEAN,
    "a summary table first": "part,mean\na,1.5\nb,2.5\n\nRows\n" + CLEAN,
    "units": "time,x,label\n(UTC),[m/s^2],\n" + lines(),
    "dashes for units": "time,x,label\n,-,\n" + lines(),
    "a logger's four lines, twice": twice('"TOA5","Barn","%"\n"time","x","label"\n"TS","Volts",""\n"","Avg","Smp"\n'),
    "segments": twice("Samples\t%\t\nX0\t0\t\n***End***\ntime\tx\tlabel\tComment\n", "{time}\t{x}\t{label}"),
    "annotated tables": "#types,a,b,c\n,time,x,label\n"
    + lines(",{time},{x},{label}", ROWS[:4])
    + "\n#types,d,c,a,b\n,site,label,time,x\n"
    + lines(",north,{label},{time},{x}", ROWS[4:]),
    "comments": "# time,x,label\n# at 1 Hz\n" + lines(rows=ROWS[:2]) + "# paused, 2\n" + lines(rows=ROWS[2:]),
    "spaces under a comment": "# x and time and label\n# time x label\n" + lines("{time:%Y-%m-%dT%X} {x} {label} "),
    "a time parted by a space": "time x label\n" + lines("{time} {x} {label}"),
    "as pandas prints it": pd.DataFrame(ROWS).to_string() + "\n",
    "aligned names with spaces": "time                   x   Air Temp  label\n" + lines("{time}  {x:5}  20  {label}"),
    "a Markdown table": "| time | x | label |\n|---|---|---|\n" + lines("| {time} | {x} | {label} |"),
    "a date and a time": "Date;Time;x;label\n" + lines("{time:%m/%d/%Y};{time:%I:%M:%S %p};{x};{label}"),
    "a date and a dotted time": "Date,Time,x,label\n" + lines("{time:%d/%m/%Y},{time:%H.%M.%S},{x},{label}"),
    "a semicolon after each row": "time,label,x\n" + lines("{time},{label},{x};"),
    "a comma after some rows": CLEAN.replace("busy\n", "busy,\n"),
    "a comment on one row": CLEAN.replace("label\n", "label,Comment\n").replace("-0.25,idle", "-0.25,idle,go"),
    "flags on the first row": CLEAN.replace("label\n", "label,on,off\n").replace("1.5,idle", "1.5,idle,Logged,"),
    "a name that is repeated": "time,n,x,n,label\n" + lines("{time},{n},{x},{n},{label}"),
    "a name on two lines": 'time,x,label,"air\ntemperature"\n' + lines("{time},{x},{label},20"),
    "NULs": CLEAN.replace("\n2026-03-14 09:00:04", "\n\0\0\0" + "2026-03-14 09:00:04") + "\0" * 99,
    "an array": json.dumps(RECORDS),
    "an indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "".join(json.dumps(row, indent=2) for row in RECORDS),
    "an array of arrays": json.dumps([list(NEEDS), *(list(row.values()) for row in RECORDS)]),
    "a wrapped array": json.dumps({"about": {"id": 7}, "result": {"feeds": RECORDS}}, indent=1),
    "a list for each column": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{f"pandas's {orient}": pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split", "table")},
}


def named(how):
    return "log.json" if LAYOUTS[how][0] in "[{" else "log.txt"


@pytest.mark.usefixtures("_arriving")
@pytest.mark.parametrize("how", LAYOUTS)
def test_a_layout_needs_no_setting(how, saved):
    assert rows_of(saved(LAYOUTS[how], named(how))) == ROWS


@pytest.mark.parametrize("how", LAYOUTS)
def test_a_layout_is_found_with_no_names_to_look_for(how, saved):
    path = saved(LAYOUTS[how], named(how))
    rows = rows_of(path, None, **layout_of(path).settings)
    assert [(float(row["x"]), row["label"].strip()) for row in rows] == [(row["x"], row["label"]) for row in ROWS]


@pytest.mark.parametrize("how", [how for how in LAYOUTS if named(how) == "log.txt" or "indented" in how])
def test_a_replay_resumes_wherever_a_line_ends(how, tmp_path):
    recipe = {"input": {"time": "time", "label": "label"}, "frames": {"kind": "numeric", "columns": ["x"]}}
    with warnings.catch_warnings(action="ignore"):
        model = ff.fit(recipe | {"window": "row", "decision": {"calibrate": False}}, ROWS)
    log, output = tmp_path / named(how), tmp_path / "decisions.jsonl"
    whole = LAYOUTS[how]
    cut = whole.index("},\n" if "array" in how else "}" if "indented" in how else "\n", whole.index("5.5")) + 1
    for content in (whole[:cut], whole):
        log.write_text(content)
        with warnings.catch_warnings(action="ignore"):
            Replay(checkpoint=tmp_path / "checkpoint").run(model, [log], output)
    assert [json.loads(line)["label"] for line in output.read_text().splitlines()] == [row["label"] for row in ROWS]


@pytest.mark.usefixtures("_arriving")
@pytest.mark.parametrize("above", ["", "Logger 4,,\nRate,50,\n", "time,x,label\n", "t,volts,state\n"])
def test_columns_are_named_by_a_setting(above, saved):
    assert rows_of(saved(above + lines()), columns=list(NEEDS)) == ROWS


@pytest.mark.parametrize(
    ("start", "settings"),
    [("Logger 4\ntime,x,label\nUTC,m/s,\n", {}), ("# time x label\n", {}), ("", {"columns": list(NEEDS)})],
)
def test_the_first_row_of_a_pipe_does_not_wait_for_a_second(start, settings, monkeypatch):
    first = lines("{time} {x} {label}" if "#" in start else "{time},{x},{label}", ROWS[:1])
    outlet, inlet = os.pipe()
    with os.fdopen(outlet) as stdin, os.fdopen(inlet, "w") as logger, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(sys, "stdin", stdin)
        print(start + first, end="", file=logger, flush=True)
        chunks = Reading(NEEDS, Log(**settings)).chunks("-")
        given = pool.submit(next, (chunk for chunk in chunks if chunk.batch.num_rows))
        try:
            assert given.result(timeout=20).batch.to_pylist() == ROWS[:1]
        finally:
            logger.close()


def test_a_file_with_no_header_loses_no_row(saved):
    path = saved("Logger 4\n" + lines())
    with pytest.raises(ff.DataError, match=r"no header.*3 columns.*log\.columns"):
        rows_of(path)
    assert rows_of(path, {"column_2": X}) == [{"column_2": row["x"]} for row in ROWS]
    assert layout_of(path).settings == {"columns": ["column_1", "column_2", "column_3"]}
    assert len(rows_of(saved("ok\thello, you\nad\twin now\nok\tlunch?\n"), None)) == 3


def test_a_repeated_name_that_is_needed_is_called_repeated(saved):
    path = saved("t,x,t\n1,2,3\n")
    with pytest.raises(ff.DataError, match=r'"t" is repeated.*"t \(2\)"'):
        rows_of(path, {"t": X})
    assert rows_of(path, {"t (2)": X}) == [{"t (2)": 3}]


@pytest.mark.parametrize("first", ["fault,idle", "ERR,busy", "12 V,idle"])
def test_a_bad_first_row_is_not_taken_for_units(first, saved):
    with pytest.raises(ff.RowError, match="row 1"):
        rows_of(saved(f"x,label\n{first}\n1,idle\n"), {"x": X, "label": LABEL})


def test_text_is_never_taken_for_a_comment_or_a_footer(saved):
    texts = ["12", "#late, again", "# one", "a long last message"]
    path = saved('Inbox\ntext,label\n12,1\n"#late, again",0\n# one,0\na long last message,\n')
    assert [row["text"] for row in rows_of(path, {"text": Need("text", "frames"), "label": LABEL})] == texts
    assert rows_of(saved("id,x\n11,1\n#12,2\n"), {"x": X}) == [{"x": 1}, {"x": 2}]


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("how", LAYOUTS)
def test_a_damaged_layout_is_read_or_refused(how, saved):
    random = Random(how)
    for _ in range(8):
        start = random.randrange(min(len(LAYOUTS[how]), 200))
        rest = LAYOUTS[how][start + random.choice([0, 1, 30, 10_000]) :]
        path = saved(LAYOUTS[how][:start] + random.choice('",;\t \n#[{}1') + rest, named(how))
        for attempt in (rows_of, layout_of, lambda path: rows_of(path, None)):
            try:
                attempt(path)
            except ff.FramefoldError as error:
                assert path.name in str(error)


def test_marks_for_missing_readings(saved):
    path = saved("t,x\n" + "".join(f"1,{x}\n" for x in ("?", "--", "#DIV/0!", "MM", 1, 2, 3, 4)))
    with pytest.raises(ff.RowError, match=r"row 4.*log\.missing"):
        rows_of(path, {"x": X})
    assert [row["x"] for row in rows_of(path, {"x": X}, **layout_of(path).settings)] == [*[None] * 4, 1, 2, 3, 4]


@pytest.mark.usefixtures("_arriving")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", CLEAN + "2026-03-14 09:00:06,5."),
        ("log.csv", CLEAN + "2026-03-14 09:00:06,5." + "\0" * 20),
        ("log.csv", CLEAN + '"2026-03-14 09:0'),
        ("log.jsonl", "".join(json.dumps(row) + "\n" for row in RECORDS) + '{"time": "20'),
        ("log.json", json.dumps(RECORDS, indent=1)[:-2] + ',\n {\n "x": 5'),
    ],
)
def test_a_last_row_that_was_cut_is_reported_and_stops_nothing(name, content, saved):
    with pytest.warns(ff.FramefoldWarning, match="row 7: .*cut short"):
        assert rows_of(saved(content, name)) == ROWS
    rejected = []
    assert rows_of(saved(content, name), on_rejected=rejected.append) == ROWS
    assert [(error.row, error.cause) for error in rejected] == [(6, "cut_row")]


def test_a_short_row_among_others_needs_a_setting(saved):
    path, needs = saved("x,y,z\n1,2,3\n4,5\n6,7,8\n"), {"x": X, "y": X}
    with pytest.raises(ff.RowError, match=r"row 2: .*cut short.*log\.short_rows"):
        rows_of(path, needs)
    assert [row["y"] for row in rows_of(path, needs, short_rows="filled")] == [2, 5, 7]


@pytest.mark.parametrize("content", ["x,note\n1,\n2,5,\n", "x,y\n1,2,\n2,5,7\n", "x,y\n1,2\n2,5,7\n"])
def test_a_stray_delimiter_shifts_no_cell(content, saved):
    with pytest.raises(ff.RowError, match="row 2: expected 2 fields"):
        rows_of(saved(content), {"x": X})


@pytest.mark.usefixtures("_arriving")
@pytest.mark.parametrize("footer", ["Logging stopped\n", "\nSaved by Logger 4,,\nAverage,2.9,", "Total,17.75,\n"])
def test_a_footer_is_passed_over_only_at_the_end(footer, saved):
    with pytest.warns(ff.FramefoldWarning, match="footer"):
        assert rows_of(saved(CLEAN + footer)) == ROWS
    with pytest.raises(ff.RowError, match="row 7"):
        rows_of(saved(CLEAN + footer + "\n" + lines()))


@pytest.mark.parametrize(
    "spelling",
    [
        "Sat Mar 14 09:05:07 2026",
        "Sat Mar 14 10:05:07 +0100 2026",
        "Sat, 14 Mar 2026 09:05:07 GMT",
        "Sat Mar 14 2026 10:05:07 GMT+0100 (Central European Standard Time)",
        "Saturday, March 14th, 2026 at 9:05:07 a.m.",
        "3/14/2026, 9:05:07\u202fAM",
        "3/14/26 09:05:07",
        "14.03.26 09:05:07",
        "14-Mar-26 09:05:07",
        "14/Mar/2026:10:05:07 +0100",
        "2026-03-14_09-05-07",
        "2026-03-14 09:05:07:000",
    ],
)
def test_spellings_of_a_time(spelling, saved):
    [row] = rows_of(saved(f'time\n"{spelling}"\n'), {"time": TIME}, timezone="UTC")
    assert row["time"] == datetime(2026, 3, 14, 9, 5, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("days", "doubt", "settled"),
    [
        (["03/04/26", "04/04/26"], "month", datetime(2026, 4, 3)),
        (["03/04/2026", "03/05/2026"], "month", datetime(2026, 3, 4)),
        (["26/03/14", "26/03/15"], "year", datetime(2026, 3, 14)),
    ],
)
def test_a_date_of_two_readings_is_settled_by_the_days_after_it(days, doubt, settled, saved):
    path = saved("time,x\n" + "".join(f"{day} 00:00,1\n" for day in days))
    with pytest.raises(ff.DataError, match=rf"or the {doubt}\. Set log\.time_format"):
        rows_of(path, {"time": TIME})
    assert rows_of(path, {"time": TIME}, **layout_of(path).settings)[0]["time"] == settled


@pytest.mark.parametrize(
    "content",
    [
        "#YY MM DD hh mm ss x label\n#yr mo dy hr mn s m/s -\n" + lines("{time:%Y %m %d %H %M %S} {x} {label}"),
        "Date,Time,x,label\n" + lines("{time:%y%m%d},{time:%H%M%S},{x},{label}"),
    ],
)
def test_a_time_in_several_columns(content, saved):
    path = saved(content)
    assert rows_of(path, **layout_of(path).settings) == ROWS


def test_the_date_alone_names_the_whole_time(saved):
    rows = rows_of(saved(LAYOUTS["a date and a time"]), {"Date": TIME})
    assert [row["Date"] for row in rows] == [row["time"] for row in ROWS]


def test_what_a_layout_tells(saved):
    layout = layout_of(saved("Logger 4\n\nDate;Time;x\n;;(g)\n14.03.2026;09:00:00;1,5\n14.03.2026;09:00:01;2\n"))
    assert layout[:8] == ("csv", {}, ";", 3, ("Date", "Time", "x"), ("", "", "(g)"), ("Logger 4",), ("Date", "Time"))
    for form in ("{time:%b %d %X} barn pump: valve {n} open", "{time},123 INFO {label} for {n} s", "so {label}, {n}x"):
        assert layout_of(saved(lines(form), "app.log")).settings == {"format": "lines"}


@given(st.lists(st.text('a"\\,[]{}\n é', max_size=6), min_size=1, max_size=5), st.integers(12, 40), st.booleans())
def test_an_array_is_parted_only_between_its_items(tmp_path_factory, texts, block_bytes, indents):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps([{"t": each, "more": [{"a": each}]} for each in texts], indent=indents or None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        assert [row["t"] for row in rows_of(path, {"t": Need("text", "frames")})] == texts


def test_readings_at_an_interval_get_their_times(saved):
    payload = {"interval_ms": 16, "sensors": [{"name": "x"}, {"name": "y"}], "values": [[1, 2], [3, 4]]}
    path = saved(json.dumps({"signature": "00", "payload": payload}), "wave.json")
    assert rows_of(path, {"timestamp": X, "y": X}) == [{"timestamp": 0, "y": 2}, {"timestamp": 16, "y": 4}]


def test_a_lone_row_of_vectors_is_no_table(saved):
    assert rows_of(saved('{"x": [1, 2]}\n', "log.jsonl"), {"x": X}) == [{"x": [1, 2]}]


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a_TRAIN.tsv", "1\t0.5\t1.5\t2.5\n2\t4\t5\tNaN\n", {"format": "series"}),
        ("a.txt", "  1.0e+00  0.5  1.5  2.5\n  2.0e+00  4  5\n", {"format": "series"}),
        (
            "a.csv",
            "a,b,c,y\n0.5,1.5,2.5,1\n4,5,2\n",
            {"format": "series", "readers": [{"kind": "series", "label": "last"}]},
        ),
        ("a.ts", "# About\n@problemName a\n@classLabel true 1 2\n@data\n0.5,1.5,2.5:1\n4,5:2\n", {}),
    ],
)
def test_a_series_to_a_line(name, content, settings, saved):
    recipe = ff.Recipe(frames={"kind": "numeric", "columns": ["value"]}, log=settings)
    needs = {"series": Need("key", "input.key"), "value": X, "label": LABEL, "end": Need("flag", "input.end")}
    [chunk] = read(saved(content, name), needs, settings=recipe.log)
    columns = chunk.batch.to_pydict()
    assert [key[-2:] for key in columns.pop("series")] == [":1"] * 3 + [":2"] * 2
    assert columns == {"value": [0.5, 1.5, 2.5, 4, 5], "label": list("11122"), "end": [False, False, True, False, True]}


def test_series_of_several_channels(saved):
    path = saved("@problemName a\n@classLabel true up\n@data\n1,2:3,?:up\n", "a.txt")
    assert rows_of(path, {"value_1": X, "value_2": X}) == [
        {"value_1": 1, "value_2": 3},
        {"value_1": 2, "value_2": None},
    ]


def test_fasttext_labels_are_no_part_of_the_text(saved):
    path = saved("__label__ok see you\n\nwin now __label__ad\n__label__a __label__b both\nunsure\n", "train.txt")
    rejected = []
    rows = rows_of(path, {"body": Need("text", "frames"), "y": LABEL}, rejected.append)
    assert rows == [{"body": "see you", "y": "ok"}, {"body": "win now", "y": "ad"}, {"body": "unsure", "y": None}]
    assert [(error.row, "2 labels" in error.problem) for error in rejected] == [(2, True)]
    assert rows_of(path, {"body": Need("text", "frames")})[0] == {"body": "see you"}


def test_files_that_often_lie_beside_logs_are_logs_only_where_no_others_are(saved, tmp_path):
    saved(CLEAN, "log.dat")
    saved("a lock", "~$log.xlsx")
    assert rows_of(tmp_path) == ROWS
    saved(CLEAN, "log.csv")
    with pytest.warns(ff.FramefoldWarning, match=r"log\.dat"):
        assert rows_of(tmp_path) == ROWS


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("Readings")
    for row in (["Logger 4"], [], ["Date", "Time", "x", "label", "y"], [None, None, "m/s²"]):
        sheet.append(row)
    for n, row in enumerate(ROWS):
        sheet.append([date(2026, 3, 14), time(9, 0, n), row["x"], row["label"], *[[1.012], [987], []][n % 3]])
    book.save(path)
    assert rows_of(path) == ROWS
    assert [row["y"] for row in rows_of(path, {"x": X, "y": X}, decimal=",")] == [1.012, 987, None] * 2
    assert len(rows_of(path, None)) == len(ROWS)

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ff.DataError, match=r'both have the columns.*sheet = "Readings"'):
        rows_of(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ff.FileError, match="not an Excel workbook"):
        rows_of(path)
