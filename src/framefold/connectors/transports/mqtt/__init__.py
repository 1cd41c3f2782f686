"""MQTT at QoS 1, over TCP, TLS or WebSockets.

The client is our own. paho makes several system calls for each packet, and after each it must win the GIL back, so
while another thread decides on rows it falls behind a burst, and the broker drops messages.
"""

from framefold.connectors.transports.mqtt.transport import Mqtt, Mqtts, Ws, Wss

__all__ = ["Mqtt", "Mqtts", "Ws", "Wss"]
