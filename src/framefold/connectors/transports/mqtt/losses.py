"""Counting the messages that a broker dropped, by the packet ids that it skipped.

MQTT has no way to tell a subscriber of a loss. But mosquitto gives each message its id before it finds that the
subscriber's queue is full, so each one that it drops leaves a gap.
"""

_IDS = 2**16 - 1
"""They run from 1 to this, and start again."""
_PROOF = 16
"""So many ids in turn show that a broker counts. One that picks ids in another way leaves gaps that mean nothing."""


class IdCounter:
    def __init__(self, last_id: int = 0, in_turn: int = 0) -> None:
        self.last_id = last_id
        self.in_turn = in_turn
        """How many ids have come in turn, up to the number that is proof."""

    def skipped_before(self, packet_id: int, redelivered: bool) -> int:
        """How many ids lie between the last and this one. A gap of more than 65,535 looks shorter than it is."""
        skipped = (packet_id - self.last_id - 1) % _IDS
        if redelivered and skipped > _IDS // 2:  # it is behind the last
            return 0
        self.last_id = packet_id
        if not skipped:
            self.in_turn = min(self.in_turn + 1, _PROOF)
        elif packet_id == 1 or self.in_turn < _PROOF:  # some brokers go back to 1 as soon as that is free
            self.in_turn = 0
            return 0
        return skipped
