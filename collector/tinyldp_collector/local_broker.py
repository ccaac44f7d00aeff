"""An MQTT broker of one's own on a loopback port, for demos and tests."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from tinyldp.errors import TinyldpError

HOST = "127.0.0.1"
_START_SECONDS = 60
_STOP_SECONDS = 20
_PORT_ATTEMPTS = 3


def free_port() -> int:
    """A loopback port that nothing listens on just now."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def find_mosquitto() -> str | None:
    """Mosquitto's path. Packages put it in sbin, which is often not on a user's PATH."""
    directories = os.get_exec_path()
    siblings = [str(Path(directory).parent / "sbin") for directory in directories]
    return shutil.which("mosquitto", path=os.pathsep.join(directories + siblings))


class LocalBroker:
    """Mosquitto if it is installed, else amqtt. Runs for the length of a `with` block.

    `config` is more lines for mosquitto.conf. They follow the listener, so TLS settings apply to
    it, and relative paths are in `directory`. All else is at Mosquitto's defaults.
    """

    def __init__(self, config: str = "") -> None:
        self._config = config
        self._mosquitto = find_mosquitto()
        if config and not self._mosquitto:
            raise TinyldpError("a broker with its own configuration needs Mosquitto on the PATH")
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="tinyldp-broker-")
        self.directory = Path(self._scratch.name)
        self.name = "Mosquitto" if self._mosquitto else "amqtt"
        self.host = HOST
        self.port = free_port()

    @property
    def url(self) -> str:
        return f"mqtt://{self.host}:{self.port}"

    def log(self) -> str:
        """All that the broker has printed."""
        return (self.directory / "broker.log").read_text(errors="replace")

    def start(self) -> None:
        """Start, and wait until connections are accepted. A restart keeps port and files."""
        with (self.directory / "broker.log").open("ab") as log:
            self._process = subprocess.Popen(
                self._mosquitto_command(self._mosquitto)
                if self._mosquitto
                else self._amqtt_command(),
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            if self._accepts_connections():
                return
            time.sleep(0.01)
        self.kill()
        last_words = " ".join(self.log().splitlines()[-3:])
        raise TinyldpError(f"{self.name} did not start on port {self.port}: {last_words}")

    def stop(self) -> None:
        """Shut down cleanly, as a service manager would."""
        try:
            if self._process:
                self._process.terminate()
                self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        """End at once, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        """Stop, if still running, and start again."""
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        try:
            self._start_on_any_port()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.kill()
        self._scratch.cleanup()

    def _start_on_any_port(self) -> None:
        # Another process can take the port between our look and the broker's bind.
        for _ in range(_PORT_ATTEMPTS - 1):
            try:
                return self.start()
            except TinyldpError:
                self.port = free_port()
        return self.start()

    def _accepts_connections(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((self.host, self.port)) == 0

    def _mosquitto_command(self, program: str) -> list[str]:
        # Started by root, Mosquitto would become a user who cannot read our directory.
        lines = ["user root", f"listener {self.port} {self.host}", "allow_anonymous true"]
        (self.directory / "mosquitto.conf").write_text("\n".join([*lines, self._config, ""]))
        return [os.path.abspath(program), "-c", "mosquitto.conf"]

    def _amqtt_command(self) -> list[str]:
        anonymous = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listener = {"type": "tcp", "bind": f"{self.host}:{self.port}"}
        settings = {"listeners": {"default": listener}, "plugins": anonymous}
        (self.directory / "amqtt.yaml").write_text(json.dumps(settings))  # JSON is YAML
        return [sys.executable, "-m", "amqtt.scripts.broker_script", "-c", "amqtt.yaml"]
