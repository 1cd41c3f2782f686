"""The report in Chromium, used as a person would use it."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pytest
from plant import log_of, noise, recipe
from reports import HOSTILE, fitted, fleet
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

import framefold as ff

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="Chromium's driver is not installed"),
    pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning"),
]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
START = 1_772_600_000


class Browser(webdriver.Chrome):
    def open(self, result, path, title="Evaluation"):
        result.save_report(path, title)
        self.get(path.as_uri())
        WebDriverWait(self, 60).until(lambda _: self.find_element("id", "shown").text)

    def errors(self):
        """A script or a request that the page's policy stops is one too."""
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]

    def model(self, name, attribute):
        return self.execute_script(f"return Bokeh.documents[0].get_model_by_name(arguments[0]).{attribute}", name)

    def seconds_in_view(self):
        return [self.model("times", edge) / 1000 - START for edge in ("start", "end")]

    def band_pixel(self, across, down):
        """The colour on the screen, at these shares of the frame of the bands."""
        return self.execute_script(
            """const view = Object.values(Bokeh.index).find((each) => each.el.parentNode?.closest("#panels"));
            const {left, top, width, height} = view.frame.bbox;
            const [x, y] = [left + arguments[0] * width, top + arguments[1] * height];
            return [...view.canvas_view.primary.ctx.getImageData(x, y, 1, 1).data].slice(0, 3);""",
            across,
            down,
        )


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "window-size=1240,1600", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with Browser(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


def test_zooming_to_a_mistake_shows_its_very_readings(browser, tmp_path):
    truth = np.arange(200_000) // 1000 % 2
    x = truth * 5 + np.random.default_rng(0).normal(0, 0.3, len(truth))
    log = {"key": ["a"] * len(x), "t": pa.array(START + np.arange(len(x)), pa.timestamp("s")), "label": truth}
    model = fitted(pa.table(log | {"x": x})[:8000], input={"key": "key", "time": "t", "label": "label"})
    x[120_400:120_408] += 5
    browser.open(model.evaluate(log | {"x": x}), tmp_path / "r.html")
    assert browser.seconds_in_view() == [0, 200_000]

    for go in (Select(browser.find_element("id", "marks")).options[1], browser.find_element("class name", "featured")):
        browser.find_element("id", "whole").click()
        go.click()
        assert browser.seconds_in_view() == [120_380, 120_428]
    line = browser.model("signal 0 line", "data")
    shown = {round(time / 1000) - START: y for time, y in zip(line["x"], line["y"], strict=True)}
    assert [shown[row] for row in range(120_380, 120_428)] == pytest.approx(x[120_380:120_428], abs=0.01)
    WebDriverWait(browser, 30).until(lambda _: browser.band_pixel(0.5, 5 / 6) == [0xD6, 0x20, 0x20])
    assert browser.band_pixel(0.2, 5 / 6) == [255] * 3

    panel = browser.find_elements("css selector", "#panels .plot")[1]
    webdriver.ActionChains(browser).click_and_hold(panel).move_by_offset(50, 0).move_by_offset(
        150, 0
    ).release().perform()
    first, last = browser.seconds_in_view()
    assert 120_400 < first < last < 120_416
    assert browser.errors() == []


def test_users_text_stays_text_and_nothing_is_fetched(browser, tmp_path):
    model = fitted(fleet(HOSTILE, np.arange(30), 64, 0, HOSTILE[0]), scorer={"kind": "ubm", "components": 4})
    browser.open(model.evaluate(fleet(HOSTILE, HOSTILE, 256, 1, HOSTILE[0])), tmp_path / "r.html", HOSTILE[0])
    names = set()
    for button in browser.find_elements("css selector", "#keys button"):
        button.click()
        names.add(browser.find_element("id", "shown").text)
    assert names == set(HOSTILE) and browser.title == HOSTILE[0]

    browser.execute_script(
        "const bands = Bokeh.documents[0].get_model_by_name('bands');"
        "bands.data = {...bands.data, name: bands.data.name.map(() => arguments[0])};",
        HOSTILE[1],
    )
    bands = browser.find_element("css selector", "#panels .plot")
    webdriver.ActionChains(browser).move_to_element(bands).move_by_offset(5, 0).perform()
    all_text = """const text = (node) => node.nodeType === 3 ? node.data
        : [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(text).join("");
        return text(document.documentElement).split(arguments[0]).length;"""
    in_page = browser.execute_script(
        "return document.documentElement.textContent",
    ).count(HOSTILE[1])
    WebDriverWait(browser, 30).until(lambda _: browser.execute_script(all_text, HOSTILE[1]) - 1 > in_page)

    assert len(browser.find_elements("css selector", ".plot > .bk-Figure")) == 2 + 3
    assert browser.execute_script("return [document.images.length, performance.getEntriesByType('resource')]") == [
        0,
        [],
    ]
    assert browser.errors() == []


def test_with_no_labels_an_alarm_can_be_found_and_its_score_seen(browser, tmp_path):
    readings = noise(5000, 1)
    readings[3000:3100] += 10
    model = ff.fit(recipe(false_alarms=0.001), log_of(noise(20_000, 0)))
    browser.open(model.evaluate(log_of(readings, seconds=START + np.arange(5000))), tmp_path / "r.html")
    worst = Select(browser.find_element("id", "marks")).options[1]
    assert f"{np.datetime64(START + 3009, 's')}: Alarm".replace("T", " ") in worst.text
    worst.click()
    first, last = browser.seconds_in_view()
    assert 2900 < first < 3000 and 3100 < last < 3300
    browser.find_element("id", "whole").click()
    browser.find_element("class name", "featured").click()
    assert 2950 < browser.seconds_in_view()[0] < browser.seconds_in_view()[1] < 3150
    scores = browser.model("anomaly line", "data")
    assert 3000 < scores["x"][np.argmax(scores["y"])] / 1000 - START < 3100
    assert browser.errors() == []
