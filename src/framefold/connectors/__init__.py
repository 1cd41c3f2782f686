"""Streams inside other systems: `aio` for asyncio, `serving` with its `transports` for brokers, and `spark`."""
