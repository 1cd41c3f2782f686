"""Decisions over sliding windows of sensor or token streams."""
