"""Estimators, settings and searches, written as a user of scikit-learn would write them."""

import tomllib

import numpy as np
import pytest
from sklearn.cluster import Birch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, SplineTransformer

import framefold as ff
from framefold_sklearn import SequenceClassifier

RANDOM = np.random.default_rng(0)
CODES = np.arange(90) % 3
NAMES = np.array(["calm", "rough", "wild"])[CODES]
X = abs(RANDOM.normal(2 * np.eye(4)[CODES]))
SEQUENCES = [RANDOM.normal(0, 1 + code, (24, 2)) for code in CODES[:18]]
TEXTS = [f"{word} {other} day" for word, other in zip(NAMES, RANDOM.choice(["one", "fine", "long"], 90), strict=True)]
RAW = {"calibrate": False}


def before_logistic(*steps):
    return make_pipeline(*steps, LogisticRegression())


def fit(estimator, labels=NAMES, **settings):
    scorer = {"kind": "sklearn", "estimator": estimator, **settings}
    return ff.fit_sequences(X[:, None], labels, scorer=scorer, decision=RAW)


def assert_scores_as(model, estimator, labels=NAMES):
    probabilities = np.maximum(estimator.fit(X, labels).predict_proba(X), 0.001)
    scores = ff.load(model.to_bytes()).score_frames({"values": X})
    np.testing.assert_allclose(scores, np.log(probabilities / probabilities.mean(axis=0)), atol=1e-9)


ESTIMATORS = {
    "class weights": LogisticRegression(class_weight={"wild": 9, "calm": 0.5}),
    "balanced": RandomForestClassifier(3, class_weight="balanced", max_features=None, random_state=0),
    "weights in a pipeline": make_pipeline(MinMaxScaler((-1, 1)), LogisticRegression(class_weight={"rough": 4})),
    "weights in a vote": VotingClassifier([("a", LogisticRegression(class_weight={2: 5}))], voting="soft"),
    "layers": MLPClassifier((4, 3), max_iter=5, random_state=0),
    "best features": before_logistic(SelectKBest(k=2)),
    "chi2": before_logistic(SelectKBest(chi2, k=3)),
    "quantiles": before_logistic(SimpleImputer(), RobustScaler(quantile_range=(10, 90))),
    "columns": before_logistic(make_column_transformer((SplineTransformer(), [0, 1]), remainder="passthrough")),
    "logarithms": before_logistic(FunctionTransformer(np.log1p)),
    "no penalty": LogisticRegression(C=np.inf, max_iter=5),
    "priors": GaussianNB(priors=np.array([0.2, 0.3, 0.5])),
    "kernels": GaussianProcessClassifier(2 * Matern() + WhiteKernel(), optimizer=None),
    "a search": GridSearchCV(LogisticRegression(), {"C": (0.1, 1)}, scoring="f1_macro", cv=StratifiedKFold(2)),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_scores_as_it_does_alone_and_its_recipe_can_be_written(name):
    model = fit(ESTIMATORS[name], standardise=False)
    assert_scores_as(model, ESTIMATORS[name])
    assert ff.Recipe.read(tomllib.loads(model.recipe.to_toml())).branches == model.recipe.branches


@pytest.mark.parametrize(
    ("labels", "weights"), [(CODES + 1, {1: 7}), (CODES * 2.0, {2: 7}), (CODES == 1, {True: 7}), (CODES == 1, {0: 7})]
)
def test_class_weights_name_labels_and_not_their_places(labels, weights):
    model = fit("LogisticRegression", labels, parameters={"class_weight": weights}, standardise=False)
    assert_scores_as(model, LogisticRegression(class_weight=weights), labels)


def test_the_weights_of_one_class_against_the_rest_name_those_two():
    estimator = OneVsRestClassifier(LogisticRegression(class_weight={1: 7}))
    assert_scores_as(fit(estimator, CODES + 1, standardise=False), estimator, CODES + 1)


@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
def test_a_weighted_class_may_be_absent_from_a_fold():
    scorer = {"kind": "sklearn", "parameters": {"class_weight": {"rare": 3, "calm": 2}}}
    assert "rare" in ff.fit_sequences(X[:, None], ["rare", *NAMES[1:]], scorer=scorer).classes


@pytest.mark.parametrize("estimator", [MultinomialNB(), ESTIMATORS["chi2"]], ids=["counts", "chi2"])
def test_numbers_are_not_centred_for_an_estimator_that_takes_no_negative_ones(estimator):
    assert_scores_as(fit(estimator), estimator)


@pytest.mark.parametrize(
    ("estimator", "complaint"),
    [
        (LogisticRegression(class_weight={"wlid": 2}), 'no class "wlid". Did you mean "wild"'),
        (before_logistic(FunctionTransformer(lambda x: x)), "<lambda> is not one of scikit-learn's own"),
        (make_pipeline(Birch(), GaussianNB()), "cannot be saved"),
    ],
)
def test_what_cannot_work_is_refused_by_name(estimator, complaint):
    with pytest.raises(ff.RecipeError, match=complaint):
        fit(estimator)


@pytest.mark.parametrize(
    ("sequences", "parameter", "values", "kinds"),
    [
        (TEXTS, "scorer__smoothing", [0.3, 2.0], ["words", "naive_bayes", "logprob_sum"]),
        (TEXTS, "frames__ngrams", [(1, 2), (2, 2)], ["words", "naive_bayes", "logprob_sum"]),
        (TEXTS, "accumulator__prior", ["uniform"], ["words", "naive_bayes", "logprob_sum"]),
        (SEQUENCES, "scorer__components", [1, 2], ["numeric", "gmm", "logprob_sum"]),
        (SEQUENCES, "frames__deltas", [1], ["numeric", "gmm", "logprob_sum"]),
        (SEQUENCES, "accumulator__cap", [3.0], ["numeric", "gmm", "logprob_sum"]),
        (SEQUENCES, "frames__reach", [9], ["filters", None, "pooling"]),
        (SEQUENCES, "accumulator__classifier__penalty", [3.0], ["filters", None, "pooling"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_settings_of_default_parts_are_searched(sequences, parameter, values, kinds):
    search = GridSearchCV(SequenceClassifier(decision=RAW), {parameter: values}, cv=2, error_score="raise")
    [branch] = search.fit(sequences, NAMES[: len(sequences)]).best_estimator_.model_.recipe.branches
    assert [part and part.kind for part in (branch.frames, branch.scorer, branch.accumulator)] == kinds
    setting = branch
    for name in parameter.split("__"):
        setting = getattr(setting, name)
    assert setting == search.best_params_[parameter]


def test_a_classifier_stands_for_a_part_and_its_parameters_are_searched():
    bow = {"kind": "bow", "classifier": make_pipeline(SelectKBest(chi2), LogisticRegression())}
    grid = {"accumulator__classifier__selectkbest__k": [1, 3]}
    search = GridSearchCV(SequenceClassifier(accumulator=bow, decision=RAW), grid, cv=2).fit(TEXTS, NAMES)
    assert search.cv_results_["mean_test_score"].round(2).tolist() == [0.67, 1]
    assert bow["classifier"][0].k == 10
