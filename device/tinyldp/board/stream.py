"""A TCP or TLS connection on MicroPython. It never blocks, since some ports ignore timeouts."""

import select
import socket
from errno import EINPROGRESS

from tinyldp.board.system import Deadline
from tinyldp.broker_url import Broker
from tinyldp.errors import InputError
from tinyldp.files import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Stream:
    """Every method that takes a deadline raises OSError once it has passed."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._context = _tls_context(broker) if broker.tls else None
        self._socket: Any = None
        self._poller = select.poll()

    def password(self) -> "str | None":
        return self._broker.read_password()

    def open(self, deadline: Deadline) -> None:
        self.close()
        host = self._broker.host
        target = socket.getaddrinfo(host, self._broker.port, 0, socket.SOCK_STREAM)[0]
        self._socket = socket.socket(target[0], socket.SOCK_STREAM)
        self._socket.setblocking(False)
        try:
            self._socket.connect(target[-1])
        except OSError as error:
            if error.errno != EINPROGRESS:
                raise
        self._require(select.POLLOUT, deadline)
        if self._context:
            # The handshake happens within the first write, and so within its deadline.
            self._socket = self._context.wrap_socket(
                self._socket, server_hostname=host, do_handshake_on_connect=False
            )

    def wait(self, deadline: Deadline, event: int = select.POLLIN) -> bool:
        """Whether there is something to read before the deadline."""
        self._poller.register(self._socket, event)
        try:
            return bool(self._poller.poll(int(deadline.left() * 1000) + 1))
        finally:
            self._poller.unregister(self._socket)

    def read(self, count: int, deadline: Deadline) -> bytes:
        """Up to `count` bytes, and none only at the end of the stream."""
        while True:
            self._require(select.POLLIN, deadline)
            data = self._socket.read(count)
            if data is not None:
                return data

    def write(self, data: bytes, deadline: Deadline) -> None:
        unsent = memoryview(data)
        while unsent:
            self._require(select.POLLOUT, deadline)
            try:
                unsent = unsent[self._socket.write(unsent) or 0 :]
            except ValueError as error:  # How mbedtls refuses a certificate.
                raise OSError(str(error).strip())

    def close(self) -> None:
        if self._socket:
            connection, self._socket = self._socket, None
            try:
                connection.close()
            except OSError:
                pass

    def _require(self, event: int, deadline: Deadline) -> None:
        if not deadline.left() or not self.wait(deadline, event):
            raise OSError("no answer in time")


def _tls_context(broker: Broker) -> "Any":
    import ssl

    if not broker.ca_file:
        raise InputError("a board trusts no authority by itself; give Broker(url, ca_file=...)")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_verify_locations(cadata=read(broker.ca_file))
        if broker.cert_file:
            key_file = broker.key_file or broker.cert_file
            context.load_cert_chain(read(broker.cert_file), read(key_file))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the CA file, the certificate or its key: {error}")
    return context
