"""How many labels `suggest` saves on `activity`.

For each of five seeds, two people of the training split have all their labels. The other people's annotated rows are
the pool. Each round labels 20 stretches of one window from it, with their commonest true label, and fits again. Random
stretches are windows of the same pool. Accuracy is on the test split's people, and is the mean over the seeds.
"""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from suites.decisions import splits
from timing import Result

import framefold as ff

SEEDS, ROUND, SIZE = 5, 20, 128
RANDOM_BUDGETS = (60, 120, 180)
RECIPE = {
    "input": {"key": "stream", "time": "time", "label": "label"},
    "frames": {
        "kind": "statistics",
        "columns": ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"],
        "size": SIZE,
        "hop": SIZE,
    },
    "scorer": {"kind": "linear"},
    "window": {"kind": "sliding", "size": SIZE, "max_gap": "1s"},
}


class Study:
    """One seed's two people, and its pool."""

    def __init__(self, train, test, seed, recipe=RECIPE):
        self.random, self.test, self.recipe = np.random.default_rng(seed), test, recipe
        people = self.random.choice(sorted(train["subject"].unique().to_pylist()), 2, replace=False)
        is_known = pc.is_in(train["subject"], pa.array(people))
        self.known = train.filter(is_known)
        self.pool = train.filter(pc.and_(pc.invert(is_known), pc.is_valid(train["label"]))).combine_chunks()
        self.unlabelled = self.pool.drop_columns("label")
        streams = self.pool["stream"]
        self.by_key = {key.as_py(): self.pool.filter(pc.equal(streams, key)) for key in streams.unique()}
        self.first_model = ff.fit(recipe, self.known)

    def answered(self, stretches):
        """Their rows with one label each, and the filled table."""
        rows, filled = [], []
        for stretch in stretches:
            own = self.by_key[stretch["key"]]
            first, end = np.searchsorted(own["time"], np.array([stretch["from"], stretch["to"]], "datetime64[us]"))
            own = own[first:end]
            label = max(own["label"].value_counts().to_pylist(), key=lambda each: each["counts"])["values"]
            own = own.set_column(own.column_names.index("label"), "label", pa.array([label] * len(own), pa.string()))
            rows.append(own.set_column(0, "stream", pa.array([f"{stretch['key']} {stretch['from']}"] * len(own))))
            filled.append(stretch | {"label": label})
        return rows, filled

    def fitted(self, rows):
        return ff.fit(self.recipe, pa.concat_tables([self.known, *rows]))

    def suggested(self, most):
        """The accuracy with no more labels, and after each round."""
        model, rows, table = self.first_model, [], []
        accuracies = [model.evaluate(self.test).accuracy]
        while len(table) < most:
            new_rows, filled = self.answered(model.suggest(self.unlabelled, ROUND, labels=table or None).to_pylist())
            rows, table = rows + new_rows, table + filled
            model = self.fitted(rows)
            accuracies.append(model.evaluate(self.test).accuracy)
        return accuracies

    def at_random(self, budgets):
        windows = self.first_model.replay(self.unlabelled).read_all().filter(pc.field("complete"))
        chosen = windows.take(self.random.permutation(len(windows))[: max(budgets)])
        after = pc.add(chosen["end_time"], pa.scalar(1, pa.duration("us")))
        rows, _ = self.answered(pa.table({"key": chosen["key"], "from": chosen["start_time"], "to": after}).to_pylist())
        return [self.fitted(rows[:budget]).evaluate(self.test).accuracy for budget in budgets]


def measure():
    warnings.simplefilter("ignore", ff.FramefoldWarning)
    train, test = splits("activity")
    suggested, at_random = [], []
    for seed in range(SEEDS):
        study = Study(train, test, seed)
        suggested.append(study.suggested(max(RANDOM_BUDGETS) * 2 // 3))
        at_random.append(study.at_random(RANDOM_BUDGETS))
    curve = (100 * np.mean(suggested, axis=0)).tolist()
    for budget, accuracy in zip(RANDOM_BUDGETS, (100 * np.mean(at_random, axis=0)).tolist(), strict=True):
        fewer = budget * 2 // 3
        work = f"activity: accuracy with {fewer} suggested stretches, from {curve[0]:.1f}% with none"
        yield Result(work, curve[fewer // ROUND], f"{budget} random ones", accuracy, "%")
