"""Samples and labels in the forms that users of scikit-learn have them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from framefold_sklearn import SequenceClassifier

TEXTS = ["win cash", "see you", "red wine"] * 6
LABELS = [" spam", "ham ", "cafe\u0301"] * 6


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, lambda texts: np.array(texts)[:, None]])
def test_texts_in_arrays_and_tables_with_untidy_labels(form):
    classifier = SequenceClassifier().fit(form(TEXTS), LABELS)
    assert classifier.predict(form(TEXTS)).tolist() == LABELS
    assert classifier.classes_[classifier.predict_proba(form(TEXTS)).argmax(axis=1)].tolist() == LABELS


def test_a_missing_label_is_no_class():
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="NaN"):
        SequenceClassifier().fit(TEXTS, [0, 1, np.nan] * 6)


def test_a_search_may_try_weights_that_name_labels():
    random = np.random.default_rng(0)
    sequences, labels = [random.normal(5 * (n % 2), 1, (8, 2)) for n in range(20)], ["low", "high"] * 10
    search = GridSearchCV(LinearSVC(), {"class_weight": [{"high": 2}, None]}, cv=2, error_score="raise")
    assert SequenceClassifier(scorer=search).fit(sequences, labels).score(sequences, labels) == 1
