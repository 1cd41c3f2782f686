"""Judging a model against the truth."""
