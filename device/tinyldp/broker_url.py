"""Where a broker is and how to log in to it. Parsed by hand because boards have no urllib."""

from tinyldp.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    FilePath = str | PathLike[str]

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_HEX_DIGITS = "0123456789abcdefABCDEF"
_EXAMPLE = "write it like mqtt://127.0.0.1:1883 or mqtts://user@broker.example"


class Broker:
    """A broker's address and credentials.

    `url` is `mqtt://[user@]host[:port]`, or `mqtts://...` for TLS, which is always verified:
    against `ca_file`, or else the system's authorities. `cert_file` and `key_file` are a client
    certificate. Neither `str()` nor any error shows the password.
    """

    def __init__(
        self,
        url: str,
        *,
        ca_file: "FilePath | None" = None,
        cert_file: "FilePath | None" = None,
        key_file: "FilePath | None" = None,
        password_file: "FilePath | None" = None,
        password: "str | None" = None,
    ) -> None:
        scheme, _, rest = url.strip().partition("://")
        scheme = scheme.lower()
        if scheme not in _DEFAULT_PORTS:
            raise InputError(f"the broker URL must start with mqtt:// or mqtts://; {_EXAMPLE}")
        login, _, address = rest.rpartition("@")
        username, has_password, url_password = login.partition(":")
        self.tls = scheme == "mqtts"
        self.host, self.port = _host_and_port(address.rstrip("/"), _DEFAULT_PORTS[scheme])
        self.username = _unquote(username) or None
        self.password = _unquote(url_password) if has_password and password is None else password
        self.password_file = _path(password_file)
        self.ca_file = _path(ca_file)
        self.cert_file = _path(cert_file)
        self.key_file = _path(key_file)
        self._check()

    def _check(self) -> None:
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise InputError("certificates need an mqtts:// broker URL; mqtt:// is not encrypted")
        if self.key_file and not self.cert_file:
            raise InputError("a client key needs its certificate too")
        if not self.username and (self.password or self.password_file):
            raise InputError("a password needs a user name in the broker URL: mqtts://user@host")

    def read_password(self) -> "str | None":
        """The password from `password_file`, or else the one that was given, if any."""
        if not self.password_file:
            return self.password
        try:
            with open(self.password_file, "rb") as file:
                return file.read().decode().lstrip("\ufeff").rstrip("\r\n")
        except OSError as error:
            raise InputError(f"cannot read the password file {self.password_file}: {error}")
        except UnicodeError:
            pass  # Raised below, so that no chained exception carries the file's bytes.
        raise InputError(f"the password file {self.password_file} is not UTF-8 text")

    def __repr__(self) -> str:
        scheme = "mqtts" if self.tls else "mqtt"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{scheme}://{host}:{self.port}"


def as_broker(broker: "Broker | str") -> Broker:
    """Lets a plain URL stand wherever a `Broker` is wanted."""
    return broker if isinstance(broker, Broker) else Broker(broker)


def _path(path: "FilePath | None") -> "str | None":
    return None if path is None else str(path)


def _host_and_port(address: str, default_port: int) -> "tuple[str, int]":
    # Errors quote nothing: in a mistyped URL any part may be the password.
    if address.startswith("[") and "]" in address:
        host, _, port = address[1:].partition("]")
        port = port[1:] if port.startswith(":") else port
    else:
        host, _, port = address.partition(":")
    if not host or any(character in host for character in "/?#[] \t"):
        raise InputError(f"the broker URL needs a host and no path; {_EXAMPLE}")
    if not port:
        return host, default_port
    if not all(digit in "0123456789" for digit in port) or not 0 < int(port) < 65536:
        raise InputError(f"the broker's port must be a number from 1 to 65535; {_EXAMPLE}")
    return host, int(port)


def _unquote(text: str) -> str:
    pieces = text.split("%")
    decoded = pieces[0].encode()
    for piece in pieces[1:]:
        if len(piece) >= 2 and piece[0] in _HEX_DIGITS and piece[1] in _HEX_DIGITS:
            decoded += bytes([int(piece[:2], 16)]) + piece[2:].encode()
        else:
            decoded += b"%" + piece.encode()
    try:
        return decoded.decode()
    except UnicodeError:
        pass  # Raised below, so that no chained exception carries the password.
    raise InputError("the user name or password in the broker URL is not UTF-8")
