"""What a stream counts of its decisions, its readings and its keys, for `Stream.stats`. It changes no decision."""
