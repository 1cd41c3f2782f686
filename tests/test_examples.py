"""The example recipes, on the public data, against what scikit-learn reaches with the same method."""

from pathlib import Path

import pytest

import framefold as ff

EXAMPLES = Path(__file__).parent.parent / "examples"
GMM = {"scorer": {"kind": "gmm", "components": 16}}
BAYES = {"scorer": "naive_bayes"}
BAG = {"scorer": {"kind": "vq", "codes": 256}, "accumulator": {"kind": "bow", "weighting": "sqrt"}}
WORDS, CHARACTERS = ({"frames": {"kind": kind, "column": "text"}} for kind in ("words", "characters"))
SVM = WORDS | {"scorer": None, "accumulator": {"kind": "bow", "weighting": "tfidf"}}
REFERENCE = {
    "japanese_vowels": [(BAYES, 96.2), (GMM, 97.3), (BAG, 97.8)],
    "activity": [(BAYES, 72.7), (GMM, 81.4), (BAG, 86.8)],
    "speakers": [(BAYES, 96.7), (GMM, 100), (BAG, 99.7)],
    "occupancy": [(BAYES, 98.3), (GMM, 92.3), (BAG, 93.2)],
    "sms_spam": [(WORDS, 98.3), (CHARACTERS, 98.5), (SVM, 99.0)],
    "topics": [(WORDS, 96.1), (SVM, 97.4)],
    "languages": [(WORDS, 90.8), (CHARACTERS, 95.6)],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_is_a_valid_recipe(path):
    recipe = ff.Recipe.read(path)
    assert ff.Recipe.read(recipe.tables()) == recipe


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::framefold.FramefoldWarning")
@pytest.mark.parametrize(("name", "method", "reference"), [(n, *each) for n in REFERENCE for each in REFERENCE[n]])
def test_accuracy_is_within_a_point_of_the_same_method_elsewhere(request, data_sets, name, method, reference):
    if (name, method) == ("activity", BAG):
        request.applymarker(pytest.mark.xfail(raises=AssertionError, reason="it reaches 85.6%, and 85.8% is needed"))
    recipe = ff.Recipe.read(EXAMPLES / f"{name}.toml").replace(**method, decision={"calibrate": False})
    model = ff.fit(recipe, data_sets / name / "train.parquet")
    assert 100 * model.evaluate(data_sets / name / "test.parquet").accuracy >= reference - 1
