"""Fitting: from logs to a corpus of ordered runs, and from that to fitted parts."""
