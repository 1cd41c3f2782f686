import base64
import gzip
import json
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest
from plant import log_of, noise, recipe
from reports import HOSTILE, fitted, fleet

import framefold as ff
from framefold.evaluation.report import mistakes

pytestmark = pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags += [name, *dict(attributes)]

    def handle_data(self, text):
        self.texts.append(text)


def drawn(result, folder):
    """The page, and the data of its timelines."""
    result.save_report(folder / "r.html")
    html = (folder / "r.html").read_text("utf-8")
    return html, json.loads(gzip.decompress(base64.b64decode(re.search(r'data-drawings="(.*?)"', html)[1])))


def spans(timeline, stretches):
    """On the log's own axis."""
    starts = timeline["origin"] + timeline["grain"] * np.cumsum(stretches["from"], dtype=np.int64)
    return np.column_stack([starts, starts + timeline["grain"] * np.array(stretches["length"], np.int64)]).tolist()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    model = fitted(fleet(HOSTILE, np.arange(30), 64, 0, HOSTILE[0]), scorer={"kind": "ubm", "components": 4})
    test = fleet(HOSTILE, HOSTILE, 256, 1, HOSTILE[0])
    result, path = model.evaluate(test), tmp_path_factory.mktemp("report") / "report.html"
    result.save_report(path, HOSTILE[0])
    return model, test, result, path


def test_the_page_has_every_part_and_needs_nothing_else(hostile):
    *_, result, path = hostile
    page = Page(path.read_text("utf-8"))
    parts = {"The data", "Reliability", "Window length", "Verification", "Confusion", "Classes", "Worst mistakes"}
    assert parts | {f"{result.accuracy:.1%}", f"{result.equal_error_rate:.1%}", *HOSTILE[1:]} <= set(page.texts)
    assert page.tags.count("script") == 3 and not {"img", "onerror", "link", "href", "src"} & set(page.tags)


def test_users_text_stays_text_in_a_notebook(hostile):
    model, test, result, _ = hostile
    for shown in (model, result, model.explain(test.slice(0, 8))):
        page = Page(shown._repr_html_())
        assert not {"script", "img"} & set(page.tags)
        assert any("<script>" in text for text in page.texts)


def test_a_timeline_marks_just_the_wrong_stretch(tmp_path):
    truth = np.arange(80) // 40
    model = fitted(pa.table({"key": [0] * 80, "label": truth, "x": truth + np.arange(80) % 2 / 10}))
    _, data = drawn(model.evaluate({"key": [0] * 80, "label": truth, "x": (np.arange(80) >= 24) * 1.0}), tmp_path)
    [timeline] = data["timelines"]
    assert {name: spans(timeline, timeline["bands"][name]) for name in data["bands"]} == {
        "truth": [[0, 40], [40, 80]],
        "decision": [[0, 24], [24, 80]],
        "wrong": [[24, 40]],
    }


def timed_model():
    log = fleet(list("ab"), np.arange(8), 64, 0).add_column(0, "t", [np.tile(np.arange(64), 8)])
    return fitted(log, input={"key": "key", "label": "label", "time": "t", "time_unit": "s"})


def test_a_long_unlabelled_signal_keeps_its_gaps_spikes_and_missing_readings(tmp_path):
    seconds = np.r_[0:100_000, 150_000:250_000]
    x = np.random.default_rng(0).normal(size=len(seconds))
    x[[777, 123_456]], x[50_000:51_000] = (1e6, -40), np.nan
    result = timed_model().evaluate({"key": np.zeros(len(x), int), "t": seconds, "x": x})
    html, data = drawn(result, tmp_path)
    [timeline] = data["timelines"]
    assert data["bands"] == ["decision"] and "Accuracy" not in Page(html).texts
    buckets = np.array(spans(timeline, timeline["buckets"])) / 1e9
    for stretches in (buckets, np.array(spans(timeline, timeline["bands"]["decision"])) / 1e9):
        assert ((stretches[:, 1] <= 100_000) | (stretches[:, 0] >= 150_000)).all()
    [signal] = timeline["signals"]
    low = signal["zero"] + signal["unit"] * np.array(signal["low"], float)
    high = low + signal["unit"] * np.array(signal["rise"], float)
    assert len(buckets) < len(x) / 4
    for bucket, rows in enumerate(np.split(x, np.searchsorted(seconds, buckets[1:, 0]))):
        present = sorted(rows[~np.isnan(rows)]) or [np.nan]
        assert np.allclose([low[bucket], high[bucket]], [present[0], present[-1]], 0, 0.01, equal_nan=True)


def test_a_clock_that_starts_again_starts_another_timeline(tmp_path):
    log = {"key": [0] * 96, "t": np.r_[0:32, 100:132, 0:32], "x": np.zeros(96)}
    html, data = drawn(timed_model().evaluate(log, window={"reset": "10s"}), tmp_path)
    assert sorted(each["end"] * each["grain"] / 1e9 for each in data["timelines"]) == [32, 132]
    assert {"0, part 1", "0, part 2"} <= set(Page(html).texts)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [1, 60])
