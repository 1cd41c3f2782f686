"""Fitting: from logs to a dataset of ordered runs, and from that to fitted parts.

`collecting` reads a log into a `dataset`. `branches` fits each branch's parts to that, and `fitting` then fits
calibration and rules to rows that `folds` hold out. `pipeline` ties those together, and `updating` has fitted parts
learn from more rows. `search` chooses the branches, and `drafting` writes a first recipe. A *bare* pipeline has fitted
branches, but no calibration and no rules.
"""
