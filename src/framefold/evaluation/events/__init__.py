"""Stretches of one label over a log, and the time that they add up to."""