def test_noise_with_ragged_times_and_many_columns_stays_small(keys, tmp_path):
    random = np.random.default_rng(0)
    rows = 600_000
    log = {f"c{i}": random.standard_t(2, rows).astype(np.float32) for i in range(12)}
    log |= {"key": np.arange(rows) % keys, "label": random.integers(5, size=rows)}
    log["t"] = np.cumsum(random.pareto(1.5, rows) + 0.01)
    log["c11"] += 10 * log["label"]
    recipe = {
        "input": {"key": "key", "label": "label", "time": "t", "time_unit": "s"},
        "frames": {"kind": "numeric", "columns": [f"c{i}" for i in range(12)]},
        "window": {"kind": "sliding", "size": 2},
    }
    html, _ = drawn(ff.fit(recipe, pa.table(log)[:20_000]).evaluate(log), tmp_path)
    assert len(html) < 5_000_000 and "Of 12 columns" in html and "c11</bdi>" in html


@pytest.mark.parametrize(
    "frames",
    [{"kind": "numeric", "deltas": 2}, {"kind": "segments", "size": 5, "hop": 3}],
    ids=lambda each: each["kind"],
)
def test_a_mistake_is_explained_from_the_frames_that_it_was_made_on(frames, tmp_path, monkeypatch):
    model = fitted(fleet(list("ab"), np.arange(20), 64, 0), frames=frames | {"columns": ["x"]})
    test, margins, attribute = fleet(list("ab"), np.arange(20, 40), 64, 1), [], mistakes.attribute
    monkeypatch.setattr(mistakes, "attribute", lambda *given: margins.append((why := attribute(*given)).margin) or why)
    model.evaluate(test).save_report(tmp_path / "r.html")
    places = re.findall(r"<p>(\d+), rows (\d+) to", (tmp_path / "r.html").read_text("utf-8"))
    gaps = {(d["key"], d["start_row"]): np.ptp(d["scores"]) for d in model.replay(test).read_all().to_pylist()}
    assert len(margins) == 4
    assert margins == pytest.approx([gaps[int(key), int(row)] for key, row in places])


@pytest.mark.slow
def test_thousands_of_keys_and_hundreds_of_classes_make_a_small_page(tmp_path):
    classes = [f"class {i}" for i in range(300)]
    result = fitted(fleet(classes, np.arange(2000), 8, 0), 4).evaluate(fleet(classes, np.arange(2000, 5000), 8, 1))
    result.save_report(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text("utf-8")
    assert len(html) < 2_000_000 and len(result._repr_html_()) < 50_000
    assert "50 worst of 3,000 keys" in html and "most confused of 300 classes" in html


def test_documents_are_quoted_and_have_no_timeline(tmp_path):
    log = {"label": ["spam", "ham"] * 20, "text": ["win <b>cash</b>", "lunch"] * 20}
    recipe = {"input": {"label": "label"}, "frames": {"kind": "words", "column": "text"}}
    ff.fit(recipe, log).evaluate(log | {"label": ["ham"] * 40}).save_report(tmp_path / "r.html")
    texts = Page((tmp_path / "r.html").read_text("utf-8")).texts
    assert {"win <b>cash</b>", "'cash'"} <= set(texts) and "The data" not in texts


def test_the_documents_that_alarm_most_are_quoted(tmp_path):
    random = np.random.default_rng(0)
    lines = [
        " ".join(random.choice(["job", "disk", "start", "done", "user"], 4, p=[0.4, 0.3, 0.1, 0.1, 0.1]))
        for _ in range(600)
    ]
    recipe = {"frames": {"kind": "words", "column": "text"}, "decision": {"rules": ["alarm"]}}
    ff.fit(recipe, {"text": lines}).evaluate({"text": [*lines[:50], "kernel <panic>"]}).save_report(tmp_path / "r.html")
    assert re.search(r"<blockquote.*?>(.*?)<", (tmp_path / "r.html").read_text("utf-8"))[1] == "kernel &lt;panic&gt;"


def test_causes_are_by_a_keys_own_normal_and_no_line_crosses_what_has_no_score(tmp_path):
    def machine(offset, seed):
        return noise(2000, seed) + offset * np.array([1, 1, 0])

    log = pa.concat_tables(log_of(machine(key % 3, key), f"m{key}") for key in range(8))
    readings = machine(9, 20)
    readings[1500:, 2] += 5
    readings[1000:1020] = np.nan
    result = ff.fit(recipe(baseline=50, false_alarms=0.001), log).evaluate(
        log_of(readings), decision={"check_input": False}
    )
    assert len(drawn(result, tmp_path)[1]["timelines"][0]["anomaly"]["after_gaps"]) == 2  # the baseline and the outage
    result.save_report(tmp_path / "r.html")
    assert (
        re.search(r"its part in the anomaly.*?<td.*?>(\w+)<", (tmp_path / "r.html").read_text("utf-8"), re.S)[1] == "c"
    )


def test_a_recording_in_a_cell_is_drawn_as_its_range(tmp_path):
    waves = np.random.default_rng(0).normal(size=(40, 100))
    recipe = {"input": {"key": "key"}, "frames": {"kind": "numeric", "columns": ["wave"]}, "window": {"kind": "row"}}
    log = {"key": [0] * 40, "wave": list(waves)}
    [signal] = drawn(ff.fit(recipe, log).evaluate(log), tmp_path)[1]["timelines"][0]["signals"]
    assert signal["unit"] * np.array(signal["rise"]) == pytest.approx(np.ptp(waves, axis=1), abs=0.01)


def test_without_the_extra_it_says_what_to_install(hostile, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bokeh", None)
    for name in ("page", "charts", "plotting"):
        monkeypatch.delitem(sys.modules, f"framefold.evaluation.report.{name}")
        monkeypatch.delattr(f"framefold.evaluation.report.{name}")
    with pytest.raises(ff.FramefoldError, match=re.escape("pip install 'framefold[report]'")):
        hostile[2].save_report(tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
