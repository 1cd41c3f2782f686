"""Streams inside other systems: `aio` for asyncio, `serving` for MQTT and Kafka, and `spark`."""
