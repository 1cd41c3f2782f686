"""Which stretches of a log to label next."""
