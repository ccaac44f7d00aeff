"""MQTT 3.1.1 with QoS 1 over a bare socket: for boards, and for CPython without paho."""

from struct import pack, unpack_from

from tinyldp.broker_url import Broker, as_broker
from tinyldp.entropy import client_id
from tinyldp.errors import DeliveryError
from tinyldp.frame import varint
from tinyldp.runtime import MICROPYTHON, system
from tinyldp.transports import KEEPALIVE_SECONDS, Transport

if MICROPYTHON:
    from tinyldp.board.stream import Stream
else:
    from tinyldp.cpython.stream import Stream

_CONNECT, _CONNACK, _PUBLISH, _PUBACK = 0x10, 0x20, 0x30, 0x40
_SUBSCRIBE, _SUBACK, _DISCONNECT = 0x82, 0x90, 0xE0
_QOS_1, _CLEAN_SESSION, _HAS_PASSWORD, _HAS_USERNAME, _FAILURE = 0x02, 0x02, 0x40, 0x80, 0x80
_BAD_LOGIN = (4, 5)
_LONGEST_TOPIC = 256
_CHUNK_BYTES = 256
_PACKET_SECONDS = 1  # for the rest of a packet that begins just as a wait ends


class MqttTransport(Transport):
    """Connects when first used, under a new random client id each time."""

    def __init__(self, broker: "Broker | str") -> None:
        super().__init__()
        self._broker = as_broker(broker)
        self._stream = Stream(self._broker)
        self._connected = False
        self._packet_id = 0

    def publish(self, topic: str, payload: bytes, timeout: float) -> None:
        packet_id = self._next_id()
        body = _field(topic) + packet_id + payload
        self._request(_PUBLISH | _QOS_1, body, _PUBACK, packet_id, timeout)

    def subscribe(self, topic: str, timeout: float) -> None:
        packet_id = self._next_id()
        body = packet_id + _field(topic) + b"\x00"
        if self._request(_SUBSCRIBE, body, _SUBACK, packet_id, timeout) == bytes([_FAILURE]):
            raise DeliveryError(f"{self._broker} does not allow subscribing to {topic}")

    def receive(self, timeout: float) -> "tuple[str, bytes] | None":
        deadline = system.Deadline(timeout)
        try:
            while not self.inbox and self._connected and self._stream.wait(deadline):
                self._read_packet(system.Deadline(max(deadline.left(), _PACKET_SECONDS)))
                if not deadline.left():
                    break
        except OSError as error:
            raise self._failure(error)
        return self.inbox.pop(0) if self.inbox else None

    def close(self) -> None:
        try:
            if self._connected:
                self._send(_DISCONNECT, b"", system.Deadline(0.1))
        except OSError:
            pass
        self._drop()

    def _drop(self) -> None:
        self._connected = False
        self.inbox.clear()
        self._stream.close()

    def _failure(self, cause: object) -> DeliveryError:
        self._drop()  # A packet may be half sent or half read.
        return DeliveryError(f"{self._broker}: {cause}")

    def _next_id(self) -> bytes:
        self._packet_id = self._packet_id % 0xFFFF + 1  # MQTT forbids 0.
        return pack(">H", self._packet_id)

    def _request(self, kind: int, body: bytes, reply: int, prefix: bytes, timeout: float) -> bytes:
        """Send a packet, and give what follows `prefix` in the reply that starts with it."""
        deadline = system.Deadline(timeout)
        try:
            if not self._connected:
                self._connect(deadline)
            self._send(kind, body, deadline)
            return self._await(reply, prefix, deadline)
        except OSError as error:
            raise self._failure(error)

    def _connect(self, deadline: system.Deadline) -> None:
        flags, login = _CLEAN_SESSION, b""
        if self._broker.username:
            flags, login = flags | _HAS_USERNAME, _field(self._broker.username)
            password = self._stream.password()
            if password is not None:
                flags, login = flags | _HAS_PASSWORD, login + _field(password)
        header = _field("MQTT") + pack(">BBH", 4, flags, KEEPALIVE_SECONDS)
        self._stream.open(deadline)
        self._send(_CONNECT, header + _field(client_id()) + login, deadline)
        answer = self._await(_CONNACK, b"", deadline)
        if len(answer) != 2 or answer[1]:
            bad_login = len(answer) == 2 and answer[1] in _BAD_LOGIN
            raise OSError("the login was not authorized" if bad_login else "connection refused")
        self._connected = True

    def _send(self, kind: int, body: bytes, deadline: system.Deadline) -> None:
        self._stream.write(bytes([kind]) + varint(len(body)) + body, deadline)

    def _await(self, wanted: int, prefix: bytes, deadline: system.Deadline) -> bytes:
        while self._stream.wait(deadline):
            kind, body = self._read_packet(deadline)
            if kind == wanted and body.startswith(prefix):
                return body[len(prefix) :]
            if not deadline.left():
                break
        raise OSError("no answer in time")

    def _read_packet(self, deadline: system.Deadline) -> "tuple[int, bytes]":
        kind = self._read(1, deadline)[0]
        length = self._read_length(deadline)
        if length > self.max_bytes + _LONGEST_TOPIC:  # Read it in pieces, to keep none.
            for start in range(0, length, _CHUNK_BYTES):
                self._read(min(_CHUNK_BYTES, length - start), deadline)
            return 0, b""
        body = self._read(length, deadline)
        if kind & 0xFE == _PUBLISH and length >= 2:  # QoS 0, as subscribed; perhaps retained.
            end = 2 + unpack_from(">H", body)[0]
            self.accept(body[2:end], body[end:])
        return kind, body

    def _read_length(self, deadline: system.Deadline) -> int:
        length = 0
        for shift in (0, 7, 14, 21):
            byte = self._read(1, deadline)[0]
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                return length
        raise OSError("the other side does not speak MQTT")

    def _read(self, count: int, deadline: system.Deadline) -> bytes:
        data = b""
        while len(data) < count:
            piece = self._stream.read(count - len(data), deadline)
            if not piece:
                raise OSError("the connection was closed")
            data += piece
        return data


def _field(text: str) -> bytes:
    encoded = text.encode()  # Its length counts bytes, not characters.
    return pack(">H", len(encoded)) + encoded
