"""Carrying a stream's state on under another model."""
