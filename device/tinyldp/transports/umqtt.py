"""Sends through the `umqtt.simple` client that an application already has."""

from time import sleep

from tinyldp.runtime import system
from tinyldp.transports.base import Transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_POLL_SECONDS = 0.02


class UmqttTransport(Transport):
    """Borrows a connected client. Connecting, timeouts and the client id stay the application's.

    Messages on the application's own topics still reach its callback.
    """

    def __init__(self, client: "Any") -> None:
        super().__init__()
        self._client = client
        self._topics: list[bytes] = []
        self._own_callback: Any = None

    def publish(self, topic: str, payload: bytes, timeout: float) -> None:
        self._wrap_packet_id()
        # As bytes, since umqtt takes a string's length in characters.
        self._client.publish(topic.encode(), payload, qos=1)

    def subscribe(self, topic: str, timeout: float) -> None:
        if not self._topics:
            self._own_callback = self._client.cb
            self._client.set_callback(self._on_message)
        self._topics.append(topic.encode())
        self._wrap_packet_id()
        self._client.subscribe(self._topics[-1])

    def receive(self, timeout: float) -> "tuple[str, bytes] | None":
        deadline = system.Deadline(timeout)
        while not self.inbox:
            self._client.check_msg()
            if self.inbox or not deadline.left():
                break
            sleep(_POLL_SECONDS)
        return self.inbox.pop(0) if self.inbox else None

    def close(self) -> None:
        if not self._topics:
            return
        try:
            if hasattr(self._client, "unsubscribe"):  # Older versions cannot.
                for topic in self._topics:
                    self._wrap_packet_id()
                    self._client.unsubscribe(topic)
        except OSError:
            pass
        # A message may still come, and umqtt fails on one that has no callback.
        self._client.set_callback(self._own_callback or _ignore)
        self._topics.clear()
        self.inbox.clear()

    def _on_message(self, topic: bytes, payload: bytes) -> None:
        if topic in self._topics:
            self.accept(topic, payload)
        elif self._own_callback:
            self._own_callback(topic, payload)

    def _wrap_packet_id(self) -> None:
        # umqtt only ever adds 1, and would send the forbidden id 0 after 65,535.
        self._client.pid %= 0xFFFF


def _ignore(_topic: bytes, _payload: bytes) -> None:
    pass
