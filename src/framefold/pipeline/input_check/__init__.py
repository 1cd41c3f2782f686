"""The check that a key's readings are like those of training: `[decision] check_input`.

`profile` has what training looked like, and the limits that follow from it. `summaries` keeps running sums over each
key's latest readings, `faults` holds those against the limits, and `examiner` does both for a stream.
"""
