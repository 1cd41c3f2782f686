"""Draw the manual's pictures from its own examples: python docs/pictures/draw.py [NAME ...]"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from matplotlib.dates import DateFormatter
from matplotlib.patches import Patch
from PIL import Image

import framefold as ff

HERE = Path(__file__).resolve().parent
GREY, BLUE, ORANGE, GREEN, INK = "#b8bcc2", "#0072b2", "#d55e00", "#009e73", "#333333"
COLOURS = {"resting": GREY, "sitting": GREY, "walking": BLUE, "running": ORANGE, "cycling": GREEN}
STYLE = {"font.size": 10, "axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"}


def tutorial():
    subprocess.run([sys.executable, "-m", "framefold", "demo", "."], check=True, capture_output=True)
    model = ff.load("model.ffm")
    rows = pq.read_table("test.parquet", filters=[("stream", "=", "device-13")])[608:1632]
    seconds = np.arange(len(rows)) / 50
    figure, (readings, frames, windows, decided) = panels([3, 1, 2, 1])

    readings.set_title("Rows: the readings of one key, whose wearer breaks into a run", size=10)
    for column, colour in (("acc_x", INK), ("acc_y", "#8a8f98"), ("acc_z", "#9467bd")):
        readings.plot(seconds, rows[column], colour, linewidth=0.7)
    strip(frames, "Frames: the class with the best score for each")
    best = np.array(model.classes)[model.score_frames(rows).argmax(axis=1)]
    frames.bar(seconds, 1, 1 / 50, align="edge", color=[COLOURS[label] for label in best])
    strip(windows, "Windows: 128 rows long, and 32 rows apart")
    strip(decided, "Decisions: one at the end of each window")
    for number, decision in enumerate(model.stream().push(rows).to_pylist()):
        start, end = decision["start_row"] / 50, decision["end_row"] / 50
        windows.barh(-(number % 5), end - start, 0.6, start, color="white", edgecolor=INK, linewidth=0.7)
        decided.plot(end, 0, "o", color=COLOURS[decision["label"]], markersize=9, clip_on=False)
    decided.set(xlabel="seconds", xlim=(0, len(rows) / 50))
    legend(figure, model.classes)
    return figure


def wearables():
    run_examples("wearables", 1)
    general = ff.fit(recipe_of("wearables"), "recordings", auto=True)
    rows = pyarrow.csv.read_csv("outing/gus/Accelerometer.csv")
    figure, (readings, *strips) = panels([3, 1, 1])

    readings.set_title("Gus sits, walks, runs, walks and sits (Accelerometer.x)", size=10)
    readings.plot(np.arange(len(rows)) / 50, rows["x"], INK, linewidth=0.4)
    models = {"The general model": general, "After an update with ten seconds of each class": general.update("sample")}
    for axes, (title, model) in zip(strips, models.items(), strict=True):
        strip(axes, title)
        for stretch in model.events("outing", least="5s").stretches.to_pylist():
            axes.axvspan(stretch["start_row"] / 50, stretch["end_row"] / 50, color=COLOURS[stretch["label"]])
    strips[-1].set(xlabel="seconds", xlim=(0, len(rows) / 50))
    legend(figure, general.classes)
    return figure


def machines():
    run_examples("machines", 1)
    model = ff.fit(recipe_of("machines"), "march.csv", auto=True)
    rows = pyarrow.csv.read_csv("april.csv").filter(pc.field("pump") == "P1")
    decisions = model.replay(rows).read_all()
    figure, (*readings, score) = panels([1, 1, 1, 1.5])

    for axes, column in zip(readings, ("rpm", "vibration", "flow"), strict=True):
        axes.set_title(column, size=10)
        axes.plot(rows["time"].to_numpy(), rows[column], INK, linewidth=0.4)
    score.set_title("anomaly, with alarms shaded: a worn bearing on the 5th, and a blockage on the 17th", size=10)
    score.plot(decisions["end_time"].to_numpy(), decisions["anomaly"].to_numpy(), BLUE, linewidth=0.8)
    score.xaxis.set_major_formatter(DateFormatter("%d %b"))
    for alarm in model.events(rows).alarms.to_pylist():
        for axes in figure.axes:
            axes.axvspan(alarm["start_time"], alarm["end_time"], color=ORANGE, alpha=0.25, linewidth=0)
    return figure


def chat():
    example = run_examples("chat", 6)
    model, post, bad = example["model"], example["post"], example["bad"]
    scores = model.score_frames({"text": [post]})
    evidence = scores[:, model.classes.index("spam")] - scores[:, model.classes.index("fine")]
    starts = [word.start() for word in re.finditer(r"\S+", post)]
    figure, (words, found) = panels([4, 1])

    words.set_title("Each word's evidence: above the line for spam, and below it for fine", size=10)
    words.vlines(starts, 0, evidence, np.where(evidence > 0, ORANGE, BLUE), linewidth=0.9)
    strip(found, "The stretch that is labelled spam, although the post as a whole adds up to fine")
    found.axvspan(0, len(post), color=GREY)
    found.axvspan(bad["start_char"], bad["end_char"], color=ORANGE)
    found.set(xlabel="characters", xlim=(0, len(post)))
    return figure


def operations():
    example = run_examples("operations", 2)
    sessions = example["model"].replay("auth.log").read_all().to_pylist()
    numbers = [int(re.search(r"\d+", session["key"])[0]) for session in sessions]
    odd = example["strangest"]
    lines = [line.split(": ", 1)[1] for line in Path("auth.log").read_text().splitlines() if odd["key"] in line]
    figure, (scores,) = panels([1], height=3.2)

    scores.set_title("The anomaly of each session, with alarms in orange", size=10)
    colours = [ORANGE if session["alarm"] else GREY for session in sessions]
    scores.scatter(numbers, [session["anomaly"] for session in sessions], 14, colours)
    note = "\n".join([odd["key"], *lines[:4], "..."])
    scores.annotate(note, (1234, odd["anomaly"]), (12, 4), textcoords="offset points", va="top", family="monospace")
    scores.set_xlabel("process")
    return figure


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (HERE.parent / f"{page}.md").read_text(), re.S | re.M)


def run_examples(page, count):
    """Run a page's first blocks of Python, and give the names that they define."""
    names = {}
    for block in blocks(page, "python")[:count]:
        exec(block, names)
    return names


def recipe_of(page):
    return tomllib.loads(blocks(page, "toml")[0])


def panels(ratios, height=None):
    size = (8, height or 1 + 0.95 * len(ratios))
    figure, axes = plt.subplots(
        len(ratios), sharex=True, squeeze=False, height_ratios=ratios, figsize=size, layout="constrained"
    )
    return figure, axes[:, 0]


def strip(axes, title):
    """Make a panel that has no vertical scale."""
    axes.set_title(title, size=10)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def legend(figure, classes):
    patches = [Patch(color=COLOURS[label], label=label) for label in classes]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), frameon=False)


def save(figure, name):
    """With a palette, the file is about a third of the size."""
    full = io.BytesIO()
    figure.savefig(full, dpi=110)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(HERE / f"{name}.png", optimize=True)


if __name__ == "__main__":
    pictures = {draw.__name__: draw for draw in (tutorial, wearables, machines, chat, operations)}
    for name in sys.argv[1:] or pictures:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), plt.rc_context(STYLE):
            save(pictures[name](), name)
