import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import framefold as ff
from framefold.testing import checks_for
from framefold_sklearn import SequenceClassifier, Sklearn
from framefold_sklearn.saving import loaded

RANDOM = np.random.default_rng(0)
LABELS = np.arange(45) % 3
SEQUENCES = [RANDOM.normal(np.eye(3)[label], size=(RANDOM.integers(20, 30), 3)) for label in LABELS]
X, Y = np.concatenate(SEQUENCES), np.repeat(LABELS, list(map(len, SEQUENCES)))
RAW = {"calibrate": False}
FOREST = Sklearn(estimator="RandomForestClassifier", parameters={"n_estimators": 3})


@pytest.mark.parametrize("check", checks_for(Sklearn, FOREST), ids=str)
def test_conformance(check):
    check()


def fit(estimator, **settings):
    scorer = {"kind": "sklearn", "estimator": estimator, **settings}
    return ff.fit_sequences(SEQUENCES, LABELS, scorer=scorer, decision=RAW)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(PolynomialFeatures(2), LogisticRegression(C=0.1)),
        RandomForestClassifier(5, random_state=1),
        HistGradientBoostingClassifier(max_iter=3, random_state=1),
        KNeighborsClassifier(7),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3, random_state=1), cv=2),
        VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())], voting="soft"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore:KNeighborsClassifier decides")
def test_a_loaded_model_scores_as_the_estimator_does(estimator):
    saved = fit(estimator, standardise=False).to_bytes()
    assert fit(estimator, standardise=False).to_bytes() == saved
    probabilities = np.maximum(estimator.fit(X, Y).predict_proba(X), 0.001)
    scores = ff.load(saved).score_frames({"values": X})
    np.testing.assert_allclose(scores, np.log(probabilities / probabilities.mean(axis=0)), atol=1e-9)


@pytest.mark.parametrize("estimator", [LinearSVC(), "GaussianNB", "MultinomialNB"])
def test_it_classifies_bags(estimator):
    texts, labels = ["red red wine", "red rose", "blue sky", "blue blue sea"] * 3, ["r", "r", "b", "b"] * 3
    bow = {"kind": "bow", "classifier": {"kind": "sklearn", "estimator": estimator}}
    assert ff.fit_sequences(texts, labels, accumulator=bow).predict(["red wine", "blue sea", "?"]) == ["r", "b", None]


@pytest.mark.parametrize(
    ("estimator", "parameters", "complaint"),
    [
        ("os.system", {}, "no estimator"),
        ("LogisticRegresion", {}, 'Did you mean "LogisticRegression"'),
        ("Ridge", {}, "not a classifier"),
        ("SVC", {"depth": 3}, "depth"),
        ("SVC", {"C": -1}, "'C' parameter"),
        (type("Homemade", (GaussianNB,), {})(), {}, "not one of scikit-learn's own"),
    ],
)
def test_a_wrong_estimator_is_refused(estimator, parameters, complaint):
    with pytest.raises(ff.RecipeError, match=complaint):
        fit(estimator, parameters=parameters)


def test_an_unsound_estimator_is_not_loaded():
    with pytest.raises(ff.FileError, match="cannot be loaded safely"):
        loaded(skops.io.dumps(FunctionTransformer(print)))
    with pytest.raises(ff.FileError, match="cannot be read"):
        loaded(pickle.dumps(GaussianNB()))
    forest = RandomForestClassifier(2).fit(X, Y)
    forest.estimators_[1].tree_.children_left[0] = 10**6
    with pytest.raises(ff.FileError, match="points outside itself"):
        loaded(skops.io.dumps(forest))


def test_the_plugin_leaves_scikit_learn_unimported():
    code = "import sys, framefold_sklearn; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_sequences_are_cross_validated():
    assert cross_val_score(SequenceClassifier(scorer="gaussian"), SEQUENCES, LABELS, cv=3).min() > 0.9
    assert cross_val_score(SequenceClassifier(), SEQUENCES, LABELS, cv=3, scoring="neg_log_loss").mean() > -0.8


def test_the_readmes_search(tmp_path, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"sequences": SEQUENCES, "labels": LABELS})
    best = names["search"].best_params_["scorer__components"]
    assert ff.load("best.ffm").recipe.branches[0].scorer.components == best
    assert names["search"].estimator.scorer == "gmm"


def test_a_sequence_without_evidence_gets_the_prior():
    fitted = SequenceClassifier().fit(["red wine", "blue sky", "blue sea"], ["r", "b", "b"])
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.predict(["red", "unknown"]).tolist() == ["r", "b"]
    probabilities = fitted.predict_proba(["red", "unknown"])
    np.testing.assert_allclose(probabilities[1], [2 / 3, 1 / 3])
    assert probabilities[0].argmax() == 1 and probabilities[0].sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("form", ["alone", "in a pipeline", "out of reach"])
def test_scores_of_pairs_are_not_read_as_classes(classes, form, monkeypatch):
    labels = np.arange(300) % classes
    points = np.random.default_rng(0).normal(3 * np.eye(5)[labels])
    estimator = SVC(decision_function_shape="ovo")
    if form == "out of reach":  # as any other estimator whose decision function is not by class
        monkeypatch.setattr(Sklearn, "_unfitted", lambda _: clone(estimator))
    scorer = {"kind": "sklearn", "estimator": make_pipeline(estimator) if form == "in a pipeline" else estimator}
    model = ff.fit_sequences(points[:, None], labels, scorer=scorer | {"standardise": False}, decision=RAW)
    found = ff.load(model.to_bytes()).predict(points[:, None])
    assert np.mean(found == estimator.fit(points, labels).predict(points)) > 0.97


@pytest.mark.parametrize("estimator", ["SVC", "KNeighborsClassifier"])
def test_an_estimator_that_keeps_training_frames_says_so(estimator):
    with pytest.warns(ff.FramefoldWarning, match="the model's file will hold"):
        fit(estimator)
