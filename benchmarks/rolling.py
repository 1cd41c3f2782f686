"""Decisions over sliding windows from any peer's frame scores, by Polars."""

import polars as pl


def decide(score, log, columns, size, hop):
    """The peers' decisions. They see the whole log at once, so they keep no state; and one sort beats `over`."""
    rows = pl.DataFrame(log)
    scores = pl.from_numpy(score(rows.select(columns).to_numpy(order="c")))
    ordered = scores.with_columns(key=rows["key"])[rows["key"].cast(pl.Categorical).to_physical().arg_sort()]
    place = pl.int_range(pl.len())
    end = place + 1 - pl.when(pl.col("key").ne_missing(pl.col("key").shift())).then(place).forward_fill()
    windows = ordered.select("key", pl.col(scores.columns).rolling_sum(size), end_row=end)
    windows = windows.filter(pl.col("end_row") >= size, pl.col("end_row") % hop == 0)
    return windows.with_columns(label=windows.select(scores.columns).to_numpy().argmax(1)).to_arrow()
