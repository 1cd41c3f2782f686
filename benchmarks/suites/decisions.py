"""Calibration, rules and verification on the test splits, with example recipes fitted to the training splits."""

import os
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.metrics import roc_curve
from timing import Result

import framefold as ff

CORES = 2
EXAMPLES = Path(__file__).parents[2] / "examples"


def splits(name):
    return [pq.read_table(Path(os.environ["FRAMEFOLD_DATA"]) / name / f"{part}.parquet") for part in ("train", "test")]


def recipe(name):
    return ff.Recipe.read(EXAMPLES / f"{name}.toml")


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    for figures in (calibration, activity, early, unknown, verification):
        yield from figures()


def calibration():
    for name in ("sms_spam", "topics", "languages", "japanese_vowels", "speakers", "occupancy"):
        train, test = splits(name)
        error = ff.fit(recipe(name), train).evaluate(test).calibration_error
        yield Result.alone(f"{name}: calibration error", error)


def activity():
    train, test = splits("activity")
    plain = ff.fit(recipe("activity"), train)
    for name, model in (("GMM", plain), ("convolutions", ff.fit(recipe("activity_convolutions"), train))):
        for size in (32, 128, 512):
            error = model.evaluate(test, window={"size": size, "hop": size // 2}).calibration_error
            yield Result.alone(f"activity, {name}, {size} rows: calibration error", error)
    before = plain.evaluate(test)
    after = ff.fit(plain.recipe.replace(decision={"rules": ["smooth"]}), train).evaluate(test)
    cut = 1 - after.changes.false_changes / before.changes.false_changes
    yield Result.share("activity, smoothed GMM: fewer changes to a wrong label", cut)
    yield Result(
        "activity, smoothed GMM: accuracy", 100 * after.accuracy, "without smoothing", 100 * before.accuracy, "%"
    )
    yield Result.alone("activity, smoothed GMM: calibration error", after.calibration_error)


def early():
    train, test = splits("speakers")
    model = ff.fit(recipe("speakers_early"), train)
    used = pc.sum(model.replay(test).read_all()["end_row"]).as_py() / len(test)
    yield Result.share("speakers, early at 2%: frames used", used)
    yield Result.share("speakers, early at 2%: errors", 1 - model.evaluate(test).accuracy)


def unknown():
    train, test = splits("languages")
    for withheld in ("el th ko hu fi", "hu fi tr pl de"):
        strange = pc.field("label").isin(withheld.split())
        model = ff.fit(recipe("languages_unknown"), train.filter(~strange))
        caught, others = (
            model.replay(part).read_all()["reason"].to_pylist().count("unknown") / len(part)
            for part in (test.filter(strange), test.filter(~strange))
        )
        yield Result.share(f"languages without {withheld}: those called unknown", caught)
        yield Result.share(f"languages without {withheld}: others called unknown", others)


def verification():
    train, test = splits("speakers")
    model = ff.fit(recipe("speakers_verify"), train)
    yield Result.share("speakers: equal error rate", model.evaluate(test).equal_error_rate)
    rates = np.mean([enrolment(name, train, test) for name in model.classes], axis=0).tolist()
    yield Result.share("speakers, each enrolled from ten recordings: equal error rate", rates[0])
    yield Result.share("speakers, each enrolled from ten recordings: false accepts at 1%", rates[1])


def enrolment(name, train, test):
    """The equal error rate and the false accepts, when every test recording claims to be the new speaker."""
    own = train.filter(pc.field("label") == name)
    firsts = own.group_by("digit").aggregate([("stream", "min")])["stream_min"]
    others = ff.fit(recipe("speakers_verify"), train.filter(pc.field("label") != name))
    model = others.update(own.filter(pc.field("stream").isin(firsts)))
    claims = test.append_column("claim", pa.repeat(name, len(test)))
    decisions = model.replay(claims).read_all()
    genuine = np.array([key.split("_")[1] == name for key in decisions["key"].to_pylist()])
    place = model.classes.index(name)
    scores = np.array(decisions["scores"].to_pylist())[:, place] - model.pipeline.context.log_prior[place]
    accepts, hits, _ = roc_curve(genuine, scores / decisions["frames"].to_numpy(), drop_intermediate=False)
    return np.maximum(accepts, 1 - hits).min(), decisions["accepted"].to_numpy()[~genuine].mean()
