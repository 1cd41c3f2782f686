"""What the rule `alarm` is made of.

`normal` says how strange a window is, with `operating`, `coverage` and `baselines` to take off what is expected, and
`normal_fitting` learns it. `budgets` turns a budget of false alarms into a threshold of strangeness, and `hysteresis`
keeps an alarm on. `outages` raises one for missing readings. `suspects` and `deafness` warn about the training data.
"""
